"""What the two suites that run CPython's own tests share: surviving crashes and hangs, and remembering a reference."""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

DRIVER = Path(__file__).resolve().parent.parent / "support" / "unittest_driver.py"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "premain-cpython"
# A test that logs nothing for this long has hung.
PATIENCE_SECONDS = 180

# The outcome and its explanation, by test.
Results = dict[str, tuple[str, str]]


def parse_arguments(description: str | None, modules: list[str], quick_modules: list[str]) -> tuple[Path, list[str]]:
    """The command to test, and the modules to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("modules", nargs="*", help=f"names after test_ (default: {' '.join(modules)})")
    parser.add_argument("--premain", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help=f"only {' '.join(quick_modules)}")
    arguments = parser.parse_args()
    return arguments.premain.resolve(), arguments.modules or (quick_modules if arguments.quick else modules)


def watch(process: subprocess.Popen[bytes], log: Path) -> int:
    """Wait for the process, and end its group if the log stops growing."""
    size = -1
    while size < (size := log.stat().st_size):
        try:
            return process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            continue
    os.killpg(process.pid, signal.SIGKILL)
    return process.wait()


def collect(attempt: Callable[[], int], log: Path, output: Path) -> Results:
    """Run every test of a module, starting Python again after each one that crashes or hangs."""
    results: Results = {}
    while True:
        status = attempt()
        ending = f"status {status}\n{output.read_text(errors='replace')[-2000:]}"
        logged = {test: (outcome, detail or ending) for test, outcome, detail in map(json.loads, log.open())}
        if not logged:
            print(f"the tests did not start: {ending}")
        progressed = len(logged) > len(results)
        results = logged | results
        if status == 0 or not progressed:
            return results


def passed(results: Results) -> set[str]:
    return {test for test, (outcome, _) in results.items() if outcome == "passed"}


def reference(name: str, run: Callable[[], Results]) -> set[str]:
    """The tests that pass without premain. They are run once, and kept in the cache under this name."""
    record = CACHE / f"{name}.txt"
    if not record.exists():
        if not (tests := passed(run())):
            sys.exit(f"no test passed in the reference run {name}")
        CACHE.mkdir(parents=True, exist_ok=True)
        record.write_text("\n".join(sorted(tests)))
    return set(record.read_text().splitlines())


def explain(tests: list[str], results: Results) -> None:
    for test in tests if results else []:
        print(test, *results.get(test, ("not run", "")), sep=": ")
