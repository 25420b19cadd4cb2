#!/usr/bin/env python3
"""Run CPython's own tests of the operating system's interface on Debian's Python, in the default sandbox.

A test must pass under premain wherever it passes natively, unless it is listed here with a reason.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

DRIVER = Path(__file__).resolve().parent.parent / "support" / "unittest_driver.py"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "premain-cpython"
PYTHON = "/usr/bin/python3.11"
MODULES = ["os", "posix", "signal", "threading", "subprocess", "mmap", "select", "time"]
QUICK_MODULES = ["os", "posix", "mmap"]
# Patterns of test names, with why they do not pass.
EXCEPTIONS = {
    r"test_os\.TestSendfile\.": "needs TCP, and the sandbox has no network",
    r"WakeupFDTests\.test_(invalid_socket|set_wakeup_fd_socket_result)$": "makes an internet socket",
    r"\.test_get_and_set_scheduler_and_param$": "asks about the parent process, which is outside the sandbox",
}
# As root, the tests would set the host's clock and scheduling policy.
USER = "nobody" if os.geteuid() == 0 else None
# A test that logs nothing for this long has hung.
PATIENCE_SECONDS = 180

# The outcome and its explanation, by test.
Results = dict[str, tuple[str, str]]


def run(premain: Path | None, module: str) -> Results:
    """Run every test of a module, starting Python again after each one that crashes or hangs."""
    results: Results = {}
    with tempfile.TemporaryDirectory() as folder:
        log, output = Path(folder) / "log", Path(folder) / "output"
        log.touch()
        shutil.copy(DRIVER, folder)
        runner = [str(shutil.copy(premain, folder)), "run"] if premain else []
        if USER:
            for path in (Path(folder), log):
                shutil.chown(path, USER)
        while True:
            with output.open("wb") as sink:
                process = subprocess.Popen(
                    [*runner, PYTHON, DRIVER.name, f"test.test_{module}", str(log)],
                    cwd=folder,
                    env={"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"},
                    stdin=subprocess.DEVNULL,
                    stdout=sink,
                    stderr=sink,
                    start_new_session=True,
                    user=USER,
                )
            watch(process, log)
            ending = f"status {process.returncode}\n{output.read_text(errors='replace')[-2000:]}"
            logged = {test: (outcome, detail or ending) for test, outcome, detail in map(json.loads, log.open())}
            progressed = len(logged) > len(results)
            results = logged | results
            if process.returncode == 0 or not progressed:
                return results


def watch(process: subprocess.Popen[bytes], log: Path) -> None:
    """Wait for the process, and end its group if the log stops growing."""
    size = -1
    while size < (size := log.stat().st_size):
        try:
            process.wait(PATIENCE_SECONDS)
            return
        except subprocess.TimeoutExpired:
            continue
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def passed(results: Results) -> set[str]:
    return {test for test, (outcome, _) in results.items() if outcome == "passed"}


def passed_natively(module: str) -> set[str]:
    record = CACHE / f"linux-{module}.txt"
    if not record.exists():
        tests = passed(run(None, module))
        if not tests:
            sys.exit(f"no test of test_{module} passed natively")
        CACHE.mkdir(parents=True, exist_ok=True)
        record.write_text("\n".join(sorted(tests)))
    return set(record.read_text().splitlines())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"names after test_ (default: {' '.join(MODULES)})")
    parser.add_argument("--premain", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help=f"only {' '.join(QUICK_MODULES)}")
    arguments = parser.parse_args()
    if not Path("/usr/lib/python3.11/test/test_os.py").exists():
        subprocess.run(["apt-get", "install", "-y", "-qq", "python3", "libpython3.11-testsuite"], check=True)
    failures = 0
    for module in arguments.modules or (QUICK_MODULES if arguments.quick else MODULES):
        reference = passed_natively(module)
        results = run(arguments.premain, module)
        missed = sorted(reference - passed(results))
        unexpected = [test for test in missed if not any(re.search(pattern, test) for pattern in EXCEPTIONS)]
        for test in unexpected if results else []:
            print(test, *results.get(test, ("not run", "")), sep=": ")
        failures += len(unexpected)
        print(
            f"test_{module}: {len(reference)} pass natively, {len(reference) - len(missed)} of them under premain; "
            f"{len(missed) - len(unexpected)} are listed exceptions",
            flush=True,
        )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
