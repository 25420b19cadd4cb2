#!/usr/bin/env python3
"""Run CPython's own tests of the operating system's interface on Debian's Python, in the default sandbox.

A test must pass under premain wherever it passes natively, unless it is listed here with a reason.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from cpython import DRIVER, Results, collect, explain, parse_arguments, passed, reference, watch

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


def run(premain: Path | None, module: str) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        log, output = Path(folder) / "log", Path(folder) / "output"
        log.touch()
        shutil.copy(DRIVER, folder)
        runner = [str(shutil.copy(premain, folder)), "run"] if premain else []
        if USER:
            for path in (Path(folder), log):
                shutil.chown(path, USER)

        def attempt() -> int:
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
            return watch(process, log)

        return collect(attempt, log, output)


def main() -> int:
    premain, modules = parse_arguments(__doc__, MODULES, QUICK_MODULES)
    if not Path("/usr/lib/python3.11/test/test_os.py").exists():
        subprocess.run(["apt-get", "install", "-y", "-qq", "python3", "libpython3.11-testsuite"], check=True)
    failures = 0
    for module in modules:
        native = reference(f"linux-{module}", partial(run, None, module))
        results = run(premain, module)
        missed = sorted(native - passed(results))
        unexpected = [test for test in missed if not any(re.search(pattern, test) for pattern in EXCEPTIONS)]
        explain(unexpected, results)
        failures += len(unexpected)
        print(
            f"test_{module}: {len(native)} pass natively, {len(native) - len(missed)} of them under premain; "
            f"{len(missed) - len(unexpected)} are listed exceptions",
            flush=True,
        )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
