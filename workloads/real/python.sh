#!/bin/sh
# Sleeps behind a pipe, behind a pool's queues, and in an event loop that watches a socket of its own.
case $1 in
    child) exec python3 -c 'import subprocess; subprocess.run(["sleep", "1"], capture_output=True)' ;;
    pool) exec python3 -c 'import concurrent.futures as f, time; list(f.ProcessPoolExecutor(2).map(time.sleep, [0.1] * 20))' ;;
    loop) exec python3 -c 'import asyncio; asyncio.run(asyncio.sleep(1))' ;;
esac
python3 --version
