#!/bin/sh
# `chain` compiles files that depend on each other, so -j2 has nothing to run at once. `crowd` is -j16.
case "$*" in
    prepare)
        printf '#include <map>\n#include <string>\nstd::map<std::string, int> m;\nint f() { return m["a"]; }\n' >unit.cpp
        printf 'all: $(shell seq 12)\n$(shell seq 12):\n\tc++ -O2 -S unit.cpp -o $@.s\n' >free.mk
        { cat free.mk; seq 11 | awk '{ print $1 + 1 ": " $1 }'; } >chain.mk ;;
    "slow chain") exec make -j2 -f chain.mk ;;
    "cured chain") exec make -j2 -f free.mk ;;
    crowd) exec make -j16 -f free.mk ;;
esac
