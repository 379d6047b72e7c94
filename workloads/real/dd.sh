#!/bin/sh
# A system call for every 16 bytes.
case $1 in
    slow) exec dd if=/dev/zero of=/dev/null bs=16 count=3M ;;
    cured) exec dd if=/dev/zero of=/dev/null bs=16K count=3K ;;
esac
