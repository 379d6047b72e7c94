#!/bin/sh
# `write` makes a system call for each line. `timer` yields with a timer of 1 ms, where setImmediate would do.
# `map` has one thread of its own, beside the collector's.
case "$*" in
    "slow write") exec node -e 'const out = fs.openSync("node.out", "w"); for (let n = 0; n < 1e6; n++) fs.writeSync(out, "line\n")' ;;
    "cured write") exec node -e 'fs.writeFileSync("node.out", Array(1e6).fill("line\n").join(""))' ;;
    "slow timer") exec node -e 'let n = 1500; const step = () => n-- && setTimeout(step, 1); step()' ;;
    "cured timer") exec node -e 'let n = 1500; const step = () => n-- && setImmediate(step); step()' ;;
    map) exec node -e 'const map = new Map(); for (let n = 0; n < 4e6; n++) map.set(n * 7, {n})' ;;
    *) exec node --version ;;
esac
