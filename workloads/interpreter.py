#!/usr/bin/python3
"""Two threads of pure Python take turns at the interpreter's lock. Cured: two processes."""

import multiprocessing
import sys
import threading


def work() -> None:
    total = 0
    for i in range(14_000_000):
        total = (total + i) % 1009


worker = multiprocessing.get_context("fork").Process if sys.argv[1:] == ["cured"] else threading.Thread
workers = [worker(target=work) for _ in range(2)]
for each in workers:
    each.start()
for each in workers:
    each.join()
