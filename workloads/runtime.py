#!/usr/bin/python3
"""What Python's runtime and its libraries cost: `runtime.py slow|cured PART`.

`cycles` builds a large graph under the collector. `acks` sends each request in two
small writes. `blas` multiplies matrices in a pool whose processes all have BLAS threads.
`idlers` hands one sleeping job at a time to a pool whose other threads are idle.
"""

import gc
import multiprocessing
import os
import queue
import socket
import sys
import threading
import time

CURED = sys.argv[1] == "cured"


def cycles() -> None:
    if CURED:
        gc.disable()
    for _ in range(2):
        nodes: list[tuple[list[int], list[int]]] = [([], []) for _ in range(900_000)]
    print(len(nodes))


def answer(listener: socket.socket) -> None:
    peer = listener.accept()[0]
    while peer.recv(8, socket.MSG_WAITALL):
        peer.sendall(b"done")


def acks() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=answer, args=(listener,), daemon=True).start()
    client = socket.create_connection(listener.getsockname())
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, CURED)
    for _ in range(40):
        client.sendall(b"head")
        client.sendall(b"body")
        client.recv(4)


def multiply(size: int) -> float:
    import numpy

    matrix = numpy.ones((size, size))
    return float(sum((matrix @ matrix)[0, 0] for _ in range(6000)))


def blas() -> None:
    if CURED:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        print(sum(pool.map(multiply, [80] * 2 * len(os.sched_getaffinity(0)))))


def serve(jobs: "queue.Queue[float]", results: "queue.Queue[None]") -> None:
    while True:
        time.sleep(jobs.get())
        results.put(None)


def idlers() -> None:
    jobs: queue.Queue[float] = queue.Queue()
    results: queue.Queue[None] = queue.Queue()
    for _ in range(12):
        threading.Thread(target=serve, args=(jobs, results), daemon=True).start()
    for _ in range(24):
        jobs.put(0.01 if CURED else 0.06)
        results.get()


{"cycles": cycles, "acks": acks, "blas": blas, "idlers": idlers}[sys.argv[2]]()
