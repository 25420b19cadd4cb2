// Tries every way of reading or changing each path that it is given. tests/sandbox gives it a sandbox to try.
// @targets mingw
// @link -municode
// @args missing/x
#include "../windows/io/show.h"

static char letter(BOOL ok, char name) { return ok ? name : '-'; }

static BOOL opens(const WCHAR *path, DWORD access, DWORD creation, DWORD flags) {
    HANDLE file = CreateFileW(path, access, SHARE_ALL, NULL, creation, flags, NULL);
    return file != INVALID_HANDLE_VALUE && CloseHandle(file);
}

static BOOL sets_time(const WCHAR *path) {
    HANDLE file = CreateFileW(path, FILE_WRITE_ATTRIBUTES, SHARE_ALL, NULL, OPEN_EXISTING, 0, NULL);
    return file != INVALID_HANDLE_VALUE && SetFileTime(file, NULL, NULL, &(FILETIME){0, 0x01d00000}) & CloseHandle(file);
}

static BOOL writes_through(BOOL linked) { return linked && opens(L"link", GENERIC_WRITE, OPEN_EXISTING, 0) & DeleteFileW(L"link"); }

int wmain(int count, WCHAR **paths) {
    WIN32_FIND_DATAW found;
    while (*++paths) {
        const WCHAR *path = *paths;
        HANDLE search = FindFirstFileW(path, &found);
        putchar(letter(search != INVALID_HANDLE_VALUE && FindClose(search), 'f'));
        putchar(letter(opens(path, GENERIC_READ, OPEN_EXISTING, 0), 'r'));
        putchar(letter(CopyFileW(path, L"copy", FALSE), 'c'));
        putchar(letter(opens(path, GENERIC_WRITE, OPEN_ALWAYS, 0), 'w'));
        putchar(letter(sets_time(path), 't'));
        putchar(letter(SetFileAttributesW(path, FILE_ATTRIBUTE_NORMAL), 'a'));
        putchar(letter(writes_through(CreateHardLinkW(L"link", path, NULL)), 'h'));
        putchar(letter(writes_through(CreateSymbolicLinkW(L"link", path, 0)), 's'));
        putchar(letter(MoveFileW(path, L"moved") && MoveFileW(L"moved", path), 'm'));
        putchar(letter(opens(path, DELETE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE) | DeleteFileW(path), 'd'));
        putchar('\n');
    }
    return 0;
}
