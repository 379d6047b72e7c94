#!/bin/sh
# `gather` reads a large array at random, and is cured by a small one, which leaves the indexes to stream.
# `product` is a matrix product in BLAS.
case "$*" in
    "slow gather") size=40_000_000 ;;
    "cured gather") size=20_000 ;;
    product) OPENBLAS_NUM_THREADS=2 exec python3 -c 'import numpy; a = numpy.ones((800, 800)); [a @ a for _ in range(10)]' ;;
    *) exec python3 -c 'import numpy' ;;
esac
exec python3 -c "
import numpy
table, where = numpy.ones($size), numpy.random.default_rng(1).integers($size, size=2_000_000)
out = numpy.empty(len(where))
for _ in range(100): table.take(where, out=out, mode='wrap')"
