#!/usr/bin/env python3
"""Check that the guest tests make every system call that docs/coverage-linux.md lists as supported."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
SUPPORTED = re.compile(r"^\| `(\w+)` \|[^|]*\|[^|]*\| (?:full|partial) \|", re.MULTILINE)


def calls_made(premain: Path, guest: Path) -> set[str]:
    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile("r") as trace:
        shutil.copy(guest, folder)
        command = [str(premain), "trace", "--calls", "--format=jsonl", "-o", trace.name, f"./{guest.name}"]
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, timeout=60, check=True)
        return {event["name"] for event in map(json.loads, trace) if event["event"] == "call"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--premain", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="makes no difference")
    arguments = parser.parse_args()
    supported = set(SUPPORTED.findall((ROOT / "docs" / "coverage-linux.md").read_text()))
    guests = sorted((ROOT / "fixtures" / "linux").glob("*/*"))
    untested = supported.difference(*(calls_made(arguments.premain.resolve(), guest) for guest in guests))
    print(f"{len(supported) - len(untested)} of {len(supported)} supported calls are made by a test", *sorted(untested))
    return 1 if untested or not supported else 0


if __name__ == "__main__":
    sys.exit(main())
