#!/usr/bin/env python3
"""Pack, sign, extend and strip the fixtures as real programs are, and check `run`, `trace` and `inspect` on each.

An altered program must still give the output that Wine or the kernel gave for the original. UPX comes from the path,
or from Debian's backports on the mirror that apt already uses. Run `build.py --large` first.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures" / "common"
PE = [(guest, f"mingw{bits}") for guest in ("lifecycle", "same_base") for bits in (32, 64)]
ELF = [("lifecycle", f"{family}{bits}") for family in ("musl", "muslpie") for bits in (32, 64)]
ELF += [("objects", "glibc32"), ("objects", "glibcpie64"), ("objects", "dynamic64")]
SIGN = 'osslsigncode sign -certs ../cert.pem -key ../key.pem -in "$1" -out signed && mv signed "$1"'
# Each is a shell script that changes the file $1, with the guests whose programs and DLLs it is given.
ALTERATIONS = {
    "packed": ('upx -q "$1"', PE + ELF),
    "packed with LZMA": ('upx -q --lzma "$1"', PE + ELF[:2]),
    "signed": (SIGN, PE),
    "packed and signed": (f'upx -q "$1" && {SIGN}', PE),
    "trailing data": ('seq 100000 >> "$1"', PE + ELF),
    "no section headers": ('llvm-objcopy --strip-sections "$1"', [it for it in ELF if it[1] != "glibc32"]),
}


def call(*argv: str | Path, cwd: Path) -> str:
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{argv} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def find_upx(scratch: Path) -> Path:
    """Fetches it with lists of its own, so that the machine's sources stay as they are."""
    if installed := shutil.which("upx"):
        return Path(installed)
    listing = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)", "Label: Debian"]
    mirror, release = min(call(*listing, cwd=scratch).splitlines()).split()
    (scratch / "lists/partial").mkdir(parents=True)
    (scratch / "sources.list").write_text(f"deb [arch=amd64] {mirror} {release}-backports main\n")
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
    apt = ["apt-get", "-qq", *(f"-oDir::{name}={scratch / place}" for name, place in places.items())]
    call(*apt, "update", cwd=scratch)
    call(*apt, "download", "upx-ucl", cwd=scratch)
    call("dpkg-deb", "-x", next(scratch.glob("*.deb")), "upx", cwd=scratch)
    return scratch / "upx/usr/bin/upx-ucl"


def problems(premain: Path, folder: Path, case: dict[str, Any], main: str | None) -> Iterator[str]:
    def attempt(*options: str) -> subprocess.CompletedProcess[bytes]:
        argv: list[str | Path] = [premain, *options, "--timeout", "60", f"./{case['program']}", *case.get("args", [])]
        return subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)

    expected = (case.get("status", 0), (FIXTURES / case["stdout"]).read_bytes())
    # Of the two DLLs that want one base, one is rebased.
    runs = [("run", "--engine", "translate"), ("run", "--engine", "interpret")]
    for options in [*runs, ("trace", "--format", "jsonl", "-o", "trace.jsonl")]:
        if ((done := attempt(*options)).returncode, done.stdout) != expected:
            yield str(done)
    if (found := main_offset(folder / "trace.jsonl")) != main:
        yield f"trace finds main at {found}, not {main}"
    for file in [case["program"], *case.get("companions", [])]:
        report = subprocess.run([premain, "inspect", file], cwd=folder, capture_output=True, text=True, check=False)
        if report.returncode or "Verdict: " not in report.stdout:
            yield str(report)


def main_offset(trace: Path) -> str | None:
    """Within its page, since a packed program may be somewhere else."""
    records = map(json.loads, trace.read_text().splitlines())
    return next((it["address"][-3:] for it in records if it["event"] == "phase" and it["name"] == "main"), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--premain", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="makes no difference: every check is quick")
    premain, failures = parser.parse_args().premain.resolve(), 0
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        upx = find_upx(scratch)
        key = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
        call(*key.split(), cwd=scratch)
        for alteration, (script, guests) in ALTERATIONS.items():
            for guest, target in guests:
                case = json.loads((FIXTURES / f"{guest}.json").read_text())[target]
                home = FIXTURES.parent / "large/common" if case.get("large") else FIXTURES
                files = [case["program"], *case.get("companions", [])]
                folder = Path(tempfile.mkdtemp(dir=scratch))
                for file in files:
                    Path(shutil.copy(home / target / file, folder)).chmod(0o755)
                subprocess.run(
                    [premain, "trace", "--format=jsonl", "-ooriginal", files[0]],
                    cwd=folder,
                    stdout=subprocess.DEVNULL,
                    check=False,
                )
                for file in files:
                    call("sh", "-ec", script.replace("upx", str(upx)), "sh", file, cwd=folder)
                found = list(problems(premain, folder, case, main_offset(folder / "original") or "some place"))
                failures += bool(found)
                print("FAIL " if found else "ok   ", f"{alteration}: {guest} for {target}", *found, flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
