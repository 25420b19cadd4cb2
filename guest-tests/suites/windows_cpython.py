#!/usr/bin/env python3
"""Run CPython's own tests on its 64-bit Windows build.

A test must pass under premain wherever it passes under Wine. Python comes from conda-forge and its tests from Debian.
They and Wine's verdicts are kept in a cache folder.
"""

import json
import runpy
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from cpython import CACHE, DRIVER, Results, collect, explain, parse_arguments, passed, reference, watch

GUEST_TESTS = Path(__file__).resolve().parent.parent
PYTHON = CACHE / "python"
MODULES = ["math", "time", "struct", "io", "threading", "subprocess", "mmap", "ctypes"]
QUICK_MODULES = ["struct", "mmap"]
INTERPRETER = {"registry": "conda-forge", "name": "python", "version": "3.11.7", "build": "h2628c8c_1_cpython"}
TESTS = {"registry": "debian", "name": "libpython3.11-testsuite"}
LIBRARIES = ["libffi", "libzlib", "bzip2", "liblzma", "libexpat", "openssl"]


def install() -> None:
    if PYTHON.is_dir():
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    download = runpy.run_path(str(GUEST_TESTS / "corpus" / "corpus.py"))["download"]
    pinned = json.loads((GUEST_TESTS / "corpus" / "corpus.json").read_text())["packages"]
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        scratch = Path(folder)
        download(INTERPRETER, scratch / "python")
        download(TESTS, scratch / "tests")
        shutil.copytree(scratch / "tests/usr/lib/python3.11", scratch / "python/Lib", dirs_exist_ok=True)
        for name in LIBRARIES:
            download(pinned[name], scratch / name)
            for library in (scratch / name / "Library/bin").glob("*.dll"):
                shutil.copy(library, scratch / "python")
        (scratch / "python").rename(PYTHON)


def run(runner: list[str], module: str) -> Results:
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        log, output = Path(folder) / "log", Path(folder) / "output"
        log.touch()
        shutil.copy(DRIVER, folder)
        command = [*runner, str(PYTHON / "python.exe"), DRIVER.name, f"test.test_{module}", log.name]

        def attempt() -> int:
            # Python does not start under Wine with a file as its output, and Wine's server may hold a pipe for ever.
            with output.open("wb") as sink, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=sink) as relay:
                process = subprocess.Popen(
                    command,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=relay.stdin,
                    stderr=relay.stdin,
                    start_new_session=True,
                )
                status = watch(process, log)
                relay.terminate()
            return status

        return collect(attempt, log, output)


def main() -> int:
    premain, modules = parse_arguments(__doc__, MODULES, QUICK_MODULES)
    install()
    failures = 0
    for module in modules:
        wine = reference(f"wine-{module}", partial(run, ["env", "WINEDEBUG=-all", "wine"], module))
        # The mount is writable so that Python can keep its compiled modules.
        results = run([str(premain), "run", "--mount", str(PYTHON)], module)
        missed = sorted(wine - passed(results))
        explain(missed, results)
        failures += len(missed)
        print(
            f"test_{module}: Wine passes {len(wine)}; "
            f"premain passes {len(wine) - len(missed)} of those, and {len(passed(results) - wine)} more",
            flush=True,
        )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
