#!/usr/bin/env python3
"""Build guest programs into fixtures/ and record what Wine or the kernel makes of them.

Each guest describes itself in `// @directive` lines; README.md in this folder lists them.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from toolchains import TARGETS, BuildError, Job, Target, compile_job, select

SOURCES = Path(__file__).resolve().parent
FIXTURES = SOURCES.parent / "fixtures"
LARGE = FIXTURES / "large"
SUFFIXES = {".c", ".cpp", ".S"}
DIRECTIVE = re.compile(r"^// @([a-z-]+)(?:\[([^\]]+)\])?(?: (.*))?$", re.MULTILINE)
KNOWN = {
    "targets", "large", "output", "flags", "link", "sources", "links", "needs", "files",
    "symbols", "args", "options", "env", "stdin", "stdout", "status", "stderr", "spec", "like",
}  # fmt: skip
REFERENCE_TIMEOUT = 120


@dataclass
class Guest:
    """A source file and its directives, as (name, target selector, value)."""

    source: Path
    directives: list[tuple[str, str, str]]

    @staticmethod
    def read(source: Path) -> "Guest":
        directives = DIRECTIVE.findall(source.read_text(encoding="utf-8"))
        if unknown := {name for name, _, _ in directives} - KNOWN:
            raise BuildError(f"{source}: unknown directives {sorted(unknown)}")
        return Guest(source, directives)

    def lines(self, name: str, target: Target | None = None) -> list[str]:
        return [
            value
            for found, selector, value in self.directives
            if found == name and (not selector or target in select(selector.split()))
        ]

    def words(self, name: str, target: Target | None = None) -> list[str]:
        return [word for line in self.lines(name, target) for word in shlex.split(line)]

    def paths(self, name: str, target: Target) -> list[Path]:
        return [(self.source.parent / word).resolve() for word in self.words(name, target)]

    def text(self, name: str, target: Target) -> str:
        return "".join(line + "\n" for line in self.lines(name, target))


class Build:
    """One guest and its companions, compiled for one target into a staging folder."""

    def __init__(self, guest: Guest, target: Target, stage: Path) -> None:
        self.guest, self.target, self.stage = guest, target, stage
        self.outputs: dict[Path, Path] = {}
        self.files: list[Path] = []
        self.program = self.compile(guest)

    def compile(self, guest: Guest) -> Path:
        if guest.source in self.outputs:
            return self.outputs[guest.source]
        target = self.target
        default = guest.source.stem + (".exe" if target.windows else "")
        output = self.stage / (guest.words("output", target) or [default])[-1]
        output.parent.mkdir(parents=True, exist_ok=True)
        self.outputs[guest.source] = output
        libraries = [self.compile(Guest.read(path)) for path in guest.paths("links", target)]
        job = Job(
            sources=[guest.source, *guest.paths("sources", target)],
            output=output,
            flags=guest.words("flags", target),
            link=guest.words("link", target),
            libraries=libraries,
            symbols=bool(guest.lines("symbols", target)),
        )
        self.files += compile_job(target, job)
        for path in guest.paths("needs", target):
            self.compile(Guest.read(path))
        for path in guest.paths("files", target):
            self.files.append(Path(shutil.copy(path, self.stage)))
        return output

    def install(self, folder: Path) -> list[str]:
        """Copy the products into a folder and return their names there."""
        names = [file.relative_to(self.stage) for file in self.files]
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.stage / name, folder / name)
        return sorted(name.as_posix() for name in names)

    def expectation(self, recorded: dict[str, bytes]) -> tuple[bytes, int]:
        """The stdout and exit status that premain must give."""
        guest, target = self.guest, self.target
        stated = guest.lines("status", target)
        if like := guest.lines("like", target):
            return recorded[like[0].split()[0]], int(stated[-1]) if stated else 0
        if guest.lines("spec", target):
            text = guest.text("stdout", target).replace("\n", "\r\n" if target.windows else "\n")
            return text.encode(), int(stated[-1]) if stated else 0
        stdout, status = self.observe()
        if status and not stated:
            raise BuildError(
                f"{guest.source} ({target.name}) exits {status}, with no @status:\n{stdout.decode('latin-1')}"
            )
        if stated and not status:
            raise BuildError(f"{guest.source} ({target.name}) exits 0, against its @status")
        # Wine reports a crash as the low byte of the exception code, premain as 128 + signal.
        crash = target.windows and bool(stated) and int(stated[-1]) > 128
        if stated and not crash and status != int(stated[-1]):
            raise BuildError(f"{guest.source} ({target.name}) exits {status}, against its @status")
        return stdout, int(stated[-1]) if stated else 0

    def observe(self) -> tuple[bytes, int]:
        guest, target = self.guest, self.target
        environment = os.environ | {
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "winedbg.exe=d",
            "TZ": "UTC",
            "LC_ALL": "C.UTF-8",
        }
        environment |= dict(word.split("=", 1) for word in guest.words("env", target))
        with tempfile.TemporaryDirectory() as scratch:
            self.install(Path(scratch))
            program = f"./{self.program.relative_to(self.stage)}"
            done = subprocess.run(
                (["wine"] if target.windows else []) + [program, *guest.words("args", target)],
                cwd=scratch,
                env=environment,
                input=guest.text("stdin", target).encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=REFERENCE_TIMEOUT,
                check=False,
            )
        return done.stdout, done.returncode if done.returncode >= 0 else 128 - done.returncode


def build_guest(guest: Guest, large_only: bool) -> str:
    """Build every target of a guest, write its manifest, and return a summary line."""
    place = guest.source.parent.relative_to(SOURCES)
    large = select(guest.words("large"))
    targets = large if large_only else select(guest.words("targets") + guest.words("large"))
    cases: dict[str, dict[str, object]] = {}
    outputs: dict[str, bytes] = {}
    size = 0
    for target in sorted(targets, key=lambda target: bool(guest.lines("like", target))):
        with tempfile.TemporaryDirectory() as stage:
            build = Build(guest, target, Path(stage))
            folder = (LARGE if target in large else FIXTURES) / place / target.name
            files = build.install(folder)
            if large_only:
                continue
            size += 0 if target in large else sum(file.stat().st_size for file in build.files)
            outputs[target.name], status = build.expectation(outputs)
            case: dict[str, object] = {
                "program": build.program.relative_to(stage).as_posix(),
                "large": target in large,
                "companions": [name for name in files if Path(stage, name) != build.program],
                "args": guest.words("args", target),
                "options": guest.words("options", target) + [f"--env={word}" for word in guest.words("env", target)],
                "stdin": guest.text("stdin", target),
                "stderr": guest.lines("stderr", target),
                "status": status,
            }
            cases[target.name] = {key: value for key, value in case.items() if value}
    if not large_only:
        write_manifest(FIXTURES / place, guest.source.stem, cases, outputs)
    return f"{place / guest.source.name}: {' '.join(target.name for target in targets)} ({size // 1024} KB)"


def write_manifest(folder: Path, name: str, cases: dict[str, dict[str, object]], outputs: dict[str, bytes]) -> None:
    """Write NAME.json. Targets that print the same share one file, NAME.stdout for the commonest."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob(f"{name}.*stdout"):
        stale.unlink()
    files = {Counter(outputs.values()).most_common(1)[0][0]: f"{name}.stdout"}
    for target, stdout in outputs.items():
        cases[target]["stdout"] = files.setdefault(stdout, f"{name}.{target}.stdout")
    for stdout, file in files.items():
        (folder / file).write_bytes(stdout)
    rows = ",\n".join(f'  "{target}": {json.dumps(case, ensure_ascii=False)}' for target, case in cases.items())
    (folder / f"{name}.json").write_text("{\n" + rows + "\n}\n", encoding="utf-8")


def find_guests(paths: list[Path], large_only: bool) -> list[Guest]:
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    guests = [Guest.read(file.resolve()) for file in files if file.suffix in SUFFIXES]
    return [guest for guest in guests if guest.lines("large") or (guest.lines("targets") and not large_only)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="targets: " + " ".join(t.name for t in TARGETS))
    parser.add_argument("paths", nargs="*", type=Path, default=[SOURCES], help="sources or folders (default: all)")
    parser.add_argument("--large", action="store_true", help="only compile the uncommitted builds; needs no Wine")
    parser.add_argument("--jobs", "-j", type=int, default=1, help="guests to build at a time")
    args = parser.parse_args()

    def attempt(guest: Guest) -> bool:
        try:
            print(build_guest(guest, args.large), flush=True)
        except (BuildError, subprocess.TimeoutExpired) as error:
            print(f"FAILED {guest.source.name}: {error}", file=sys.stderr, flush=True)
            return False
        return True

    try:
        guests = find_guests(args.paths, args.large)
    except BuildError as error:
        parser.error(str(error))
    if not guests:
        parser.error("no source there has a @targets or @large line")
    with ThreadPoolExecutor(args.jobs) as pool:
        return int(not all(list(pool.map(attempt, guests))))


if __name__ == "__main__":
    sys.exit(main())
