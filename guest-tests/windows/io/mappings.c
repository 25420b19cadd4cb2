// Views of files and of shared memory.
// @targets mingw
#include "show.h"

int main(void) {
    make("empty", ""), make("data", "0123456789");
    HANDLE reader = open_existing("data"), file = open_as("data", READ_WRITE, SHARE_ALL, OPEN_EXISTING, 0);
    PROBE(CreateFileMappingA(open_existing("empty"), NULL, PAGE_READONLY, 0, 0, NULL));
    PROBE(CreateFileMappingA(reader, NULL, PAGE_READWRITE, 0, 0, NULL));
    PROBE(CreateFileMappingA(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, 0, NULL));

    HANDLE fixed = OPEN(CreateFileMappingW(reader, NULL, PAGE_READONLY, 0, 0, NULL));
    TRY(MapViewOfFile(fixed, FILE_MAP_WRITE, 0, 0, 0));
    TRY(MapViewOfFile(fixed, FILE_MAP_READ, 0, 0, 5000));
    char *seen = MapViewOfFile(fixed, FILE_MAP_READ, 0, 0, 0), *copy = MapViewOfFile(fixed, FILE_MAP_COPY, 0, 0, 0);
    copy[0] = 'c';
    put(file, "ab");
    TEXT_(seen);
    NUMBER(copy[0]);

    HANDLE grown = OPEN(CreateFileMappingA(file, NULL, PAGE_READWRITE, 0, 0x11000, NULL));
    HEX(GetFileSize(file, NULL));
    TRY(MapViewOfFile(grown, FILE_MAP_WRITE, 0, 0x1000, 0));
    char *whole = MapViewOfFile(grown, FILE_MAP_ALL_ACCESS, 0, 0, 0), *tail = MapViewOfFile(grown, FILE_MAP_READ, 0, 0x10000, 0);
    CloseHandle(grown);
    strcpy(whole, "new"), strcpy(whole + 0x10000, "far");
    TEXT_(tail);
    TRY(FlushViewOfFile(whole + 1, 2));
    TEXT_(contents("data"));
    TRY(SetEndOfFile(file));

    MEMORY_BASIC_INFORMATION region;
    VirtualQuery(whole, &region, sizeof region);
    printf("%#lx %#lx %#lx\n", region.Type, region.Protect, (DWORD)region.RegionSize);
    TRY(UnmapViewOfFile(whole + 0x1000));
    TRY(UnmapViewOfFile(whole));
    TRY(UnmapViewOfFile(tail) && UnmapViewOfFile(seen) && UnmapViewOfFile(copy) && CloseHandle(fixed));
    TRY(SetEndOfFile(file));

    PROBE(OpenFileMappingA(FILE_MAP_READ, FALSE, "premain-shared"));
    HANDLE shared = CreateFileMappingA(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, 100, "premain-shared");
    CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, 100, L"premain-shared");
    NUMBER(GetLastError());
    HANDLE limited = OPEN(OpenFileMappingW(FILE_MAP_READ, FALSE, L"premain-shared"));
    TRY(MapViewOfFile(limited, FILE_MAP_WRITE, 0, 0, 0));
    TRY(MapViewOfFileEx(shared, FILE_MAP_WRITE, 0, 0, 0, whole) == whole);
    TRY(MapViewOfFileEx(shared, FILE_MAP_WRITE, 0, 0, 0, whole));
    strcpy(whole, "by name");
    TEXT_((char *)MapViewOfFile(limited, FILE_MAP_READ, 0, 0, 0));

    HANDLE reserved = CreateFileMappingA(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE | SEC_RESERVE, 0, 1 << 20, NULL);
    char *later = MapViewOfFile(reserved, FILE_MAP_WRITE, 0, 0, 0);
    TRY(VirtualAlloc(later, 4096, MEM_COMMIT, PAGE_READWRITE));
    NUMBER(++later[5]);
}
