#!/bin/sh
# Looks up keys in a large hash, or in a small one.
case $1 in
    slow) size=1000000 ;;
    cured) size=1000 ;;
    *) exec perl -e 1 ;;
esac
exec perl -e "\$h{\$_} = 1 for 0 .. $size; \$sum += \$h{int rand $size} for 1 .. 6e6"
