#!/bin/sh
# Its window is 32 KB. The `cat` before it is always blocked, and is not the limit.
case $1 in
    prepare) head -c 12M "$(cc -print-prog-name=cc1)" >gzip.in ;;
    alone) exec gzip -9 -c gzip.in ;;
    piped) cat gzip.in | gzip -9 | wc -c ;;
    parallel) exec pigz -9 -p 2 -c gzip.in gzip.in ;;
esac
