#!/usr/bin/env python3
"""Writes build/start_up_functions.txt: the command's functions that small programs make it run, in that order.

Usage: cargo build --release && tools/start_up_functions.py   (needs `nm`)

build/link.rs puts them side by side. A list that is out of date only costs a little time, so it is enough to run this
before a release. Each function's first byte becomes a breakpoint, which is removed when it is hit.
"""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMAND = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "target/release/premain").resolve()
OUTPUT = ROOT / "build/start_up_functions.txt"
PROGRAMS = [
    ["fixtures/common/musl64/hello"],
    ["/sbin/ldconfig", "--version"],
    ["/bin/sh", "-c", "/bin/echo; /bin/echo"],
    ["/usr/bin/python3", "-I", "-S", "-c", "pass"],
    *([f"fixtures/common/{toolchain}/hello.exe"] for toolchain in ("mingw64", "ucrt64", "msvc64", "mingw32")),
]

TRACE_ME, PEEK_USER, POKE_USER, CONTINUE, SET_OPTIONS = 0, 3, 6, 7, 0x4200
FOLLOW_FORKS_AND_THREADS = 2 | 8
WAIT_FOR_THREADS_TOO = 0x40000000
RIP = 16 * 8

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


def all_functions() -> dict[int, str]:
    rows = (line.split() for line in subprocess.check_output(["nm", "--defined-only", COMMAND], text=True).splitlines())
    return {int(address, 16): name for address, kind, name in rows if kind in "tTW"}


def swap_bytes(pid: int, new: dict[int, bytes]) -> dict[int, bytes]:
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        old = {address: os.pread(memory.fileno(), 1, address) for address in new}
        for address, byte in new.items():
            os.pwrite(memory.fileno(), byte, address)
    return old


def functions_run(program: list[str], functions: dict[int, str]) -> Iterator[str]:
    if (first := os.fork()) == 0:
        os.chdir(ROOT)
        ptrace(TRACE_ME, 0, 0, 0)
        os.execv(COMMAND, [str(COMMAND), "run", *program])
    os.waitpid(first, 0)
    ptrace(SET_OPTIONS, first, 0, FOLLOW_FORKS_AND_THREADS)
    mappings = Path(f"/proc/{first}/maps").read_text().splitlines()
    base = next(int(line.split("-")[0], 16) for line in mappings if line.endswith(str(COMMAND)))
    original = swap_bytes(first, {base + address: b"\xcc" for address in functions})
    ptrace(CONTINUE, first, 0, 0)
    while True:
        pid, status = os.waitpid(-1, WAIT_FOR_THREADS_TOO)
        if not os.WIFSTOPPED(status):
            if pid != first:
                continue
            if status != 0:
                sys.exit(f"{program[0]} failed")
            return
        stop, address = os.WSTOPSIG(status), ptrace(PEEK_USER, pid, RIP, 0) - 1
        if stop == signal.SIGTRAP and address in original:
            swap_bytes(pid, {address: original[address]})
            ptrace(POKE_USER, pid, RIP, address)
            yield functions[address - base].split(".llvm.")[0]
        ptrace(CONTINUE, pid, 0, 0 if stop in (signal.SIGTRAP, signal.SIGSTOP) else stop)


def main() -> None:
    functions = all_functions()
    names = dict.fromkeys(name for program in PROGRAMS for name in functions_run(program, functions))
    OUTPUT.write_text("".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    main()
