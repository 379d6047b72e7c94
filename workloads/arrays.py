#!/usr/bin/python3
"""NumPy arithmetic on arrays larger than the caches. Cured: one block at a time."""

import sys

import numpy as np

LENGTH = 12_000_000
block = 12_000 if sys.argv[1:] == ["cured"] else LENGTH
a, b = np.ones(LENGTH), np.ones(LENGTH)
for start in range(0, LENGTH, block):
    x, y = a[start : start + block], b[start : start + block]
    for _ in range(180):
        np.add(x, y, out=x)
print(a[0])
