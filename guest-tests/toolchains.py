"""The compilers behind each target of build.py. All are Debian packages."""

import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

SUPPORT = Path(__file__).resolve().parent / "support"
SMALL = ["-Os", "-ffunction-sections", "-fdata-sections", "-fno-ident", "-Wall"]
WINDOWS_10 = "-D_WIN32_WINNT=0x0A00"


class BuildError(Exception):
    """A guest that does not compile, or does not behave as its directives say."""


@dataclass(frozen=True)
class Target:
    family: str
    bits: int

    @property
    def name(self) -> str:
        return f"{self.family}{self.bits}"

    @property
    def windows(self) -> bool:
        return self.family in ("mingw", "ucrt", "msvc")

    @property
    def arch(self) -> str:
        return "i686" if self.bits == 32 else "x86_64"

    @property
    def mingw(self) -> str:
        return f"{self.arch}-w64-mingw32"


FAMILIES = ["mingw", "ucrt", "msvc", "musl", "muslpie", "glibc", "glibcpie", "dynamic", "bare"]
TARGETS = [Target(family, bits) for family in FAMILIES for bits in (32, 64)]


def select(words: list[str]) -> list[Target]:
    """The targets that any word names: `mingw32`, `mingw`, `32`, `windows` or `linux`."""

    def names(target: Target) -> set[str]:
        return {target.name, target.family, str(target.bits), "windows" if target.windows else "linux"}

    if unknown := set(words).difference(*map(names, TARGETS)):
        raise BuildError(f"unknown targets {sorted(unknown)}")
    return [target for target in TARGETS if names(target).intersection(words)]


@dataclass
class Job:
    """One executable or library to produce."""

    sources: list[Path]
    output: Path
    flags: list[str]
    link: list[str]
    libraries: list[Path]
    symbols: bool

    @property
    def shared(self) -> bool:
        return self.output.suffix == ".dll" or ".so" in self.output.suffixes

    @property
    def cxx(self) -> bool:
        return any(source.suffix == ".cpp" for source in self.sources)


def call(folder: Path, *argv: str | Path) -> str:
    environment = os.environ | {"SOURCE_DATE_EPOCH": "0"}
    done = subprocess.run(argv, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BuildError(f"{shlex.join(map(str, argv))}\n{done.stdout}{done.stderr}")
    print(done.stderr, end="")
    return done.stdout.strip()


def compile_job(target: Target, job: Job) -> list[Path]:
    """Build a job and return the files that it made."""
    with tempfile.TemporaryDirectory() as scratch:
        compiler = with_msvc_abi if target.family == "msvc" else with_mingw if target.windows else with_gcc
        compiler(target, job, Path(scratch))
    return [file for file in (job.output, job.output.with_suffix(".pdb")) if file.exists()]


def windows_inputs(target: Target, job: Job, scratch: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """Sort a job's sources into code, ready linker inputs, and definitions of its own exports."""
    code, inputs, exports = [], [], []
    for source in job.sources:
        if source.suffix == ".rc":
            inputs.append(scratch / f"{source.stem}.res.o")
            call(source.parent, f"{target.mingw}-windres", source, inputs[-1])
        elif source.name.endswith(".imports.def"):
            inputs.append(import_library(target, source, scratch))
        elif source.suffix == ".def":
            exports.append(source)
        else:
            code.append(source)
    return code, inputs, exports


def import_library(target: Target, definition: Path, scratch: Path) -> Path:
    library = scratch / f"{definition.stem}.a"
    if target.family == "msvc":
        machine = "i386" if target.bits == 32 else "i386:x86-64"
        call(scratch, "llvm-dlltool", "-m", machine, "-k", "-d", definition, "-l", library)
    else:
        call(scratch, f"{target.mingw}-dlltool", "-k", "-d", definition, "-l", library.name)
    return library


def with_mingw(target: Target, job: Job, scratch: Path) -> None:
    driver = f"{target.mingw}-{'g++' if job.cxx else 'gcc'}"
    code, inputs, exports = windows_inputs(target, job, scratch)
    # Without MinGW's own printf the programs are smaller, and exercise the system's.
    flags: list[str] = [*SMALL, f"-I{SUPPORT}", WINDOWS_10, "-static", "-D__USE_MINGW_ANSI_STDIO=0"]
    # GNU ld keeps every function that has unwind data, so separate sections only add padding.
    flags += ["-fno-function-sections", "-fno-data-sections", "-Wl,--gc-sections,--no-insert-timestamp"]
    # GCC 12 takes the headers' way of reading the TEB for a null dereference.
    flags += ["-Wno-array-bounds"]
    if target.family == "ucrt":
        specs = scratch / "ucrt.specs"
        specs.write_text(call(scratch, driver, "-dumpspecs").replace("-lmsvcrt", "-lucrt") + "\n\n")
        flags += [f"-specs={specs}", "-D_UCRT", "-D__MSVCRT_VERSION__=0xE00"]
    if job.shared:
        flags += ["-shared", "-Wl,--disable-auto-image-base"]
    flags += ["-Wl,--strip-debug" if job.symbols else "-s"]
    call(scratch, driver, *flags, *job.flags, *code, *exports, *inputs, *job.libraries, *job.link, "-o", job.output)


def with_msvc_abi(target: Target, job: Job, scratch: Path) -> None:
    """Clang and lld-link, with MinGW's headers and import libraries and our own start-up file."""
    code, inputs, exports = windows_inputs(target, job, scratch)
    root = Path("/usr") / target.mingw
    flags = [f"--target={target.arch}-pc-windows-msvc", *SMALL, WINDOWS_10, "-fgnuc-version=12", "-U_MSC_VER"]
    flags += ["-D__MINGW32__", "-D__MSVCRT__", "-D_UCRT", "-D__USE_MINGW_ANSI_STDIO=0", "-D__CRT__NO_INLINE"]
    flags += ["-D_X86_" if target.bits == 32 else "-D__MINGW64__", "-D__declspec=__declspec"]
    flags += ["-Iguest-tests/support", "-idirafter", str(root / "include"), "-fno-ms-compatibility", "-fms-extensions"]
    flags += ["-DSTART_DLL"] if job.shared else []
    flags += ["-g", "-gcodeview", "-fdebug-compilation-dir=/"] if job.symbols else []
    code += [SUPPORT / "msvc_start.c"] + ([SUPPORT / "msvc_new.cpp"] if job.cxx else [])
    # Relative paths keep the build machine's folders out of the PDB.
    (scratch / "guest-tests").symlink_to(SUPPORT.parent)
    objects = []
    for index, source in enumerate(code):
        objects.append(f"{index}.obj")
        language = ["-std=c++17", "-fexceptions", "-fno-threadsafe-statics"] if source.suffix == ".cpp" else []
        relative = source.relative_to(SUPPORT.parent.parent)
        call(scratch, "clang", *flags, *language, *job.flags, "-c", relative, "-o", objects[-1])
    inputs += [library.with_suffix(".lib") for library in job.libraries]
    inputs.append(import_library(target, SUPPORT / f"vcruntime140-{target.bits}.def", scratch))
    inputs.append(import_library(target, SUPPORT / "stack_probe.def", scratch))
    names = [word[2:] for word in job.link if word.startswith("-l")] + ["ucrt", "kernel32", "ntdll"]
    inputs += [root / "lib" / f"lib{name}.a" for name in names]
    # lld 14 crashes when it discards unreferenced sections of GNU import libraries.
    link = ["/nodefaultlib", "/brepro", "/opt:noref", "/safeseh:no", f"/out:{job.output}"]
    link += ["/dll"] if job.shared else ["/subsystem:console"]
    link += ["/debug", "/pdbaltpath:%_PDB%", "/pdbsourcepath:/", "/ignore:longsections"] if job.symbols else []
    link += [f"/def:{path}" for path in exports] + [word for word in job.link if not word.startswith("-l")]
    call(scratch, "lld-link", *link, *objects, *inputs)


def with_gcc(target: Target, job: Job, scratch: Path) -> None:
    driver = ["g++" if job.cxx else "gcc", f"-m{target.bits}"]
    flags = [*SMALL, f"-I{SUPPORT}", "-Wl,--gc-sections,--build-id=none,-z,noseparate-code"]
    flags += ["-Wl,--strip-debug" if job.symbols else "-s"]
    # The kernel's <asm/...> headers serve both widths.
    flags += ["-idirafter", "/usr/include/x86_64-linux-gnu"]
    pie = target.family.endswith("pie")
    before: list[str] = []
    after: list[str] = []
    if job.shared:
        flags += ["-shared", "-fPIC", f"-Wl,-soname,{job.output.name}"]
    elif target.family != "dynamic":
        flags += ["-static-pie", "-fPIE"] if pie else ["-static", "-fno-pie", "-no-pie"]
    if job.libraries:
        flags += ["-Wl,-rpath,$ORIGIN"]
    if target.family == "bare":
        flags += ["-nostdlib", "-ffreestanding", "-fno-stack-protector"]
    if target.family.startswith("musl"):
        # The musl-gcc wrapper knows one width and no static PIE, so name the pieces ourselves.
        triple = "i386-linux-musl" if target.bits == 32 else "x86_64-linux-musl"
        lib = f"/usr/lib/{triple}"
        builtin = call(scratch, *driver, "-print-file-name=include")
        flags += ["-nostdinc", "-nostdlib", "-isystem", f"/usr/include/{triple}", "-isystem", builtin]
        flags += ["-idirafter", "/usr/include"]
        before = [f"{lib}/{'rcrt1' if pie else 'crt1'}.o", f"{lib}/crti.o"]
        after = [f"-L{lib}", "-Wl,--start-group", "-lc", "-lgcc", "-Wl,--end-group", f"{lib}/crtn.o"]
    call(
        scratch, *driver, *flags, *job.flags, *before, *job.sources, *job.libraries, *job.link, *after, "-o", job.output
    )
