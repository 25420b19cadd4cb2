#!/usr/bin/env python3
"""Run CPython's own tests on its 64-bit Windows build.

A test must pass under premain wherever it passes under Wine. Python comes from conda-forge and its tests from Debian.
They and Wine's verdicts are kept in a cache folder.
"""

import argparse
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

GUEST_TESTS = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "premain-cpython"
PYTHON = CACHE / "python"
MODULES = ["math", "time", "struct", "io", "threading", "subprocess", "mmap", "ctypes"]
QUICK_MODULES = ["struct", "mmap"]
INTERPRETER = {"registry": "conda-forge", "name": "python", "version": "3.11.7", "build": "h2628c8c_1_cpython"}
TESTS = {"registry": "debian", "name": "libpython3.11-testsuite"}
LIBRARIES = ["libffi", "libzlib", "bzip2", "liblzma", "libexpat", "openssl"]
# A test that logs nothing for this long has hung.
PATIENCE_SECONDS = 60

# The outcome and its explanation, by test.
Results = dict[str, tuple[str, str]]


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


def watch(process: subprocess.Popen[bytes], log: Path) -> None:
    """Wait for the process, and end it and its descendants if the log stops growing."""
    size = -1
    while size < (size := log.stat().st_size):
        try:
            process.wait(PATIENCE_SECONDS)
            return
        except subprocess.TimeoutExpired:
            continue
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run(runner: list[str], module: str) -> Results:
    """Run every test of a module, starting Python again after each one that crashes or hangs."""
    results: Results = {}
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        log, output = Path(folder) / "log", Path(folder) / "output"
        log.touch()
        driver = Path(shutil.copy(GUEST_TESTS / "support" / "unittest_driver.py", folder))
        command = [*runner, str(PYTHON / "python.exe"), driver.name, f"test.test_{module}", log.name]
        while True:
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
                watch(process, log)
                relay.terminate()
            ending = f"status {process.returncode}\n{output.read_text(errors='replace')[-2000:]}"
            logged = {test: (outcome, detail or ending) for test, outcome, detail in map(json.loads, log.open())}
            if not logged:
                print(f"test_{module} did not start: {ending}")
            progressed = len(logged) > len(results)
            results = logged | results
            if process.returncode == 0 or not progressed:
                return results


def passed(results: Results) -> set[str]:
    return {test for test, (outcome, _) in results.items() if outcome == "passed"}


def passed_under_wine(module: str) -> set[str]:
    record = CACHE / f"wine-{module}.txt"
    if not record.exists():
        tests = passed(run(["env", "WINEDEBUG=-all", "wine"], module))
        if not tests:
            sys.exit(f"no test of test_{module} passed under Wine")
        record.write_text("\n".join(sorted(tests)))
    return set(record.read_text().splitlines())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"names after test_ (default: {' '.join(MODULES)})")
    parser.add_argument("--premain", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help=f"only {' '.join(QUICK_MODULES)}")
    arguments = parser.parse_args()
    install()
    failures = 0
    for module in arguments.modules or (QUICK_MODULES if arguments.quick else MODULES):
        reference = passed_under_wine(module)
        # The mount is writable so that Python can keep its compiled modules.
        results = run([str(arguments.premain.resolve()), "run", "--mount", str(PYTHON)], module)
        missed = sorted(reference - passed(results))
        for test in missed if results else []:
            print(test, *results.get(test, ("not run", "")), sep=": ")
        failures += len(missed)
        print(
            f"test_{module}: Wine passes {len(reference)}; "
            f"premain passes {len(reference) - len(missed)} of those, and {len(passed(results) - reference)} more",
            flush=True,
        )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
