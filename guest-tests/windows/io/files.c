// Creating, sharing, reading, writing, locking and describing files.
// @targets mingw
#include "show.h"

static void dispositions(void) {
    for (DWORD creation = CREATE_NEW; creation <= TRUNCATE_EXISTING; creation++) {
        for (int present = 0; present < 2; present++) {
            present ? make("a", "abc") : DeleteFileA("a");
            SetLastError(99);
            HANDLE file = open_as("a", READ_WRITE, 0, creation, 0);
            DWORD error = GetLastError();
            printf("creation %lu, present %d: error %lu, size %ld\n", creation, present, error, GetFileSize(file, NULL));
            CloseHandle(file);
        }
    }
    PROBE(open_as("a", GENERIC_READ, 0, 6, 0));
    PROBE(open_as("missing\\a", GENERIC_READ, 0, OPEN_ALWAYS, 0));
    PROBE(open_as("a\\b", GENERIC_READ, 0, OPEN_EXISTING, 0));
    PROBE(open_as("a?", GENERIC_WRITE, 0, CREATE_NEW, 0));
    PROBE(open_as("", GENERIC_READ, 0, OPEN_EXISTING, 0));
    PROBE(open_as(".", GENERIC_READ, SHARE_ALL, OPEN_EXISTING, 0));
    PROBE(open_existing("."));
    PROBE(CreateFile2(L"A", GENERIC_READ, 0, OPEN_EXISTING, NULL));
}

static void sharing(void) {
    static const DWORD access[] = {0, GENERIC_READ, GENERIC_WRITE, DELETE};
    for (int first = 0; first < 4; first++) {
        for (DWORD share = 0; share < 8; share++) {
            HANDLE held = open_as("a", access[first], share, OPEN_EXISTING, 0);
            for (int second = 0; second < 4; second++) {
                HANDLE file = open_as("a", access[second], SHARE_ALL, OPEN_EXISTING, 0);
                putchar(file == INVALID_HANDLE_VALUE ? '-' : '+');
                CloseHandle(file);
            }
            putchar(share == 7 ? '\n' : ' ');
            CloseHandle(held);
        }
    }
    HANDLE held = open_as("a", GENERIC_READ, FILE_SHARE_READ, OPEN_EXISTING, 0);
    TRY(DeleteFileA("a"));
    TRY(MoveFileA("a", "b"));
    PROBE(ReOpenFile(held, GENERIC_READ, FILE_SHARE_READ, 0));
    PROBE(ReOpenFile(held, GENERIC_WRITE, SHARE_ALL, 0));
    CloseHandle(held);

    HANDLE doomed = open_as("doomed", READ_WRITE, SHARE_ALL, CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE);
    PROBE(open_as("doomed", GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, OPEN_EXISTING, 0));
    HANDLE other = OPEN(open_existing("doomed"));
    CloseHandle(doomed);
    CloseHandle(other);
    TRY(exists("doomed"));
}

static void positions(void) {
    HANDLE file = open_as("a", READ_WRITE, SHARE_ALL, CREATE_ALWAYS, 0);
    DWORD count;
    LONG high = 1;
    LARGE_INTEGER large = {.QuadPart = -4};
    TRY(put(file, "0123456789"));
    TEXT_(get(file, 4));
    NUMBER(SetFilePointer(file, 2, NULL, FILE_BEGIN));
    TEXT_(get(file, 3));
    TRY(SetFilePointer(file, -6, NULL, FILE_CURRENT) != INVALID_SET_FILE_POINTER);
    TRY(SetFilePointerEx(file, large, &large, FILE_END));
    NUMBER(large.QuadPart);
    TRY(SetEndOfFile(file));
    TRY(GetFileSizeEx(file, &large));
    NUMBER(large.QuadPart);
    NUMBER(SetFilePointer(file, 5, &high, FILE_BEGIN));
    NUMBER(high);

    OVERLAPPED at = {.Offset = 1};
    char bytes[8];
    TRY(WriteFile(file, "xy", 2, &count, &at));
    NUMBER(SetFilePointer(file, 0, NULL, FILE_CURRENT));
    at.Offset = 50;
    TRY(ReadFile(file, bytes, 1, &count, &at));
    at.Offset = at.OffsetHigh = -1;
    TRY(WriteFile(file, "!", 1, &count, &at));
    TRY(FlushFileBuffers(file));
    SetFilePointer(file, 0, NULL, FILE_BEGIN);
    TRY(ReadFile(file, (void *)8, 4, &count, NULL));

    HANDLE appender = open_as("a", FILE_APPEND_DATA, SHARE_ALL, OPEN_EXISTING, 0);
    TRY(put(appender, "end"));
    TEXT_(get(appender, 1));
    TEXT_(contents("a"));
    NUMBER(GetFileType(file));
    CloseHandle(appender);
    CloseHandle(file);
    TRY(put(file, "closed"));

    HANDLE null = OPEN(open_as("NUL", READ_WRITE, 0, OPEN_EXISTING, 0));
    NUMBER(GetFileType(null));
    TRY(put(null, "gone"));
    TEXT_(get(null, 4));
}

static void locks(void) {
    HANDLE one = open_as("a", READ_WRITE, SHARE_ALL, OPEN_EXISTING, 0), two = open_existing("a");
    OVERLAPPED at = {.Offset = 4};
    TRY(LockFile(one, 0, 0, 5, 0));
    TRY(LockFile(two, 4, 0, 5, 0));
    TRY(LockFile(two, 5, 0, 5, 0));
    TRY(LockFileEx(two, LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &at));
    TRY(UnlockFile(one, 0, 0, 5, 0));
    TRY(LockFileEx(two, 0, 0, 1, 0, &at));
    TRY(LockFileEx(one, LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &at));
    TRY(UnlockFileEx(one, 0, 1, 0, &at));
    CloseHandle(two);
    TRY(LockFile(one, 0, 0, 100, 0));
    CloseHandle(one);
}

static void information(void) {
    make("a", "12345");
    HANDLE file = open_as("a", READ_WRITE | DELETE, SHARE_ALL, OPEN_EXISTING, 0);
    FILETIME time = {0x12345678, 0x01d00000}, written;
    BY_HANDLE_FILE_INFORMATION by_handle;
    WIN32_FILE_ATTRIBUTE_DATA data;
    FILE_STANDARD_INFO standard;
    FILE_BASIC_INFO basic;
    FILE_ATTRIBUTE_TAG_INFO tag;
    FILE_ID_INFO id;
    TRY(SetFileTime(file, NULL, &time, &time));
    TRY(GetFileTime(file, NULL, NULL, &written));
    HEX(written.dwLowDateTime);
    TRY(GetFileInformationByHandle(file, &by_handle));
    printf("%#lx %lu %lu\n", by_handle.dwFileAttributes, by_handle.nFileSizeLow, by_handle.nNumberOfLinks);
    TRY(GetFileAttributesExA("a", GetFileExInfoStandard, &data));
    TRY(GetFileAttributesExW(L"a", GetFileExInfoStandard, &data));
    printf("%lu %#lx\n", data.nFileSizeLow, data.ftLastWriteTime.dwHighDateTime);
    NUMBER(GetCompressedFileSizeA("a", NULL) + GetCompressedFileSizeW(L"a", NULL));
    TRY(GetFileInformationByHandleEx(file, FileBasicInfo, &basic, sizeof basic));
    HEX(basic.LastWriteTime.LowPart);
    TRY(GetFileInformationByHandleEx(file, FileBasicInfo, &basic, 8));
    TRY(GetFileInformationByHandleEx(file, FileAttributeTagInfo, &tag, sizeof tag));
    HEX(tag.FileAttributes);
    TRY(GetFileInformationByHandleEx(file, FileIdInfo, &id, sizeof id));
    NUMBER(memcmp(&id.FileId, &by_handle.nFileIndexLow, 4));

    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = 3};
    TRY(SetFileInformationByHandle(file, FileEndOfFileInfo, &end, sizeof end));
    TRY(GetFileInformationByHandleEx(file, FileStandardInfo, &standard, sizeof standard));
    printf("%lu %lu %d\n", standard.EndOfFile.LowPart, standard.NumberOfLinks, standard.Directory);

    union { FILE_RENAME_INFO rename; FILE_NAME_INFO name; char bytes[1000]; } room = {0};
    room.rename.FileNameLength = 2 * GetFullPathNameW(L"renamed", 400, room.rename.FileName, NULL);
    TRY(SetFileInformationByHandle(file, FileRenameInfo, &room, sizeof room));
    TEXT_(contents("renamed"));
    TRY(GetFileInformationByHandleEx(file, FileNameInfo, &room, sizeof room));
    show_wide("name", room.name.FileName + room.name.FileNameLength / 2 - 8, 8);
    TRY(GetFileInformationByHandleEx(file, FileNameInfo, &room, 10));
    FILE_DISPOSITION_INFO disposition = {TRUE};
    TRY(SetFileInformationByHandle(file, FileDispositionInfo, &disposition, sizeof disposition));
    CloseHandle(file);
    TRY(exists("renamed"));
}

int main(void) {
    dispositions();
    sharing();
    positions();
    locks();
    information();
}
