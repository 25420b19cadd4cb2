"""Threads, child processes, extension modules and an event loop."""

import asyncio
import ctypes
import hashlib
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor


def digest(seed: int) -> str:
    return hashlib.sha256(bytes([seed]) * 100_000).hexdigest()[:8]


async def child_output() -> bytes:
    child = await asyncio.create_subprocess_exec("echo", "awaited", stdout=subprocess.PIPE)
    return (await child.communicate())[0]


for executor in (ThreadPoolExecutor, ProcessPoolExecutor):
    with executor(3) as pool:
        print(*pool.map(digest, range(6)))
print(subprocess.run(["sort"], input=b"b\na\n", capture_output=True, check=True).stdout)
print(asyncio.run(child_output()), ctypes.CDLL("libc.so.6").strlen(b"four"))
