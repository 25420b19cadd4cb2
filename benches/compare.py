#!/usr/bin/env python3
"""Time programs natively (or under Wine), under qemu-user and under premain, interleaved.

Prints a Markdown table for each group, and fails if the outputs differ. Needs Debian's qemu-user, wine, lua5.4,
sqlite3, python3, xz-utils, bzip2, zstd, g++-12-multilib and MinGW-w64. Sources come from crates.io and the corpus.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "benches" / "programs"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "premain-benchmarks"
COMPILERS = {
    "elf64": ["g++"],
    "elf32": ["g++", "-m32", "-idirafter/usr/include/x86_64-linux-gnu", "-msse2", "-mfpmath=sse"],
    "pe64": ["x86_64-w64-mingw32-g++", "-static", "-D__USE_MINGW_ANSI_STDIO=0"],
    "pe32": ["i686-w64-mingw32-g++", "-static", "-D__USE_MINGW_ANSI_STDIO=0", "-msse2", "-mfpmath=sse"],
}
KERNELS = """scalar x87 avx2 calls malloc printf strings qsort exceptions syscalls paths spawn jit mappings
modules one-thread two-threads"""
QUERY = """create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})
select i, i * 7919 % 10007 as k, printf('%x', i * 31) as s from n; create index by_k on t(k, s);
select count(*), sum(length(s)) from (select k, max(s) as s from t where s like '%a%' group by k order by 2);
select count(*) from t a join t b on a.k = b.k and a.s = b.s;"""


@dataclass(frozen=True)
class Job:
    group: str
    name: str
    command: list[str | Path]
    # How many times more often a short job runs.
    repeat: int = 1


def output_of(*command: str | Path, cwd: Path = CACHE) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def lua_sources() -> Path:
    crate = CACHE / "lua-crate"
    if not crate.exists():
        output_of("cargo", "init", "--quiet", "--lib", "--vcs=none", crate)
        output_of("cargo", "add", "--quiet", "lua-src@=547.0.0", cwd=crate)
    packages = json.loads(output_of("cargo", "metadata", "--quiet", "--format-version=1", cwd=crate))["packages"]
    manifest = next(package["manifest_path"] for package in packages if package["name"] == "lua-src")
    return next(Path(manifest).parent.glob("lua-5.4*"))


def built(name: str, target: str, source: Path, *more: str | Path) -> Path:
    program = CACHE / f"{name}-{target}{'.exe' if target.startswith('pe') else ''}"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        compiler, *flags = COMPILERS[target]
        compiler = compiler.replace("g++", "gcc") if source.suffix == ".c" else compiler
        output_of(compiler, *flags, "-O2", "-w", "-o", program, source, *more, "-lm")
    return program


def copy_modules(target: str, count: int) -> None:
    library = built("module", target, PROGRAMS / "module.c", "-shared", "-fPIC", "-s")
    word, suffix = int(target[-2:]) // 8, "dll" if target.startswith("pe") else "so"
    (CACHE / "modules").mkdir(exist_ok=True)
    for index in range(count):
        shutil.copyfile(library, CACHE / "modules" / f"{word}-{index}.{suffix}")


def jobs(scale: int) -> Iterator[Job]:
    lua, size = lua_sources(), str(scale)
    lua_files = sorted(lua.glob("*.c"))
    for script in PROGRAMS.glob("work.*"):
        shutil.copyfile(script, CACHE / script.name)
    cc1 = Path(output_of("gcc", "-print-prog-name=cc1"))
    data, query = f"data{scale}", QUERY.format(rows=700_000 * scale)
    (CACHE / data).write_bytes((cc1.read_bytes() * 2)[4 << 20 :][: (4 << 20) * scale])
    (CACHE / f"{data}.gz").write_bytes(subprocess.check_output(["gzip", "-1c", data], cwd=CACHE) * 20)
    unit = "".join(f'#include "{file}"\n' for file in lua_files[: min(8 * scale, len(lua_files))])
    (CACHE / "unit.c").write_text(unit)
    output_of("gcc", "-E", "-w", "unit.c", "-o", "unit.i")

    yield Job("linux", "lua", ["/usr/bin/lua5.4", "work.lua", size])
    yield Job("linux", "sqlite3", ["/usr/bin/sqlite3", ":memory:", query])
    yield Job("linux", "python3", ["/usr/bin/python3", "-I", "-S", "work.py", size])
    yield Job("linux", "perl", ["/usr/bin/perl", "work.pl", size])
    yield Job("linux", "xz", ["/usr/bin/xz", "-T1", "-c", data])
    yield Job("linux", "bzip2", ["/usr/bin/bzip2", "-c", *[data] * 4])
    yield Job("linux", "zstd", ["/usr/bin/zstd", "--single-thread", "-17", "-c", data])
    yield Job("linux", "cc1", [cc1, "-fpreprocessed", "-quiet", "-O2", "unit.i", "-o", "-"])
    yield Job("linux", "scalar float", [built("kernels", "elf64", PROGRAMS / "kernels.cpp"), "scalar", size])
    for target in COMPILERS:
        program = built("lua", target, PROGRAMS / "lua_main.c", f"-I{lua}", *lua_files)
        yield Job(target, "lua", [program, "work.lua", size])
        copy_modules(target, 100 * scale)
        kernels = built("kernels", target, PROGRAMS / "kernels.cpp")
        yield from (Job(target, kernel, [kernels, kernel, size]) for kernel in KERNELS.split())

    corpus = Path(output_of(ROOT / "guest-tests/corpus/corpus.py"))
    yield Job("windows", "python", [corpus / "python/bin/python.exe", "-I", "-S", "work.py", size])
    yield Job("windows", "sqlite3", [corpus / "sqlite3/bin/sqlite3.exe", ":memory:", query])
    yield Job("windows", "zstd", [corpus / "zstd/bin/zstd.exe", "--single-thread", "-17", "-c", data])
    yield Job("windows", "hmac256 x64", [corpus / "hmac256-x64/bin/hmac256.exe", "key", *[data] * 60])
    yield Job("windows", "hmac256 x86", [corpus / "hmac256-x86/bin/hmac256.exe", "key", *[data] * 60])
    yield Job("windows", "gzip x86", [corpus / "gzip-x86/bin/gzip.exe", "-dc", f"{data}.gz"])

    hello = ROOT / "guest-tests/common/hello.c"
    yield Job("start-up", "static hello", [built("static-hello", "elf64", hello, "-static")], 10)
    yield Job("start-up", "dynamic hello", [built("hello", "elf64", hello)], 10)
    yield Job("start-up", "python3 -c pass", ["/usr/bin/python3", "-I", "-S", "-c", "pass"], 5)
    yield Job("start-up", "Windows hello", [built("hello", "pe64", hello)], 5)


def runners(job: Job, premain: list[str], qemu: bool) -> dict[str, list[str]]:
    header = Path(job.command[0]).read_bytes()[:5]
    if header.startswith(b"MZ"):
        return {"native": ["wine"], "premain": premain}
    # qemu-user lets the host run a guest's children, so it has no comparable time for spawning.
    emulator = {"qemu": ["qemu-i386" if header[4] == 1 else "qemu-x86_64", "-cpu", "max"]}
    return {"native": [], "premain": premain} | (emulator if qemu and job.name != "spawn" else {})


def measure(command: list[str | Path]) -> tuple[float, str]:
    """Seconds, and a digest of the outcome."""
    start = time.perf_counter()
    done = subprocess.run(command, cwd=CACHE, input=b"", capture_output=True, check=False)
    return time.perf_counter() - start, f"{done.returncode} {hashlib.sha1(done.stdout).hexdigest()}"


def peak_megabytes(command: list[str | Path]) -> float:
    """Through time(1), since a child of this script would inherit its peak."""
    measure(["/usr/bin/time", "-q", "-f%M", "-opeak", *command])
    return int((CACHE / "peak").read_text()) / 1024


def compare(job: Job, options: argparse.Namespace) -> tuple[dict[str, float], str]:
    prefixes = runners(job, [str(options.premain.resolve()), "run", *options.option], not options.no_qemu)
    commands = {name: [*prefix, *job.command] for name, prefix in prefixes.items()}
    rounds = [{name: measure(line) for name, line in commands.items()} for _ in range(options.runs * job.repeat)]
    if len({outcome for results in rounds for _, outcome in results.values()}) > 1:
        sys.exit(f"{job.group} {job.name}: the outcomes differ: {rounds[0]}")
    times = {name: statistics.median(results[name][0] for results in rounds) for name in commands}
    peaks = " / ".join(f"{peak_megabytes(commands[name]):.0f}" for name in ("native", "premain") if options.memory)
    return times, peaks


def ratios(rows: list[dict[str, float]]) -> str:
    def mean(slower: str, faster: str) -> str:
        known = [row[slower] / row[faster] for row in rows if {slower, faster} <= row.keys()]
        return f"{statistics.geometric_mean(known):.2f}" if known else ""

    return f"{mean('premain', 'native')} | {mean('qemu', 'native')} | {mean('qemu', 'premain')}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for 'GROUP NAME'")
    parser.add_argument("--premain", type=Path, default=ROOT / "target/release/premain")
    parser.add_argument("--option", action="append", default=[], help="an option for `premain run`")
    parser.add_argument("--runs", type=int, default=3, help="the median of this many counts")
    parser.add_argument("--scale", type=int, default=1, help="1 is about a second natively")
    parser.add_argument("--no-qemu", action="store_true")
    parser.add_argument("--memory", action="store_true", help="also measure peak memory")
    options = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("WINEDEBUG", "-all")
    chosen = [job for job in jobs(options.scale) if re.search(options.pattern, f"{job.group} {job.name}")]
    # Wine's services outlive the program that starts them, and must not inherit a pipe that someone waits on.
    for warm_up in (["wineserver", "-p"], ["wine", "cmd", "/c", "exit"]):
        subprocess.run(warm_up, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
    for group in dict.fromkeys(job.group for job in chosen):
        print(f"\n| {group} | native, ms | premain, ms | premain / native | QEMU / native | QEMU / premain | MB |")
        print("|---|---|---|---|---|---|---|")
        rows = []
        for job in (job for job in chosen if job.group == group):
            times, peaks = compare(job, options)
            rows.append(times)
            milliseconds = f"{times['native'] * 1000:.1f} | {times['premain'] * 1000:.1f}"
            print(f"| {job.name} | {milliseconds} | {ratios([times])} | {peaks} |", flush=True)
        print(f"| geometric mean | | | {ratios(rows)} | |")


if __name__ == "__main__":
    main()
