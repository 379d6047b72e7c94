#!/bin/sh
# The match finder follows links all over a large dictionary. The cure is one that fits the cache.
case $1 in
    prepare) head -c 4M "$(cc -print-prog-name=cc1)" >xz.in ;;
    slow) exec xz -T1 --lzma2=preset=1,dict=64MiB,depth=200 -c xz.in ;;
    cured) exec xz -T1 --lzma2=preset=1,dict=32KiB,depth=200 -c xz.in ;;
esac
