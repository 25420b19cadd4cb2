#!/usr/bin/env python3
"""Check `premain trace` against other tools.

stripped  main and the initializers of stripped programs from every toolchain, against nm and their own output
symbols   source lines from compressed and separate DWARF, against addr2line; main in Go programs, against nm
corpus    main in every program of the corpus, against llvm-symbolizer where there is a PDB
linker    libraries and bindings, against LD_DEBUG in a native run
page      the HTML page, in headless Chromium
memory    that JSON lines stream
overhead  the processor time that the default trace adds
"""

import argparse
import html
import json
import os
import re
import resource
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

GUEST_TESTS = Path(__file__).resolve().parent.parent
TOOLCHAINS = runpy.run_path(str(GUEST_TESTS / "toolchains.py"))
Record = dict[str, Any]
# What was checked, what was found, and what should have been.
Check = tuple[str, object, object]

# Each source with its function, and its flags for MinGW and for the MSVC ABI.
WINDOWS_MAINS = [
    ("wmain.c", "wmain", ["-municode"], ["-DSTART_WIDE"]),
    ("winmain.c", "WinMain", ["-mwindows"], ["-DSTART_GUI"]),
    ("wwinmain.c", "wWinMain", ["-mwindows", "-municode"], ["-DSTART_GUI", "-DSTART_WIDE"]),
]
ANNOUNCERS = {
    "early constructor": "early_constructor",
    "late constructor": "late_constructor",
    "handler registered first": "first_handler",
    "handler registered second": "second_handler",
    "destructor": "destructor",
}
# Each makes a.exe from built.exe.
SPLIT = "objcopy --only-keep-debug built.exe a.debug; objcopy --strip-all"
DEBUG_FILES = {
    "zlib": "objcopy --compress-debug-sections=zlib built.exe a.exe",
    "zlib-gnu": "objcopy --compress-debug-sections=zlib-gnu built.exe a.exe",
    "zstd": "objcopy --compress-debug-sections=zstd built.exe a.exe",
    "link": f"{SPLIT} --add-gnu-debuglink=a.debug built.exe a.exe",
    "link to .debug": f"{SPLIT} --add-gnu-debuglink=a.debug built.exe a.exe; mv a.debug .debug",
    "another build": f"{SPLIT} --add-gnu-debuglink=a.debug built.exe a.exe; objcopy -R '.note*' -R .debug_frame a.debug",
    "build ID": f"""{SPLIT} built.exe a.exe; id=$(readelf -n a.exe | sed -n 's|.*Build ID: \\(..\\)|\\1/|p')
        install -D a.debug system/.build-id/$id.debug""",
}
GO_TARGETS = [("linux", "amd64", "exe"), ("linux", "amd64", "pie"), ("linux", "386", "exe")]
GO_TARGETS += [("windows", "amd64", "pie"), ("windows", "386", "pie")]
PDB_BLOCK = 4096
# Lazy bindings depend on the path that a program takes, which for the larger ones differs within the sandbox.
NATIVE_COMMANDS = [
    (["/bin/ls", "-d", "/"], ""),
    (["/bin/bash", "-c", ":"], "1"),
    (["/usr/bin/gdb", "-nx", "--version"], "1"),
]

# Uses the page as a reader would, and leaves what it saw in the title.
READER = """<script>addEventListener("load", () => {
  const count = selector => document.querySelectorAll(selector).length, seen = {}, began = performance.now();
  const type = (id, value) => Object.assign(document.getElementById(id), { value }).dispatchEvent(new Event("input"));
  type("slider", 1);
  seen.regionsAtStart = count(".region");
  for (let step = 0; step < 100; step++) type("slider", step * 3);
  document.querySelector("#timeline [data-phase=main]").click();
  seen.regionsGrow = count(".region") > seen.regionsAtStart;
  seen.step = document.querySelector("#steps [aria-current] span").textContent;
  type("search", "getlasterror");
  const rows = [...document.querySelectorAll("#imports .row")];
  seen.found = rows.length > 0 && rows.every(row => row.textContent.includes("GetLastError"));
  seen.drawn = count("#graph g") > 3 && count("#sections .band") > 2;
  seen.responsive = performance.now() - began < 10000;
  seen.images = count("img");
  seen.heading = document.querySelector("h1").textContent;
  document.title = JSON.stringify(seen);
})</script>"""


def output(*argv: str | Path) -> str:
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def trace(premain: Path, scratch: Path, *command: str | Path, form: str = "jsonl") -> tuple[str, str]:
    """The trace and the program's output."""
    file = scratch / "trace.out"
    argv = [premain, "trace", "--timeout", "60", "--format", form, "-o", file, *command]
    done = subprocess.run(argv, cwd=scratch, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return file.read_text(), done.stdout.decode(errors="replace")


def events(text: str, *names: str) -> list[Record]:
    records = map(json.loads, text.splitlines())
    return [record for record in records if record["event"] in names and "process" not in record]


def program_delta(text: str) -> int:
    program = events(text, "module_mapped")[0]
    return int(program["base"], 16) - int(program["preferred_base"], 16)


def main_address(text: str) -> int | None:
    """As the program's file has it."""
    phases = [phase for phase in events(text, "phase") if phase["name"] == "main"]
    return int(phases[0]["address"], 16) - program_delta(text) if phases else None


def stripped(premain: Path, scratch: Path) -> Iterator[Check]:
    for target in TOOLCHAINS["TARGETS"]:
        if target.family == "bare":
            continue
        programs = [("lifecycle.c", "main", [], []), *(WINDOWS_MAINS if target.windows else [])]
        for source, function, mingw, msvc in programs:
            built, copy = scratch / "built.exe", scratch / "stripped.exe"
            flags = msvc if target.family == "msvc" else mingw
            link = ["/debug:symtab"] if target.family == "msvc" else []
            link += ["/subsystem:windows"] if "-DSTART_GUI" in flags else []
            sources = [GUEST_TESTS / "common" / source]
            TOOLCHAINS["compile_job"](target, TOOLCHAINS["Job"](sources, built, flags, link, [], True))
            built.with_suffix(".pdb").unlink(missing_ok=True)
            prefix = "_" if target.windows and target.bits == 32 else ""
            table = re.findall(rf"^([0-9a-f]+) [tT] {prefix}([^@\n]+)", output("llvm-nm", built), re.MULTILINE)
            symbols = {name: int(address, 16) for address, name in table}
            output("llvm-strip" if target.windows else "strip", built, "-o", copy)
            text, printed = trace(premain, scratch, copy, "one", "two words")
            yield f"{target.name} {function}", main_address(text), symbols[function]
            if function == "main":
                ran = [ANNOUNCERS[line] for line in re.findall("|".join(ANNOUNCERS), printed)]
                names = {symbols[name] + program_delta(text): name for name in ANNOUNCERS.values() if name in symbols}
                listed = [names.get(int(it["address"], 16)) for it in events(text, "initializer", "finalizer")]
                yield f"{target.name} routines", [name for name in listed if name] or None, ran


def symbols(premain: Path, scratch: Path) -> Iterator[Check]:
    def crash_report(program: str) -> str:
        argv: list[str | Path] = [premain, "run", "--mount", f"{scratch}/system:/usr/lib/debug", program]
        return subprocess.run(argv, cwd=scratch, capture_output=True, text=True, check=False).stderr

    source = GUEST_TESTS / "common/null_in_constructor.c"
    for tools, flags in [("", "-no-pie"), ("", "-no-pie -m32 -Wl,--build-id=none"), ("x86_64-w64-mingw32-", "")]:
        build = f"{tools}gcc -g {flags} -idirafter /usr/include/x86_64-linux-gnu {source} -o built.exe"
        subprocess.run(f"mkdir -p system .debug; {build}", shell=True, cwd=scratch, check=True)
        address = re.findall(r" (0x\w+) in ", crash_report("built.exe"))[0]
        function, line = output(f"{tools}addr2line", "-fse", scratch / "built.exe", address).split()[:2]
        for way, script in DEBUG_FILES.items():
            if (tools and "compress" in script) or (way == "build ID" and flags != "-no-pie"):
                continue
            script = "rm -rf a.* .debug/* system/.build-id\n" + script.replace("objcopy", f"{tools}objcopy")
            subprocess.run(["sh", "-ec", script], cwd=scratch, check=True)
            report = crash_report("a.exe")
            yield f"{tools}gcc {flags}: {way}", [function in report, line in report], [way != "another build"] * 2
    for system, processor, mode in GO_TARGETS:
        go = ["env", f"GOOS={system}", f"GOARCH={processor}", "CGO_ENABLED=0", "go", "build", f"-buildmode={mode}"]
        source, built, copy = GUEST_TESTS / "linux/programs/goroutines.go", scratch / "go.exe", scratch / "bare.exe"
        output(*go, "-o", built, source)
        output("llvm-strip", built, "-o", copy)
        main = int(re.findall(r"^ *(\w+) T main\.main$", output("go", "tool", "nm", built), re.MULTILINE)[0], 16)
        found = [main_address(trace(premain, scratch, program)[0]) for program in (built, copy)]
        yield f"Go for {system} {processor} {mode}, with and without symbols", found, [main, main]
        shown = output(premain, "debug", "--batch", "-x", "until main", "-x", "backtrace", built)
        yield f"Go for {system} {processor} {mode} has lines", "goroutines.go:" in shown, True


def corpus_root() -> Path:
    return Path(output(GUEST_TESTS / "corpus/corpus.py").splitlines()[-1])


def beside_its_pdb(program: Path, folder: Path) -> Path:
    """Installing a conda package writes its folder over shorter paths, which shifts a PDB's blocks. Undo the shift."""
    folder.mkdir(exist_ok=True)
    pdb = program.with_suffix(".pdb")
    data, installed = pdb.read_bytes(), re.compile(rb"/packages/tmp\w+/tree")
    growth = len(data) % PDB_BLOCK // max(1, len(installed.findall(data)))
    (folder / pdb.name).write_bytes(installed.sub(lambda match: match[0][growth:], data))
    return Path(shutil.copy(program, folder))


def corpus(premain: Path, scratch: Path) -> Iterator[Check]:
    root = corpus_root()
    programs = json.loads((GUEST_TESTS / "corpus/corpus.json").read_text())["programs"]
    for name, program in programs.items():
        if name not in ("python", "openssl"):
            text, _ = trace(premain, scratch, os.path.normpath(root / name / program["exe"]), "--version")
            yield f"{name} has a main", main_address(text) is not None, True
    packages = root.parent / "packages"
    with_pdb = [
        ("python/python.exe", "python", "wmain"),
        ("python/pythonw.exe", "python", "wWinMain"),
        ("openssl/Library/bin/openssl.exe", "openssl", "main"),
    ]
    for file, home, function in with_pdb:
        alone = shutil.copy(packages / file, scratch)
        with_symbols = beside_its_pdb(packages / file, scratch / "symbols")
        address = main_address(trace(premain, scratch, "--dll-path", root / home / "bin", alone, "--version")[0]) or 1
        names = [
            output("llvm-symbolizer", "--no-inlines", f"--obj={with_symbols}", hex(at)).split("\n")[0]
            for at in (address - 1, address)
        ]
        yield f"{file} starts {function}", [name == function for name in names], [False, True]


def linker(premain: Path, scratch: Path) -> Iterator[Check]:
    for command, bind_now in NATIVE_COMMANDS:
        environment = {"LD_DEBUG": "libs,bindings", "LD_BIND_NOW": bind_now, "PATH": os.defpath}
        log = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
        text, _ = trace(premain, scratch, "--env", f"LD_BIND_NOW={bind_now}", *command)
        initialized = [Path(path).name for path in re.findall(r"calling init: (\S+)", log)]
        modules = [module["module"] for module in events(text, "module_mapped")]
        yield f"{command[0]} libraries", set(modules[1:]), set(initialized)
        order = list(dict.fromkeys(it["module"] for it in events(text, "initializer") if it["module"] != modules[0]))
        yield f"{command[0]} order", order, [name for name in initialized if name in order]

        # The linker also logs what it looks up for itself, which fills no slot.
        bindings = re.findall(r"binding file (\S+) \[0\] to (\S+) \[0\]: \w+ symbol `([^']+)'", log)
        files = {file for file, _, _ in bindings if os.path.exists(file)}
        relocated = {
            file: set(re.findall(r" R_\w+ +\w+ +([^@ \n]+)", output("readelf", "-rW", file))) for file in files
        }
        native = {(Path(a).name, Path(b).name, symbol) for a, b, symbol in bindings if symbol in relocated.get(a, ())}
        ours = {(it["module"], it["provider"], it["symbol"]) for it in events(text, "import_bound")}
        # It looks the allocator up in the program's name, whether or not the program ever calls it.
        native -= {
            it for it in native - ours if it[0] == modules[0] and it[2] in ("malloc", "calloc", "realloc", "free")
        }
        yield f"{command[0]} {len(native)} bindings", (ours - native, native - ours), (set(), set())


def page(premain: Path, scratch: Path) -> Iterator[Check]:
    home = corpus_root() / "python/bin"
    name = "<img src=x onerror=document.write()><!--&amp;.exe"
    program = shutil.copy(home / "python.exe", scratch / name)
    options = ["--dll-path", str(home), "--env", f"PYTHONHOME=Z:{home}"]
    text, _ = trace(premain, scratch, *options, program, "-c", "import ctypes, sqlite3", form="html")
    (scratch / "page.html").write_text(text + READER)
    # No name resolves, so the page works offline and the browser reaches nothing.
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
    document = output(*browser, f"--user-data-dir={scratch}/profile", "--dump-dom", (scratch / "page.html").as_uri())
    title = html.unescape(re.findall("<title>(.*?)</title>", document)[0])
    expected = {"regionsAtStart": 2, "regionsGrow": True, "step": "main", "found": True, "drawn": True}
    expected |= {"responsive": True, "images": 0, "heading": name}
    yield "the page", json.loads(title) if title.startswith("{") else title, expected


def usage(*argv: str | Path) -> resource.struct_rusage:
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, argv)
    return used


def memory(premain: Path, scratch: Path) -> Iterator[Check]:
    file = scratch / "calls.jsonl"
    command: list[str | Path] = [premain, "trace", "--calls", "--format", "jsonl", "-o", file]
    command += ["/bin/dd", "if=/dev/zero", "of=/dev/null", "bs=1"]
    few, many = (usage(*command, f"count={count}").ru_maxrss * 1024 for count in (100, 100_000))
    yield f"{many - few} bytes more for {file.stat().st_size} written", many - few < file.stat().st_size / 10, True


def overhead(premain: Path, _scratch: Path) -> Iterator[Check]:
    def seconds(command: str) -> float:
        runs = [
            usage(premain, command, "/usr/bin/awk", "BEGIN { for (i = 0; i < 12e6; i++) s += i % 7 }") for _ in range(3)
        ]
        return min(run.ru_utime + run.ru_stime for run in runs)

    plain, traced = seconds("run"), seconds("trace")
    yield f"{traced:.2f} s traced, {plain:.2f} s plain", traced < 1.2 * plain, True


PARTS: dict[str, Callable[[Path, Path], Iterator[Check]]] = {
    part.__name__: part for part in (stripped, symbols, corpus, linker, page, memory, overhead)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="which to run (default: all)")
    parser.add_argument("--premain", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="leave out the timing, which needs a quiet machine")
    args = parser.parse_args()
    failures = 0
    for part in args.parts or [part for part in PARTS if not (args.quick and part == "overhead")]:
        with tempfile.TemporaryDirectory() as scratch:
            for name, found, expected in PARTS[part](args.premain.resolve(), Path(scratch)):
                failures += found != expected
                print(f"ok    {name}" if found == expected else f"FAIL  {name}: {found}, not {expected}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
