// Behaviour that Wine 8 lacks or gets wrong: mandatory locks, links, progress routines, process groups and more.
// It prints only what differs from the documentation.
// @targets mingw
// @link -lntdll
// @spec Microsoft's reference page for each function
// @stdout done
#include <stdlib.h>

#include "show.h"

#include <winioctl.h>
#include <winternl.h>

#define CHECK(condition) (void)((condition) || printf("line %d: %s (error %lu)\n", __LINE__, #condition, GetLastError()))
#define FAILS(call, error) CHECK(!(call) && GetLastError() == (error))
#define SAME(text, expected) CHECK(!strcmp((text), (expected)))
#define LINK_ENCOUNTERED 0xc000050b
#define DONT_REPARSE 0x1000

static ULONG open_without_links(const WCHAR *text, ULONG options) {
    UNICODE_STRING name;
    IO_STATUS_BLOCK block;
    HANDLE here = open_existing("."), file = NULL;
    OBJECT_ATTRIBUTES attributes = {sizeof attributes, .RootDirectory = here, .ObjectName = &name, .Attributes = DONT_REPARSE};
    RtlInitUnicodeString(&name, text);
    ULONG status = NtOpenFile(&file, FILE_READ_ATTRIBUTES, &attributes, &block, SHARE_ALL, options);
    CloseHandle(file), CloseHandle(here);
    return status;
}

static void locks_are_mandatory(void) {
    make("a", "0123456789");
    HANDLE one = open_as("a", READ_WRITE, SHARE_ALL, OPEN_EXISTING, 0);
    HANDLE two = open_as("a", READ_WRITE, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_OVERLAPPED);
    OVERLAPPED at = {.Offset = 2};
    DWORD count;
    LockFile(one, 2, 0, 2, 0);
    SAME(contents("a"), "<error 33>");
    FAILS(UnlockFile(one, 2, 0, 1, 0), ERROR_NOT_LOCKED);
    FAILS(LockFileEx(two, 0, 0, 1, 0, &at), ERROR_IO_PENDING);
    UnlockFile(one, 2, 0, 2, 0);
    CHECK(GetOverlappedResult(two, &at, &count, TRUE));
    SAME(contents("a"), "0123456789");
    FAILS(WriteFile(two, "x", 1, NULL, &at), ERROR_LOCK_VIOLATION);
    CloseHandle(one), CloseHandle(two);
}

static void names_and_attributes(void) {
    WIN32_FIND_DATAA found;
    char text[MAX_PATH];
    CHECK(MoveFileA("a", "A") && FindClose(FindFirstFileA("a", &found)));
    SAME(found.cFileName, "A");
    SetFileAttributesA("a", FILE_ATTRIBUTE_READONLY);
    FAILS(make("a", ""), ERROR_ACCESS_DENIED);
    SetFileAttributesA("a", FILE_ATTRIBUTE_HIDDEN);
    CHECK(GetFileAttributesA("a") == FILE_ATTRIBUTE_HIDDEN);
    FAILS(make("a", ""), ERROR_ACCESS_DENIED);
    SetFileAttributesA("a", FILE_ATTRIBUTE_NORMAL);
    FAILS(GetFullPathNameA("", sizeof text, text, NULL), ERROR_INVALID_NAME);
    CHECK(LOOK_UP(GetTempPath2A)(sizeof text, text) == LOOK_UP(GetTempPath2W)(0, NULL) - 1);

    HANDLE doomed = open_as("doomed", DELETE, SHARE_ALL, CREATE_NEW, 0);
    SetFileInformationByHandle(doomed, FileDispositionInfo, &(FILE_DISPOSITION_INFO){TRUE}, 1);
    FAILS(open_existing("doomed") != INVALID_HANDLE_VALUE, ERROR_ACCESS_DENIED);
    CloseHandle(doomed);

    HANDLE section = (HANDLE)((INT_PTR(WINAPI *)(HANDLE, void *, ULONG, ULONG64, void *))LOOK_UP(CreateFileMappingFromApp))(
        open_existing("a"), NULL, PAGE_READONLY, 0, NULL);
    SAME((char *)((INT_PTR(WINAPI *)(HANDLE, ULONG, ULONG64, SIZE_T))LOOK_UP(MapViewOfFileFromApp))(section, FILE_MAP_READ, 0, 0), "0123456789");
}

static void links(void) {
    struct { DWORD tag; WORD length, reserved, offsets[4]; DWORD flags; WCHAR names[100]; } point;
    DWORD size;
    CreateDirectoryA("folder", NULL), make("folder\\file", "linked");
    CHECK(CreateSymbolicLinkA("to file", "folder\\file", 0));
    CHECK(CreateSymbolicLinkW(L"to folder", L"folder", SYMBOLIC_LINK_FLAG_DIRECTORY));
    CHECK(open_without_links(L"folder\\file", 0) == 0 && open_without_links(L"to file", FILE_OPEN_REPARSE_POINT) == 0);
    CHECK(open_without_links(L"to file", 0) == LINK_ENCOUNTERED);
    CHECK(open_without_links(L"to folder\\file", FILE_OPEN_REPARSE_POINT) == LINK_ENCOUNTERED);
    SAME(contents("to file"), "linked");
    SAME(contents("TO FOLDER\\FILE"), "linked");
    CHECK(GetFileAttributesA("to folder") == (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT));
    HANDLE link = open_as("to file", GENERIC_READ, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
    CHECK(DeviceIoControl(link, FSCTL_GET_REPARSE_POINT, NULL, 0, &point, sizeof point, &size, NULL));
    CHECK(point.tag == IO_REPARSE_TAG_SYMLINK && point.flags == 1 && !wcsncmp(point.names, L"folder\\file", 11));
    HANDLE twin = open_as("twin", GENERIC_WRITE, 0, CREATE_NEW, FILE_FLAG_OPEN_REPARSE_POINT);
    CHECK(DeviceIoControl(twin, FSCTL_SET_REPARSE_POINT, &point, size, NULL, 0, &size, NULL) && CloseHandle(twin));
    SAME(contents("twin"), "linked");
    FAILS(DeviceIoControl(open_existing("twin"), FSCTL_GET_REPARSE_POINT, NULL, 0, &point, sizeof point, &size, NULL), ERROR_NOT_A_REPARSE_POINT);
    CHECK(DeleteFileA("to file") && RemoveDirectoryA("to folder") && exists("folder\\file"));
}

static LONGLONG reported;

static DWORD CALLBACK progress(LARGE_INTEGER size, LARGE_INTEGER done, LARGE_INTEGER stream_size, LARGE_INTEGER stream_done,
                               DWORD stream, DWORD reason, HANDLE from, HANDLE to, void *answer) {
    CHECK(size.QuadPart == 10 && stream == 1);
    reported = done.QuadPart;
    return (UINT_PTR)answer;
}

static void copying(void) {
    CHECK(CopyFileExA("a", "b", progress, (void *)PROGRESS_CONTINUE, NULL, 0) && reported == 10);
    FAILS(CopyFileExA("a", "c", progress, (void *)PROGRESS_CANCEL, NULL, 0), ERROR_REQUEST_ABORTED);
    CHECK(!exists("c") && CopyFile2(L"a", L"c", NULL) == S_OK);
    CHECK(CopyFile2(L"none", L"c", NULL) == HRESULT_FROM_WIN32(ERROR_FILE_NOT_FOUND));
}

#define NATIVE(name) ((LONG(NTAPI *)())(void *)GetProcAddress(GetModuleHandleA("ntdll"), #name))

// As Go's scheduler sleeps.
static void wait_packets(void) {
    HANDLE packet, port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, NULL, 0, 0), timer = CreateWaitableTimerA(NULL, FALSE, NULL);
    OVERLAPPED_ENTRY entry;
    ULONG count;
    CHECK(!NATIVE(NtCreateWaitCompletionPacket)(&packet, GENERIC_ALL, NULL));
    SetWaitableTimer(timer, &(LARGE_INTEGER){.QuadPart = -10000}, 0, NULL, NULL, FALSE);
    CHECK(!NATIVE(NtAssociateWaitCompletionPacket)(packet, port, timer, (void *)7, NULL, 0, NULL, NULL));
    CHECK(GetQueuedCompletionStatusEx(port, &entry, 1, &count, INFINITE, FALSE) && entry.lpCompletionKey == 7);
    NATIVE(NtAssociateWaitCompletionPacket)(packet, port, timer, NULL, NULL, 0, NULL, NULL);
    CHECK(!NATIVE(NtCancelWaitCompletionPacket)(packet, TRUE));
    SetWaitableTimer(timer, &(LARGE_INTEGER){.QuadPart = -1}, 0, NULL, NULL, FALSE);
    FAILS(GetQueuedCompletionStatusEx(port, &entry, 1, &count, 5, FALSE), WAIT_TIMEOUT);
}

static void long_paths(void) {
    char path[1000] = "";
    CHECK((BOOLEAN)NATIVE(RtlAreLongPathsEnabled)());
    for (int i = 0; i < 20; i++) CHECK(CreateDirectoryA(strcat(path, "twenty characters..x\\"), NULL));
    CHECK(make(strcat(path, "file"), "deep"));
    SAME(contents(path), "deep");
}

// As Zig finds the drive letter of a device: IOCTL_MOUNTMGR_QUERY_POINTS.
static void mount_points(void) {
    struct { DWORD spans[6]; WCHAR name[40]; } query = {{[4] = 24}};
    DWORD answer[100], size;
    query.spans[5] = 2 * (QueryDosDeviceW(L"Z:", query.name, 40) - 2);
    HANDLE manager = open_as("\\\\.\\MountPointManager", 0, SHARE_ALL, OPEN_EXISTING, 0);
    CHECK(DeviceIoControl(manager, 0x6d0008, &query, sizeof query, answer, sizeof answer, &size, NULL));
    CHECK(answer[1] == 1 && !wcsncmp((WCHAR *)((char *)answer + answer[2]), L"\\DosDevices\\Z:", (WORD)answer[3] / 2));
}

static BOOL WINAPI on_break(DWORD event) { ExitProcess(40 + event); }

static DWORD break_into(const char *role) {
    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION child;
    DWORD code;
    char line[MAX_PATH];
    HANDLE ready = CreateEventA(NULL, FALSE, FALSE, "ready");
    sprintf(line, "documented %s", role);
    CreateProcessA(NULL, line, NULL, NULL, FALSE, CREATE_NEW_PROCESS_GROUP, NULL, NULL, &startup, &child);
    WaitForSingleObject(ready, INFINITE);
    CHECK(GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, child.dwProcessId));
    WaitForSingleObject(child.hProcess, INFINITE), GetExitCodeProcess(child.hProcess, &code);
    return code;
}

int main(int count, char **arguments) {
    if (count > 1) {
        SetConsoleCtrlHandler(on_break, !strcmp(arguments[1], "handle"));
        SetEvent(CreateEventA(NULL, FALSE, FALSE, "ready"));
        if (count > 2) puts("ready"), fflush(stdout);
        Sleep(INFINITE);
    }
    locks_are_mandatory();
    names_and_attributes();
    links();
    copying();
    wait_packets();
    long_paths();
    mount_points();
    CHECK(break_into("handle") == 40 + CTRL_BREAK_EVENT);
    CHECK(break_into("default") == STATUS_CONTROL_C_EXIT);
    puts("done");
}
