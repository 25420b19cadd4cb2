#!/usr/bin/env python3
"""Run the commands in the README and the manual as they are written there.

A `sh` block must succeed. A `console` block must print just what it shows. The `text` blocks that follow a
`premain trace` are excerpts of its output, apart from numbers, quoted text and the names within system libraries.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "guest-tests/README.md"]
# These need the checkout as their current folder. The others get a scratch one with links to it.
NEEDS_CHECKOUT = re.compile(r"\bcargo |^(benches|fuzz|guest-tests|tools)/")
# Long, or changing the machine, or what CI does anyway.
SLOW = re.compile(r"cargo (test|install)|^(benches|fuzz|guest-tests|tools)/")
# What lifecycle.c returns from main.
STATUSES = {"lifecycle": 42}


def generalized(text: str) -> list[str]:
    text = re.sub(r"(\.so\.\d)!\w+", r"\1", text)
    text = re.sub(r'"[^"\n]*"|0x[0-9a-f]+|\d[\d.]*( ([KMG]i)?B)?', "", text)
    return [" ".join(line.split()) for line in text.splitlines()]


def run(command: str, scratch: Path) -> subprocess.CompletedProcess[str]:
    tools = {"PATH": f"{scratch}/bin:{os.environ['PATH']}", "CARGO_INSTALL_ROOT": str(scratch / "installed")}
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", command],
        cwd=ROOT if NEEDS_CHECKOUT.search(command) else scratch,
        env=os.environ | tools,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def check(page: Path, scratch: Path, quick: bool) -> Iterator[tuple[str, str | None]]:
    """What was checked, and what was wrong with it."""
    trace: list[str] = []
    for language, block in re.findall(r"^```(\w*)[^\n]*\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        block = block.replace("\\\n", "")
        if language == "text" and trace:
            absent = [
                line for line, form in zip(block.splitlines(), generalized(block), strict=True) if form not in trace
            ]
            yield "an excerpt", "\n".join(["these lines are not in the trace:", *absent]) if absent else None
        for command, shown in re.findall(
            r"^\$ (.*)\n((?:[^$].*\n)*)", block if language == "console" else "", re.MULTILINE
        ):
            printed = run(command, scratch).stdout
            yield command, None if generalized(printed) == generalized(shown) else printed
        for command in block.splitlines() if language == "sh" else []:
            if quick and SLOW.search(command):
                print(f"left to the full run: {command}")
                continue
            done = run(command, scratch)
            trace = generalized(done.stdout) if command.startswith("premain trace") else []
            allowed = [0, *(status for name, status in STATUSES.items() if name in command)]
            yield command, None if done.returncode in allowed else f"status {done.returncode}\n{done.stdout[-2000:]}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES)
    parser.add_argument("--premain", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="leave out tests, benchmarks, fuzzing and installing")
    arguments = parser.parse_args()
    failures = 0
    for page in arguments.pages:
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            (scratch / "bin").mkdir()
            (scratch / "bin/premain").symlink_to(arguments.premain.resolve())
            for folder in ("docs", "fixtures", "guest-tests"):
                (scratch / folder).symlink_to(ROOT / folder)
            for what, problem in check(page, scratch, arguments.quick):
                failures += problem is not None
                print(
                    f"ok    {page.name}: {what}" if problem is None else f"FAIL  {page.name}: {what}\n{problem}",
                    flush=True,
                )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
