#!/usr/bin/env python3
"""Writes src/windows/library/known_exports.txt: the names that Windows' own DLLs export.

Usage: tools/known_exports.py WINDOWS_SYS_SOURCE_FOLDER

The names come from the windows-sys crate (`cargo info windows-sys` unpacks it) and MinGW-w64's import libraries.
Neither has ordinals or the list of API sets, so those, and names that both lack, are read from the export tables of
Debian's Wine packages.

The file opens with the size of a sorted index. There, `NAME START END` gives the byte range of a DLL's exports in the
part after the index, and `NAME HOST` the DLL behind an API set.
An export is a name, then any of `@ORDINAL`, `32` or `64`
(exported at that width only) and `data`.
"""

import re
import struct
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

OUTPUT = Path(__file__).resolve().parent.parent / "src/windows/library/known_exports.txt"
MINGW = {32: Path("/usr/i686-w64-mingw32/lib"), 64: Path("/usr/x86_64-w64-mingw32/lib")}
WINE = {
    32: Path("/usr/lib/i386-linux-gnu/wine/i386-windows"),
    64: Path("/usr/lib/x86_64-linux-gnu/wine/x86_64-windows"),
}

C_RUNTIMES = {"msvcrt.dll", "ucrtbase.dll", "vcruntime140.dll", "vcruntime140_1.dll"}
# Microsoft's import libraries refer to these by ordinal.
STABLE_ORDINALS = {
    f"{name}.dll"
    for name in [
        "cabinet",
        "comctl32",
        "mapi32",
        "msi",
        "odbc32",
        "oleaut32",
        "shell32",
        "shlwapi",
        "wldap32",
        "ws2_32",
        "wsock32",
    ]
}
# Programs bring these with them, or they are not for user mode.
NOT_PART_OF_WINDOWS = re.compile(
    r"msvc[pmri]|d3dx|d3dcompiler_(?!47)|d3dcsx|dxcompiler|x3daudio|xapofx|xinput1_[123]|vulkan|opencl|crtdll|hal\."
    r"|.*\.(sys|exe)$|api-|ext-"
)
EXECUTABLE_SECTION = 0x2000_0000


@dataclass
class Export:
    widths: set[int] = field(default_factory=set)
    ordinal: int | None = None
    data: bool = False


def cstring(data: bytes, offset: int) -> str:
    return data[offset : data.index(b"\0", offset)].decode("latin-1")


def section_headers(data: bytes, file_header: int) -> list[tuple[bytes, int, int, int, int]]:
    """Each section's name, RVA, size, file offset and flags."""
    count, optional_size = struct.unpack_from("<2xH12xH", data, file_header)
    table = file_header + 20 + optional_size
    return [struct.unpack_from("<8s4xIII12xI", data, table + 40 * index) for index in range(count)]


def import_library(path: Path) -> Iterator[tuple[str, str]]:
    """The DLL and name of each import in a GNU import library, whose members are named alike for one DLL."""
    archive, position, long_names = path.read_bytes(), 8, b""
    dlls: dict[bytes, str] = {}
    names: list[tuple[bytes, str]] = []
    while position + 60 <= len(archive):
        member, size = archive[position : position + 16].rstrip(), int(archive[position + 48 : position + 58])
        data = archive[position + 60 : position + 60 + size]
        position += 60 + size + size % 2
        if member == b"//":
            long_names = data
        elif member[:1] == b"/" and member[1:].isdigit():
            member = long_names[int(member[1:]) : long_names.index(b"\n", int(member[1:]))]
        if match := re.fullmatch(rb"(.*)(t|s\d{5})\.o/", member):
            for section, _, length, offset, _ in section_headers(data, 0):
                if length and (section, match[2]) == (b".idata$7", b"t"):
                    dlls[match[1]] = cstring(data, offset).lower()
                elif length and section == b".idata$6":
                    names.append((match[1], cstring(data, offset + 2)))
    return ((dlls[group], name) for group, name in names if group in dlls)


def dll_exports(path: Path) -> Iterator[tuple[str, int, bool]]:
    """The name and ordinal of each export of a DLL, and whether it is data."""
    data = path.read_bytes()
    header = struct.unpack_from("<I", data, 0x3C)[0] + 4
    sections = section_headers(data, header)
    is_64 = struct.unpack_from("<H", data, header + 20)[0] == 0x20B
    start, size = struct.unpack_from("<II", data, header + 20 + (112 if is_64 else 96))

    def locate(rva: int) -> tuple[int, int]:
        _, base, _, offset, flags = [section for section in sections if section[1] <= rva][-1]
        return offset + rva - base, flags

    def number(form: str, rva: int) -> int:
        return int(struct.unpack_from(form, data, locate(rva)[0])[0])

    if not start:
        return
    first, count, addresses, names, indices = struct.unpack_from("<16xI4xIIII", data, locate(start)[0])
    for position in range(count):
        name = cstring(data, locate(number("<I", names + 4 * position))[0])
        index = number("<H", indices + 2 * position)
        rva = number("<I", addresses + 4 * index)
        if "wine" not in name.lower():
            yield name, first + index, not (start <= rva < start + size or locate(rva)[1] & EXECUTABLE_SECTION)


def unversioned(api_set: str) -> str:
    return re.sub(r"-l\d+-\d+-\d+(\.dll)?$", "", api_set.lower())


def api_sets() -> dict[str, str]:
    data = (WINE[64] / "apisetschema.dll").read_bytes()
    sections = section_headers(data, struct.unpack_from("<I", data, 0x3C)[0] + 4)
    schema = data[next(offset for name, _, _, offset, _ in sections if name.startswith(b".apiset")) :]
    count, entries = struct.unpack_from("<12xII", schema)
    hosts = {}
    for index in range(count):
        name, length, value = struct.unpack_from("<4xII4xI", schema, entries + 24 * index)
        host, host_length = struct.unpack_from("<12xII", schema, value)
        if host_length:
            text = schema[name : name + length].decode("utf-16-le")
            hosts[unversioned(text)] = schema[host : host + host_length].decode("utf-16-le").lower()
    return hosts


def documented(windows_sys: Path) -> Iterator[tuple[str, str]]:
    declaration = re.compile(r'link!\("([^"]+)" "\w+" (?:"([^"]+)" )?fn (\w+)')
    for source in windows_sys.rglob("*.rs"):
        for dll, link_name, name in declaration.findall(source.read_text()):
            if not link_name.startswith("#"):
                yield dll.lower(), link_name or name


def collect(windows_sys: Path, hosts: dict[str, str]) -> dict[str, dict[str, Export]]:
    dlls: dict[str, dict[str, Export]] = defaultdict(lambda: defaultdict(Export))
    wanted = set(C_RUNTIMES)
    for width, folder in MINGW.items():
        for library in sorted(folder.glob("lib*.a")):
            for dll, name in import_library(library):
                dlls[hosts.get(unversioned(dll), dll)][name].widths.add(width)
                if (WINE[64] / dll).exists():
                    wanted.add(dll)
    for dll, name in documented(windows_sys):
        host = hosts.get(unversioned(dll), dll)
        wanted.add(host)
        dlls[host][name].widths = dlls[host][name].widths or {32, 64}
    wanted = {dll for dll in wanted | set(hosts.values()) if dll in C_RUNTIMES or not NOT_PART_OF_WINDOWS.match(dll)}
    for dll in wanted:
        for width in (64, 32):
            path = WINE[width] / dll
            for name, ordinal, data in dll_exports(path) if path.exists() else ():
                # What only 32-bit Wine has is mostly Windows 95's.
                if width == 64 or name in dlls[dll] or dll in C_RUNTIMES:
                    export = dlls[dll][name]
                    export.widths.add(width)
                    export.data = data
                    export.ordinal = ordinal if dll in STABLE_ORDINALS else None
    return {dll: dlls[dll] for dll in wanted if dlls[dll]}


def line(name: str, export: Export) -> str:
    words = [name]
    words += [f"@{export.ordinal}"] if export.ordinal else []
    words += [str(*export.widths)] if len(export.widths) == 1 else []
    words += ["data"] if export.data else []
    return " ".join(words) + "\n"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    hosts = api_sets()
    dlls = collect(Path(sys.argv[1]), hosts)
    index, body = [f"{name} {host}\n" for name, host in hosts.items() if host in dlls], ""
    for dll, exports in sorted(dlls.items()):
        start = len(body)
        body += "".join(line(name, exports[name]) for name in sorted(exports) if re.fullmatch("[!-~]+", name))
        index.append(f"{dll} {start} {len(body)}\n")
    head = "".join(sorted(index))
    OUTPUT.write_text(f"{len(head)}\n{head}{body}", encoding="ascii")


if __name__ == "__main__":
    main()
