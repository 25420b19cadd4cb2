// The spellings of a path, the current directory, and the system's folders and drives.
// @targets mingw
#include "show.h"

static char start[MAX_PATH], text[1000];
static WCHAR wide[1000];

// The scratch folder's name differs between runs.
static const char *relative(char *path) {
    char *at = strstr(path, start);
    if (at) *at = '~', memmove(at + 1, at + strlen(start), strlen(at + strlen(start)) + 1);
    return path;
}

static const char *narrow(DWORD length) {
    WideCharToMultiByte(CP_UTF8, 0, wide, length ? -1 : 1, text, sizeof text, NULL, NULL);
    return length ? relative(text) : "<failed>";
}

static void full_paths(void) {
    static const char *paths[] = {
        "a", "a/b\\c", "a\\..\\b\\.\\c", "a\\", "a. .", "a.\\b", ".", "\\x\\..\\..\\y", "D:x", "d:\\x//y", "Z:a", "nul",
        "sub\\CON.txt", "com1", "com0", "\\\\.\\pipe\\a\\..\\b", "//?/Z:/a/../b", "\\\\server\\share\\a\\..\\..\\b", "*.c",
    };
    for (size_t i = 0; i < ARRAYSIZE(paths); i++) {
        GetFullPathNameA(paths[i], sizeof text, text, NULL);
        printf("%s -> %s\n", paths[i], relative(text));
    }
    WCHAR *part;
    GetFullPathNameW(L"a\\name.c", 1000, wide, &part);
    WIDE(part);
    NUMBER(GetFullPathNameW(L"C:\\abc", 3, wide, NULL));
    NUMBER(GetFullPathNameW(L"C:\\abc", 7, wide, NULL));
}

static void spellings(void) {
    CreateDirectoryA("Sub Dir", NULL);
    make("Sub Dir\\File.txt", "found");
    static const char *forms[] = {"%s\\sub dir\\FILE.TXT", "%s/Sub Dir/none/../File.txt. ", "\\\\?\\%s\\Sub Dir\\File.txt",
                                  "\\\\.\\%s\\Sub Dir\\.\\File.txt", "\\??\\%s\\Sub Dir\\File.txt"};
    for (size_t i = 0; i < ARRAYSIZE(forms); i++) {
        sprintf(text, forms[i], start);
        printf("%s: %s\n", forms[i], contents(text));
    }
    TEXT_(narrow(GetLongPathNameW(L"sub dir\\file.TXT", wide, 1000)));
    TRY(GetLongPathNameA("Sub Dir\\none", text, sizeof text));
    TEXT_(contents(GetShortPathNameA("Sub Dir\\File.txt", text, sizeof text) ? text : ""));
    TRY(GetShortPathNameW(L"none", wide, 1000));
    HANDLE file = open_existing("Sub Dir\\File.txt");
    TEXT_(narrow(GetFinalPathNameByHandleW(file, wide, 1000, 0)));
    NUMBER(GetFinalPathNameByHandleA(file, text, sizeof text, VOLUME_NAME_NONE) - strlen(start));
    CloseHandle(file);

    TEXT_(narrow(SearchPathW(L"none;Sub Dir", L"File", L".txt", 1000, wide, NULL)));
    TRY(SearchPathA(NULL, "File.txt", NULL, sizeof text, text, NULL));
    NUMBER(NeedCurrentDirectoryForExePathA("x"));
    SetEnvironmentVariableA("NoDefaultCurrentDirectoryInExePath", "1");
    NUMBER(NeedCurrentDirectoryForExePathW(L"x"));

    TRY(SetCurrentDirectoryA("none"));
    TRY(SetCurrentDirectoryA("Sub Dir\\File.txt"));
    TRY(SetCurrentDirectoryW(L"Sub Dir/"));
    TEXT_(narrow(GetCurrentDirectoryW(1000, wide)));
    NUMBER(GetCurrentDirectoryW(0, NULL) - strlen(start));
    TEXT_(contents("file.txt"));
    TRY(SetCurrentDirectoryA(".."));
}

static void special_folders(void) {
    SetEnvironmentVariableA("TMP", "Sub Dir");
    TEXT_(narrow(GetTempPathW(1000, wide)));
    NUMBER(GetTempPathA(sizeof text, text) - strlen(start));
    NUMBER(GetTempFileNameW(L"Sub Dir", L"prefix", 0x1ab, wide));
    TEXT_(_strlwr((char *)narrow(1)));
    TRY(GetTempFileNameA("Sub Dir", "t", 0, text) && exists(text));
    TRY(GetTempFileNameA("none", "t", 0, text));

    TEXT_((GetSystemDirectoryA(text, sizeof text), _strlwr(text)));
    TEXT_((GetWindowsDirectoryA(text, sizeof text), _strlwr(text)));
    HEX(GetFileAttributesA(text));
    NUMBER(GetSystemDirectoryW(NULL, 0));
    NUMBER(GetWindowsDirectoryW(wide, 1000));
    NUMBER(GetSystemWindowsDirectoryA(text, sizeof text) + GetSystemWindowsDirectoryW(wide, 1000));
    NUMBER(GetSystemWow64DirectoryA(text, sizeof text) + GetSystemWow64DirectoryW(wide, 1000));
    void *previous;
    TRY(Wow64DisableWow64FsRedirection(&previous) == (sizeof previous == 4));
    TRY(Wow64RevertWow64FsRedirection(previous) == (sizeof previous == 4));
    TRY(SetSearchPathMode(0));
    SetFileApisToOEM();
    NUMBER(AreFileApisANSI());
    TEXT_(narrow(make("\x82", "") && GetLongPathNameW(L"\u00e9", wide, 1000)));
    HEX((GetLongPathNameA("\x82", text, sizeof text), *(BYTE *)text));
    SetFileApisToANSI();
    NUMBER(AreFileApisANSI());
}

static void drives(void) {
    DWORD sectors, sector_size, free, total, longest;
    ULARGE_INTEGER available, all;
    HEX(GetLogicalDrives());
    NUMBER(GetLogicalDriveStringsW(0, NULL));
    NUMBER(GetLogicalDriveStringsA(sizeof text, text));
    printf("%s %s\n", text, text + 4);
    NUMBER(GetDriveTypeA("C:\\"));
    NUMBER(GetDriveTypeW(L"Q:\\"));
    TRY(GetDiskFreeSpaceA("Z:\\", &sectors, &sector_size, &free, &total) && total >= free && sector_size == 512);
    TRY(GetDiskFreeSpaceW(NULL, &sectors, &sector_size, &free, &total));
    TRY(GetDiskFreeSpaceExA(".", &available, &all, NULL) && all.QuadPart > available.QuadPart);
    TRY(GetDiskFreeSpaceExW(L"Sub Dir", &available, &all, NULL));
    TRY(GetVolumeInformationA("C:\\", NULL, 0, NULL, &longest, NULL, text, sizeof text));
    printf("%s %lu\n", text, longest);
    TRY(GetVolumeInformationW(L"Q:\\", NULL, 0, NULL, NULL, NULL, NULL, 0));
    TRY(GetVolumeInformationByHandleW(open_existing("."), NULL, 0, NULL, NULL, NULL, wide, 1000));
    WIDE(wide);
    TEXT_((GetVolumePathNameA("C:\\Windows\\x", text, sizeof text), text));
    TRY(GetVolumePathNameW(L"C:\\Windows", wide, 2));

    char volume[MAX_PATH];
    WCHAR wide_volume[MAX_PATH];
    TRY(GetVolumeNameForVolumeMountPointA("C:\\", volume, MAX_PATH));
    TRY(GetVolumePathNamesForVolumeNameA(volume, text, sizeof text, &total));
    TEXT_(text);
    TRY(GetVolumeNameForVolumeMountPointW(L"Z:\\", wide_volume, MAX_PATH));
    TRY(GetVolumePathNamesForVolumeNameW(wide_volume, wide, 1000, &total));
    WIDE(wide);
    HANDLE search = OPEN(FindFirstVolumeA(volume, MAX_PATH));
    while (FindNextVolumeA(search, volume, MAX_PATH)) {}
    TRY(FindNextVolumeW(search, wide_volume, MAX_PATH));
    TRY(FindVolumeClose(search));
    TRY(FindVolumeClose(FindFirstVolumeW(wide_volume, MAX_PATH)));
    TEXT_((QueryDosDeviceA("C:", text, sizeof text), text));
    TRY(QueryDosDeviceW(L"Q:", wide, 1000));
}

int main(void) {
    GetCurrentDirectoryA(sizeof start, start);
    full_paths();
    spellings();
    special_folders();
    drives();
}
