#!/bin/sh
# In `build`, make's longest chain sleeps while busier steps run beside it. In `pipeline`, the middle stage sets the pace.
case "$*" in
    prepare) printf 'all: link a b\nfetch: ; sleep $(WAIT)\nlink: fetch ; seq 300000 | gzip >/dev/null\na b: ; seq 1000000 | gzip >/dev/null\n' >steps.mk ;;
    "slow build") exec make -s -j3 -f steps.mk WAIT=1.5 ;;
    "cured build") exec make -s -j3 -f steps.mk WAIT=0 ;;
    "slow pipeline") seq 1000000 | xz -6 | wc -c ;;
    "cured pipeline") seq 1000000 | xz -0 | wc -c ;;
esac
