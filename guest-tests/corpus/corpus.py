#!/usr/bin/env python3
"""Fetch real third-party Windows programs and run their jobs under a runner.

    corpus.py --runner 'target/release/premain run --mount {root}:ro' [NAME ...]
    corpus.py --runner wine

Programs are downloaded once into {root}, a cache folder, and are never committed.
Each job runs in a fresh copy of inputs/. Its stdout must equal expected/NAME.JOB byte
for byte, and its exit code must match. Some jobs start a sibling program under {root}.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "premain-corpus"


def download(package: Json, into: Path) -> None:
    """Unpack one registry package into a new folder."""
    with tempfile.TemporaryDirectory(dir=into.parent) as scratch:

        def call(*argv: str) -> None:
            done = subprocess.run(argv, cwd=scratch, capture_output=True, text=True, check=False)
            if done.returncode:
                sys.exit(f"{shlex.join(argv)} failed:\n{done.stderr}")

        def only(pattern: str) -> str:
            return str(next(Path(scratch).glob(pattern)))

        name, version, tree = package["name"], package.get("version"), f"{scratch}/tree"
        match package["registry"]:
            case "pypi":
                call(
                    sys.executable,
                    "-m",
                    "pip",
                    "download",
                    "--no-deps",
                    "--only-binary=:all:",
                    "--platform",
                    package["platform"],
                    f"{name}=={version}",
                )
                shutil.unpack_archive(only("*.whl"), tree, "zip")
            case "npm":
                call("npm", "pack", f"{name}@{version}")
                shutil.unpack_archive(only("*.tgz"), tree)
            case "debian":
                call("apt-get", "download", name)
                call("dpkg-deb", "-x", only("*.deb"), tree)
            case "conda-forge":
                # Installing rewrites build paths inside files, PDBs too, so take the package as it was extracted.
                platform = package.get("platform", "win-64")
                create = ["micromamba", "create", "-y", "--no-deps", "--platform", platform, "-c", "conda-forge"]
                call(
                    "env",
                    f"CONDA_PKGS_DIRS={scratch}/cache",
                    *create,
                    "-p",
                    tree,
                    f"{name}={version}={package['build']}",
                )
                tree = os.path.dirname(only(f"cache/**/{name}-{version}-{package['build']}/info"))
        os.rename(tree, into)


def install(corpus: Json, source: Path, root: Path) -> None:
    """Lay out every program that is not yet in the cache."""
    packages = CACHE / "packages"
    packages.mkdir(parents=True, exist_ok=True)
    for name, program in corpus["programs"].items():
        home = root / name
        if (home / ".ready").exists():
            continue
        home.mkdir(parents=True, exist_ok=True)
        for target, origin in program["files"].items():
            package = origin.split("/")[0]
            if package != "inputs" and not (packages / package).exists():
                download(corpus["packages"][package], packages / package)
            found = (source if package == "inputs" else packages) / origin
            (home / target).parent.mkdir(parents=True, exist_ok=True)
            if found.is_dir():
                shutil.copytree(found, home / target, dirs_exist_ok=True)
            else:
                shutil.copyfile(found, home / target)
        if tail := program.get("append_to_exe"):
            with open(home / program["exe"], "ab") as exe:
                exe.write((source / "inputs" / tail).read_bytes())
        (home / ".ready").touch()


def run(argv: list[str], job: Json, inputs: Path, home: Path, timeout: float) -> tuple[int | str, bytes, bytes]:
    """Run one job; return its exit code, stdout and stderr."""
    with tempfile.TemporaryDirectory(dir=home) as work:
        for file in filter(Path.is_file, inputs.rglob("*")):
            copy = work / file.relative_to(inputs)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        with open(inputs / job["stdin"] if "stdin" in job else os.devnull, "rb") as stdin:
            try:
                done = subprocess.run(
                    argv + job["args"], cwd=work, stdin=stdin, capture_output=True, timeout=timeout, check=False
                )
            except subprocess.TimeoutExpired as late:
                return "timeout", late.stdout or b"", late.stderr or b""
        return done.returncode, done.stdout, done.stderr


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="programs to run (default: all)")
    parser.add_argument("--runner", help="command put before each program; without it, only fetch")
    parser.add_argument("--corpus", type=Path, default=Path(__file__).parent, help="folder that holds corpus.json")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one job")
    args = parser.parse_args()
    source, root = args.corpus.resolve(), CACHE / "programs"
    corpus = json.loads((source / "corpus.json").read_text())
    if unknown := set(args.names) - set(corpus["programs"]):
        parser.error(f"unknown programs: {', '.join(sorted(unknown))}")
    install(corpus, source, root)
    if not args.runner:
        print(root)
        return 0
    runner = [word.replace("{root}", str(root)) for word in shlex.split(args.runner)]
    runner[0] = os.path.abspath(shutil.which(runner[0]) or parser.error(f"{runner[0]} not found"))
    passed = failed = 0
    for name in args.names or corpus["programs"]:
        program = corpus["programs"][name]
        exe = os.path.normpath(root / name / program["exe"])
        for title, job in program["jobs"].items():
            start = time.monotonic()
            code, out, err = run(runner + [exe], job, source / "inputs", root / name, args.timeout)
            same = out == (source / "expected" / f"{name}.{title}").read_bytes()
            if same and code == job["exit"]:
                passed += 1
                print(f"ok   {name} {title} {time.monotonic() - start:.2f}s", flush=True)
            else:
                failed += 1
                print(
                    f"FAIL {name} {title}: exit {code} (expected {job['exit']}), stdout {'same' if same else 'differs'}"
                )
                print(err.decode(errors="replace")[-800:], flush=True)
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
