#!/usr/bin/env python3
"""Run real Linux programs natively and under premain, in the default sandbox, and compare output and status.

Also drives interactive bash and Python in tmux, and `cargo test` with premain as the runner. Programs that are
missing are installed from Debian.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

INPUTS = Path(__file__).resolve().parent.parent / "linux" / "programs"
PACKAGES = {
    "busybox": "busybox",
    "go": "golang-go",
    "luajit": "luajit",
    "make": "make",
    "musl-gcc": "musl-tools",
    "perl": "perl",
    "python3": "python3",
    "sqlite3": "sqlite3",
    "tmux": "tmux",
    "xz": "xz-utils",
}
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
TIMEOUT_SECONDS = 120


@dataclass
class Case:
    command: list[str]
    # A native shell command that prepares the folder.
    setup: str = ":"
    status: int = 0


def shell(script: str) -> list[str]:
    return ["/bin/sh", "-ec", script]


FILE_TOOLS = """
    mkdir -p a/b; seq 3000 > a/b/n; cp -a a c; ln -s b/n c/link; mv c d; chmod 600 d/link; touch -t 200102030405.06 d/link
    stat -c '%a %s %Y %F' d/b/n; find d | sort; sort -r d/link | head -n 2; sha256sum d/link; realpath d/link | wc -l
    tar -cf - d | tar -tf - | sort; mkfifo pipe; echo through > pipe & cat pipe; timeout 1 sleep 9 || echo late
    rm -r a d; test ! -e d
"""
SQL = """
    pragma journal_mode = wal; create table t(n integer primary key, word text);
    with recursive c(n) as (select 1 union all select n + 1 from c where n < 20000) insert into t select n, hex(n) from c;
    create index by_word on t(word); delete from t where n % 3 = 0; vacuum;
    select count(*), max(word) from t; pragma integrity_check;
"""
CASES = {
    "coreutils": Case(shell(FILE_TOOLS)),
    "busybox": Case(
        ["/usr/bin/busybox", "sh", "-ec", "PATH=$PWD/bin\n" + FILE_TOOLS], "mkdir bin; busybox --install -s bin"
    ),
    "bash": Case(["./jobs.sh"], status=7),
    "python": Case(["/usr/bin/python3", "workers.py"]),
    "perl": Case(["/usr/bin/perl", "pipes.pl"]),
    "sqlite": Case(["/usr/bin/sqlite3", "data.db", SQL]),
    "xz": Case(shell("xz -1 -T4 --block-size=200k -k n; cksum n.xz; xz -dc -T4 n.xz | cksum"), "seq 300000 > n"),
    "make": Case(["/usr/bin/make", "-s", "-j2"]),
    "rust": Case(["./channels"], "rustc -O channels.rs"),
    "go": Case(["./goroutines"], "go build goroutines.go"),
    "luajit": Case(["/usr/bin/luajit", "traces.lua"]),
    "c++32": Case(
        ["./unwinding"], "g++ -m32 -pthread -idirafter /usr/include/x86_64-linux-gnu unwinding.cpp -o unwinding"
    ),
    "musl": Case(["./host"], "musl-gcc -shared -fPIC plugin.c -o libplugin.so; musl-gcc host.c -o host"),
    "missing-library": Case(
        ["./needy"], "gcc -shared -fPIC plugin.c -o libgone.so; gcc host.c -Wl,--no-as-needed libgone.so -o needy", 127
    ),
}


def compare(case: Case, premain: str, folder: Path) -> str | None:
    """What differs, if anything."""
    native, emulated = folder / "native", folder / "emulated"
    shutil.copytree(INPUTS, native)
    subprocess.run(shell(case.setup), cwd=native, check=True)
    shutil.copytree(native, emulated, symlinks=True)
    run = partial(subprocess.run, env=ENVIRONMENT, capture_output=True, timeout=TIMEOUT_SECONDS)
    expected = run(case.command, cwd=native)
    if expected.returncode != case.status or not expected.stdout + expected.stderr:
        return f"the native run is no reference: {expected}"
    actual = run([premain, "run", *case.command], cwd=emulated)
    # After a failure premain may add a hint of its own.
    same_errors = actual.stderr.startswith(expected.stderr) if case.status else actual.stderr == expected.stderr
    if (actual.returncode, actual.stdout) == (expected.returncode, expected.stdout) and same_errors:
        return None
    return f"expected {expected}\nactual {actual}"


def converse(program: str, exchanges: list[tuple[list[str], str]], premain: str, folder: Path) -> str | None:
    """Type each group of keys into a real terminal, and wait for the screen to show the answer."""
    tmux = ["tmux", "-S", str(folder / "tmux"), "-f", "/dev/null"]
    subprocess.run([*tmux, "new-session", "-d", "-c", folder, f"{premain} run {program}"], check=True)
    try:
        for keys, answer in exchanges:
            subprocess.run([*tmux, "send-keys", *keys], check=True)
            deadline = time.monotonic() + TIMEOUT_SECONDS / 4
            while answer not in (screen := subprocess.check_output([*tmux, "capture-pane", "-p"], text=True)):
                if time.monotonic() > deadline:
                    return f"after {keys}, {answer!r} never appeared:\n{screen.rstrip()}"
                time.sleep(0.05)
        return None
    finally:
        subprocess.run([*tmux, "kill-server"], check=False)


BASH_SESSION = [
    ([""], "bash-"),
    (["echo $((6 * 7)) $(tty)", "Enter"], "42 /dev/pts/"),
    (["sh -c 'echo on$((1)); exec cat'", "Enter"], "on1"),
    (["C-z"], "Stopped"),
    (["clear; echo re$((2)); fg", "Enter"], "re2\nsh -c"),
    (["typed", "Enter"], "typed\ntyped"),
    (["C-c"], "^C"),
    (["echo status $?", "Enter"], "status 130"),
]
PYTHON_SESSION = [
    ([""], ">>>"),
    (["6 * 7", "Enter"], "42"),
    (["Up", "0", "Enter"], "420"),
    (["while print('spin' * 2) or sum(1 for _ in iter(int, 1)): pass", "Enter", "Enter"], "spinspin"),
    (["C-c"], "KeyboardInterrupt"),
]


def cargo_test(premain: str, folder: Path) -> str | None:
    subprocess.run(["cargo", "init", "--quiet", "--vcs=none", "--name=channels"], cwd=folder, check=True)
    shutil.copy(INPUTS / "channels.rs", folder / "src" / "main.rs")
    runner = {"CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER": f"{premain} run", "CARGO_TARGET_DIR": "target"}
    result = subprocess.run(
        ["cargo", "test", "-v"], cwd=folder, env=os.environ | runner, capture_output=True, text=True, check=False
    )
    passed = result.returncode == 0 and "2 passed" in result.stdout and f"{premain} run" in result.stderr
    return None if passed else result.stdout + result.stderr


CHECKS: dict[str, Callable[[str, Path], str | None]] = {
    **{name: partial(compare, case) for name, case in CASES.items()},
    "bash-terminal": partial(converse, "/bin/bash --norc", BASH_SESSION),
    "python-terminal": partial(converse, "/usr/bin/python3", PYTHON_SESSION),
    "cargo-test": cargo_test,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(CHECKS)}")
    parser.add_argument("--premain", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="makes no difference: every check is quick")
    arguments = parser.parse_args()
    if missing := [package for program, package in PACKAGES.items() if not Path("/usr/bin", program).exists()]:
        subprocess.run(["apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing], check=True)
    failures = 0
    for name in arguments.names or CHECKS:
        with tempfile.TemporaryDirectory() as folder:
            try:
                problem = CHECKS[name](str(arguments.premain.resolve()), Path(folder))
            except subprocess.SubprocessError as error:
                problem = str(error)
        print(f"{name}: {'ok' if problem is None else 'FAILED ' + problem}", flush=True)
        failures += problem is not None
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
