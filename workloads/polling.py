#!/usr/bin/python3
"""Polls for each result with a generous sleep. Cured: waits for the result itself."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor


def task() -> int:
    time.sleep(0.001)
    return sum(range(100_000))


with ThreadPoolExecutor(1) as pool:
    for _ in range(60):
        result = pool.submit(task)
        while sys.argv[1:] != ["cured"] and not result.done():
            time.sleep(0.02)
        result.result()
