// Making, listing, copying, moving and removing files and folders by name.
// @targets mingw
#include "show.h"

static void list(const char *pattern) {
    WIN32_FIND_DATAA found;
    HANDLE search = FindFirstFileA(pattern, &found);
    printf("%s:", pattern);
    if (search != INVALID_HANDLE_VALUE) {
        do printf(" %s/%lx/%lu", found.cFileName, found.dwFileAttributes, found.nFileSizeLow);
        while (FindNextFileA(search, &found));
    }
    printf(" (error %lu)\n", GetLastError());
    if (search != INVALID_HANDLE_VALUE) FindClose(search);
}

static void searching(void) {
    TRY(CreateDirectoryA("top", NULL));
    TRY(CreateDirectoryW(L"TOP", NULL));
    TRY(CreateDirectoryA("none\\sub", NULL));
    TRY(CreateDirectoryExA("top", "top/Sub\\", NULL));
    make("top\\b.txt", "bb"), make("top\\A.TXT", "a"), make("top\\ab.c", ""), make("top\\plain", "ppp");
    static const char *patterns[] = {"top\\*", "top\\*.*", "top\\*.txt", "top\\?.txt", "top\\a*", "TOP/B.TXT",
                                     "top", "top\\", "top\\x*", "none\\*", ""};
    for (size_t i = 0; i < ARRAYSIZE(patterns); i++) list(patterns[i]);

    WIN32_FIND_DATAW found;
    WIN32_FIND_DATAA narrow;
    TRY(CreateDirectoryExW(L"top", L"\u6587\u4ef6 \u5939", NULL));
    PROBE(CreateFileW(L"\u6587\u4ef6 \u5939\\\u00c9t\u00e9 \U0001f600.txt", GENERIC_WRITE, 0, NULL, CREATE_NEW, 0, NULL));
    HANDLE search = FindFirstFileExW(L"\u6587\u4ef6 \u5939\\\u00e9T\u00c9*", FindExInfoBasic, &found, 0, NULL, 0);
    WIDE(found.cFileName);
    TRY(FindNextFileW(search, &found));
    TRY(FindClose(search));
    TRY(FindClose(FindFirstFileW(L"\u6587*", &found)));
    WIDE(found.cFileName);
    TRY(FindClose(FindFirstFileExA("top\\p*", FindExInfoStandard, &narrow, 0, NULL, 0)));
    TEXT_(narrow.cFileName);

    HANDLE folder = open_existing("top");
    LONGLONG room[200];
    TRY(GetFileInformationByHandleEx(folder, FileIdBothDirectoryRestartInfo, room, sizeof room));
    for (FILE_ID_BOTH_DIR_INFO *it = (void *)room;; it = (void *)((char *)it + it->NextEntryOffset)) {
        show_wide("entry", it->FileName, it->FileNameLength / 2);
        if (!it->NextEntryOffset) break;
    }
    TRY(GetFileInformationByHandleEx(folder, FileIdBothDirectoryInfo, room, sizeof room));
    CloseHandle(folder);
}

static void copying(void) {
    make("one", "first"), make("two", "second");
    TRY(CopyFileA("one", "two", TRUE));
    TRY(CopyFileW(L"one", L"three", TRUE));
    TRY(CopyFileExA("two", "three", NULL, NULL, NULL, 0));
    TRY(CopyFileExW(L"none", L"three", NULL, NULL, NULL, 0));
    TRY(CopyFileA("one", "ONE", FALSE));
    TEXT_(contents("one"));
    TEXT_(contents("three"));

    TRY(MoveFileA("one", "two"));
    TRY(MoveFileExA("one", "two", MOVEFILE_REPLACE_EXISTING));
    TRY(MoveFileExW(L"two", L"top", MOVEFILE_REPLACE_EXISTING));
    TRY(MoveFileW(L"none", L"two"));
    TRY(MoveFileWithProgressA("two", "none\\two", NULL, NULL, 0));
    TRY(MoveFileWithProgressW(L"two", L"Two", NULL, NULL, 0));
    HANDLE held = open_existing("three");
    TRY(MoveFileExA("two", "three", MOVEFILE_REPLACE_EXISTING));
    CloseHandle(held);
    TRY(MoveFileA("top", "moved"));
    TEXT_(contents("moved\\b.txt"));

    TRY(ReplaceFileA("two", "three", "backup", 0, NULL, NULL));
    TEXT_(contents("two"));
    TEXT_(contents("backup"));
    TRY(ReplaceFileW(L"two", L"three", NULL, 0, NULL, NULL));
    TRY(CreateHardLinkA("link", "two", NULL));
    TRY(CreateHardLinkW(L"link", L"two", NULL));
    make("two", "through either name");
    TEXT_(contents("link"));
}

static void removing(void) {
    TRY(SetFileAttributesA("backup", FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_ARCHIVE));
    HEX(GetFileAttributesW(L"backup"));
    TRY(DeleteFileA("backup"));
    TRY(SetFileAttributesW(L"backup", FILE_ATTRIBUTE_NORMAL));
    TRY(DeleteFileW(L"BACKUP"));
    TRY(DeleteFileA("backup"));
    TRY(DeleteFileA("moved"));
    TRY(RemoveDirectoryA("moved"));
    TRY(RemoveDirectoryA("two"));
    TRY(RemoveDirectoryW(L"moved\\sub"));
    TRY(RemoveDirectoryA("moved\\sub"));
}

int main(void) {
    searching();
    copying();
    removing();
}
