#!/usr/bin/env python3
"""Run GCC's gcc.c-torture/execute programs in both engines.

Each program checks itself and exits with 0. It is built at -O2 for ELF64, ELF32, PE32+ and PE32, and must pass under
premain wherever it passes on the kernel or Wine. The sources come from Debian's gcc-12-source package. They, the
builds and the reference's verdicts are kept in a cache folder.
"""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "premain-torture"
SOURCES = CACHE / "gcc.c-torture" / "execute"
ENGINES = ["translate", "interpret"]
QUICK_SAMPLE = 40
TIMEOUT_SECONDS = 60
OPTIONS = re.compile(r'dg-(?:additional-)?options\s+\{?\s*"([^"]*)"(.*)')


@dataclass(frozen=True)
class Target:
    name: str
    compiler: tuple[str, ...]
    windows: bool


TARGETS = [
    Target("elf64", ("gcc",), windows=False),
    Target("elf32", ("gcc", "-m32"), windows=False),
    Target("pe64", ("x86_64-w64-mingw32-gcc",), windows=True),
    Target("pe32", ("i686-w64-mingw32-gcc",), windows=True),
]


def fetch_sources() -> None:
    if SOURCES.is_dir():
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        scratch = Path(folder)
        subprocess.run(["apt-get", "download", "-qq", "gcc-12-source"], cwd=scratch, check=True)
        subprocess.run(["dpkg-deb", "-x", next(scratch.glob("*.deb")), "."], cwd=scratch, check=True)
        archive = next(scratch.glob("usr/src/gcc-12/gcc-12*.tar.xz"))
        # A few programs include headers of the gcc.dg suite.
        members = ["*/gcc.c-torture/execute/*", "*/testsuite/gcc.dg/*.h"]
        subprocess.run(["tar", "xf", archive, "--strip-components=3", "--wildcards", *members], cwd=scratch, check=True)
        for suite in ("gcc.dg", "gcc.c-torture"):
            shutil.move(scratch / suite, CACHE / suite)


def options(source: Path) -> list[str]:
    """The compiler options that a program asks for on every target, or on every x86 one."""
    directives = OPTIONS.findall(source.read_text(errors="replace"))
    wanted = [flags for flags, rest in directives if "target" not in rest or "i?86" in rest and "ia32" not in rest]
    return " ".join(wanted).split()


def passes(command: list[str | Path]) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        quiet = subprocess.DEVNULL
        try:
            done = subprocess.run(
                command, cwd=scratch, stdin=quiet, stdout=quiet, stderr=quiet, timeout=TIMEOUT_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            return False
    return done.returncode == 0


def remembered(verdict: Path, command: list[str | Path]) -> bool:
    """Whether a command passes; it runs only the first time."""
    if not verdict.exists():
        verdict.write_text("pass" if passes(command) else "fail")
    return verdict.read_text() == "pass"


def check(source: Path, target: Target, premain: Path | None) -> list[str]:
    """Build and run one program, and return the columns of the summary that it counts in."""
    program = CACHE / target.name / (source.stem + (".exe" if target.windows else ""))
    program.parent.mkdir(exist_ok=True)
    build: list[str | Path] = [*target.compiler, "-O2", "-w", "-s", *options(source), source, "-o", program, "-lm"]
    if not remembered(program.with_suffix(".built"), build):
        return []
    if premain is None:
        return ["built"]
    failed = [engine for engine in ENGINES if not passes([premain, "run", "--engine", engine, program])]
    # Wine is slow to start, so it is asked only about failures. Without it, every failure counts.
    if failed and (not target.windows or shutil.which("wine")):
        reference: list[str | Path] = ["wine", program] if target.windows else [program]
        if not remembered(program.with_suffix(".reference"), reference):
            return ["built", "reference fails"]
    for engine in failed:
        print(f"FAILED: {premain} run --engine {engine} {program}", flush=True)
    return ["built", *(engine for engine in ENGINES if engine not in failed), *(["failed"] if failed else [])]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--premain", type=Path, default=Path("target/release/premain"))
    parser.add_argument("--sample", type=int, metavar="N", help="only N programs, the same ones each time")
    parser.add_argument("--quick", dest="sample", action="store_const", const=QUICK_SAMPLE, help="a small sample")
    parser.add_argument("--target", action="append", choices=[target.name for target in TARGETS])
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--build-only", action="store_true")
    args = parser.parse_args()

    fetch_sources()
    sources = sorted(SOURCES.glob("*.c"))
    random.Random(0).shuffle(sources)
    sources = sources[: args.sample]
    targets = [target for target in TARGETS if not args.target or target.name in args.target]
    premain = None if args.build_only else args.premain.resolve(strict=True)

    counts: dict[Target, Counter[str]] = {target: Counter() for target in targets}
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = [(target, pool.submit(check, source, target, premain)) for source in sources for target in targets]
        for target, job in jobs:
            counts[target].update(job.result())

    columns = ["built", "reference fails", *ENGINES, "failed"]
    print(f"{len(sources):>5} programs", *(f"{column:>15}" for column in columns))
    for target, count in counts.items():
        print(f"{target.name:>14}", *(f"{count[column]:>15}" for column in columns))
    # A compiler or reference that is broken must not pass for a suite with nothing to report.
    too_few = any(2 * (count["built"] - count["reference fails"]) < len(sources) for count in counts.values())
    return int(too_few or any(count["failed"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
