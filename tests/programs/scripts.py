"""Each mode spends its time on the line whose comment names it: `scripts.py MODE`."""

import asyncio
import multiprocessing
import os
import sys
import threading
import time
import zlib

DATA = os.urandom(1 << 20)


def for_a_second():
    end = time.monotonic() + 1
    while time.monotonic() < end:
        yield


def größe(_=None):
    for _ in for_a_second():
        zlib.compress(DATA)  # The line of native, pool, deep and renewed.


def count():
    for _ in for_a_second():
        sum(n * n % 7 for n in range(20_000))  # The line of loop and threads.


def nap():
    for _ in for_a_second():
        time.sleep(0.1)  # The line of sleep.


def threads():
    for _ in range(3):
        threading.Thread(target=count).start()


def pool():
    with multiprocessing.get_context("fork").Pool(1) as workers:
        workers.map(größe, [0])


async def fetch():
    await asyncio.sleep(1)  # The line of awaits.


async def serve():
    await fetch()


def descend(depth):
    return descend(depth - 1) if depth else größe()


def deep():
    sys.setrecursionlimit(11_000)
    descend(10_000)


def renewed():
    sum(range(1_000_000))
    os.execv(sys.executable, [sys.executable, __file__, "native"])


def package():
    import crunch

    for _ in for_a_second():
        crunch.total(20_000)  # The line of package.


def churn():
    """Functions come and go, so that one's memory is soon the next one's. Each name has the line that it is on."""
    for index, _ in enumerate(for_a_second()):
        line = 1 + index % 97
        name = f"made_at_{line}"
        source = "\n" * (line - 1) + f"def {name}(): return sum(range(5000))\n"
        names = {}
        exec(compile(source, "made.py", "exec"), names)  # noqa: S102
        names.pop(name)()


MODES = {"native": größe, "loop": count, "sleep": nap, "awaits": lambda: asyncio.run(serve())}
(MODES.get(sys.argv[1]) or globals()[sys.argv[1]])()
