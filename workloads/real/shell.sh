#!/bin/sh
# Starts a process for each addition.
n=0
case $1 in
    slow) while [ $n -lt 2000 ]; do n=$(expr $n + 1); done ;;
    cured) while [ $n -lt 2000 ]; do n=$((n + 1)); done ;;
esac
