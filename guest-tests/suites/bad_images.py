#!/usr/bin/env python3
"""Give `premain run` and `premain inspect` images that are cut, overlapping, cyclic or oversized.

Each must be answered within a second of processor time and 256 MB. A refusal has status 126, and names the file, a
structure and its offset. A flaw that the real loader would never look at need not be refused.
"""

import argparse
import os
import random
import re
import signal
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
PE_SAMPLES = ["common/mingw32/hello.exe", "windows/loader/msvc64/tls.exe", "windows/loader/mingw64/resources.exe"]
ELF_SAMPLES = ["common/musl32/hello", "common/muslpie64/lifecycle"]
MAX_SECONDS, MAX_KILOBYTES = 1, 256 * 1024
NOT_LOADABLE, LIMIT, NOT_FOUND = 126, 124, 127
CRASHES = [128 + it for it in (signal.SIGILL, signal.SIGTRAP, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)]
EXPORTS, IMPORTS, RESOURCES, RELOCATIONS, TLS = 0, 1, 2, 5, 9
BOUNDARIES = [0, 1, 0xFFF, 0x1000, 0xFFFF, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF]

# The kind of flaw, the file, and whether it has to be refused.
Case = tuple[str, bytes, bool]


def number(image: bytes, offset: int, size: int = 4) -> int:
    return int.from_bytes(image[offset : offset + size], "little")


def patched(image: bytes, offset: int, value: int, size: int = 4) -> bytes:
    return image[:offset] + value.to_bytes(size, "little") + image[offset + size :]


class Pe:
    """Where a sound image keeps things."""

    def __init__(self, image: bytes) -> None:
        self.image, self.header = image, number(image, 0x3C)
        self.optional = self.header + 24
        self.sections = self.optional + number(image, self.header + 20, 2)
        self.last_section = self.sections + 40 * (number(image, self.header + 6, 2) - 1)
        self.size = number(image, self.optional + 56)

    def with_table(self, directory: int, table: bytes, offset: int = 0) -> bytes:
        """The image with `table` added at the address `self.size`, as the data of one of its directories."""
        start, raw = number(self.image, self.last_section + 12), number(self.image, self.last_section + 20)
        size = self.size - start + len(table) + -len(table) % 0x1000
        image = (self.image.ljust(raw + self.size - start, b"\0") + table).ljust(raw + size, b"\0")
        entry = self.sections - 8 * (16 - directory)
        fields = {self.last_section + 8: size, self.last_section + 16: size, self.optional + 56: start + size}
        for field, value in (fields | {entry: self.size + offset, entry + 4: len(table) - offset}).items():
            image = patched(image, field, value)
        return image


def pe_cases(image: bytes) -> Iterator[Case]:
    pe = Pe(image)
    here = pe.size
    yield "overlapping", patched(image, pe.sections + 40 + 12, number(image, pe.sections + 12)), True
    yield "overlapping", patched(image, pe.sections + 8, 0x10_0000), True
    yield "overlapping", patched(image, 0x3C, 4), True
    for field, size in [
        (0x3C, 4),
        (pe.header + 6, 2),
        (pe.header + 20, 2),
        (pe.optional + 56, 4),
        (pe.sections + 20, 4),
    ]:
        yield "oversized", patched(image, field, (1 << 8 * size) - 0x10, size), True
    # Every descriptor shares one long list of imports, and neither list ends.
    thunks = (here.to_bytes(8 if number(image, pe.optional, 2) == 0x20B else 4, "little")) * 100_000
    descriptors = struct.pack("<5I", here + 16, 0, 0, here, here + 16) * 100_000
    yield "oversized", pe.with_table(IMPORTS, b"kernel32.dll\0\0\0\0" + thunks + descriptors, 16 + len(thunks)), True
    yield "oversized", pe.with_table(IMPORTS, struct.pack("<5I", here, 0, 0, here + 20, here) + b"n" * 8_000_000), True
    yield "oversized", pe.with_table(RELOCATIONS, struct.pack("<2I", 0x1000, 0xFFFF_FFF0)), False
    yield "oversized", pe.with_table(RELOCATIONS, struct.pack("<2I2H", 0x1000, 12, 0x3000, 0x3000) * 1_000_000), False
    yield (
        "oversized",
        pe.with_table(EXPORTS, struct.pack("<10I", 0, 0, 0, here, 1, *[0xFFFF_FFFF] * 2, *[here] * 3)),
        False,
    )
    yield "oversized", pe.with_table(TLS, b"\0" * 4 + b"\xff" * 36), True
    yield "cyclic", pe.with_table(RELOCATIONS, struct.pack("<2I", 0x1000, 0) * 2), False
    folder = struct.pack("<3I2H", 0, 0, 0, 0, 0xFFFF) + struct.pack("<2I", 24, 0x8000_0000) * 0xFFFF
    yield "cyclic", pe.with_table(RESOURCES, folder), False
    # It imports its own first export, which is forwarded to itself.
    exports = struct.pack("<11I", 0, 0, 0, here + 44, 1, 1, 0, here + 40, 0, 0, here + 44) + b"bad.exe.#1\0\0"
    forwarding = Pe(pe.with_table(EXPORTS, exports))
    ordinal = (1 << 63 | 1) if number(image, pe.optional, 2) == 0x20B else (1 << 31 | 1)
    there = forwarding.size
    imports = struct.pack("<5I20x2Q", there + 40, 0, 0, there + 56, there + 40, ordinal, 0) + b"bad.exe\0"
    yield "cyclic", forwarding.with_table(IMPORTS, imports), False


def elf_cases(image: bytes) -> Iterator[Case]:
    word = 4 * image[4]
    table_field, count_field = 24 + word, 32 + 3 * word
    table, entry_size = number(image, table_field, word), number(image, count_field - 2, 2)
    # A program header's offset, address, physical address, file size and memory size are words from here.
    first = table + word
    yield "oversized", patched(image, count_field, 0xFFF0, 2), True
    for field in (table_field, first, first + 3 * word, first + 4 * word):
        yield "oversized", patched(image, field, (1 << 8 * word) - 0x1000, word), True
    yield "overlapping", patched(image, table_field, 0, word), True
    many = image + image[table : table + entry_size] * 1000
    yield "overlapping", patched(patched(many, table_field, len(image), word), count_field, 1000, 2), False
    # Its last program header names the file itself as its interpreter.
    last = table + entry_size * (number(image, count_field, 2) - 1)
    looped = patched(patched(image + b"bad.exe\0", last, 3), last + word, len(image), word)
    yield "cyclic", patched(looped, last + 4 * word, 8, word), False


def cases(mutations: int) -> Iterator[Case]:
    chance = random.Random(1)
    for sample in PE_SAMPLES + ELF_SAMPLES:
        image = (FIXTURES / sample).read_bytes()
        yield from pe_cases(image) if sample in PE_SAMPLES else elf_cases(image)
        for length in [*range(4, 0x200, 0x17), 0x400, 0x500]:
            yield "cut", image[:length], True
        for _ in range(mutations):
            yield "mutated", patched(image, chance.randrange(4, 0x280, 2), chance.choice(BOUNDARIES)), False


def problem(premain: Path, folder: Path, command: list[str], must_refuse: bool) -> str | None:
    with (folder / "output").open("w+") as output:
        argv: list[str | Path] = [premain, *command, "--timeout", "20", "bad.exe"]
        process = subprocess.Popen(argv, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        _, raw_status, used = os.wait4(process.pid, 0)
        process.returncode = status = os.waitstatus_to_exitcode(raw_status)
    text = (folder / "output").read_text(errors="replace")[-1000:]
    if used.ru_utime + used.ru_stime > MAX_SECONDS or used.ru_maxrss > MAX_KILOBYTES:
        return f"took {used.ru_utime + used.ru_stime:.2f} s and {used.ru_maxrss} KB"
    if status == NOT_LOADABLE:
        return None if re.search(r"bad\.exe.* at offset 0x", text, re.DOTALL) else text
    # A program that loads is stopped at its first instruction, unless that faults.
    return None if not must_refuse and status in (0, LIMIT, NOT_FOUND, *CRASHES) else f"status {status}: {text}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--premain", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="100 mutations of each sample, not 2000")
    arguments = parser.parse_args()
    counts, failures = Counter[str](), 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for index, (kind, image, must_refuse) in enumerate(cases(100 if arguments.quick else 2000)):
            (folder / "bad.exe").write_bytes(image)
            counts[kind] += 1
            for command in (["run", "--max-instructions", "1", "--force-rebase"], ["inspect"]):
                if found := problem(arguments.premain.resolve(), folder, command, must_refuse):
                    failures += 1
                    print(f"FAIL  case {index} ({kind}), {command[0]}: {found.strip()}", flush=True)
    print(
        f"{counts.total()} images ({', '.join(f'{count} {kind}' for kind, count in counts.items())}), {failures} failures"
    )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
