// The Nt file calls, used as the standard libraries of Rust, Go and Zig use them.
// @targets mingw
// @link -lntdll
#include "show.h"

#include <winternl.h>

typedef IO_STATUS_BLOCK *BLOCK;
#define IMPORT(name, ...) __declspec(dllimport) NTSTATUS NTAPI name(__VA_ARGS__)
IMPORT(NtReadFile, HANDLE, HANDLE, void *, void *, BLOCK, void *, ULONG, LONGLONG *, ULONG *);
IMPORT(NtWriteFile, HANDLE, HANDLE, void *, void *, BLOCK, const void *, ULONG, LONGLONG *, ULONG *);
IMPORT(NtFlushBuffersFile, HANDLE, BLOCK);
IMPORT(NtCancelIoFile, HANDLE, BLOCK);
IMPORT(NtCancelIoFileEx, HANDLE, BLOCK, BLOCK);
IMPORT(NtDeleteFile, OBJECT_ATTRIBUTES *);
IMPORT(NtQueryAttributesFile, OBJECT_ATTRIBUTES *, FILE_BASIC_INFORMATION *);
IMPORT(NtQueryFullAttributesFile, OBJECT_ATTRIBUTES *, FILE_NETWORK_OPEN_INFORMATION *);
IMPORT(NtQueryDirectoryFile, HANDLE, HANDLE, void *, void *, BLOCK, void *, ULONG, ULONG, BOOLEAN, UNICODE_STRING *, BOOLEAN);
IMPORT(NtLockFile, HANDLE, HANDLE, void *, void *, BLOCK, LONGLONG *, LONGLONG *, ULONG, BOOLEAN, BOOLEAN);
IMPORT(NtUnlockFile, HANDLE, BLOCK, LONGLONG *, LONGLONG *, ULONG);
IMPORT(NtCreateNamedPipeFile, HANDLE *, ULONG, OBJECT_ATTRIBUTES *, BLOCK, ULONG, ULONG, ULONG, ULONG, ULONG, ULONG, ULONG, ULONG, ULONG, LONGLONG *);
IMPORT(NtCreateSection, HANDLE *, ULONG, OBJECT_ATTRIBUTES *, LONGLONG *, ULONG, ULONG, HANDLE);
IMPORT(NtMapViewOfSection, HANDLE, HANDLE, void *, ULONG_PTR, SIZE_T, LONGLONG *, SIZE_T *, ULONG, ULONG, ULONG);
IMPORT(NtUnmapViewOfSection, HANDLE, void *);
IMPORT(NtCreateIoCompletion, HANDLE *, ULONG, OBJECT_ATTRIBUTES *, ULONG);
IMPORT(NtSetIoCompletion, HANDLE, ULONG_PTR, ULONG_PTR, NTSTATUS, ULONG_PTR);
IMPORT(NtRemoveIoCompletion, HANDLE, ULONG_PTR *, ULONG_PTR *, BLOCK, LONGLONG *);
IMPORT(NtRemoveIoCompletionEx, HANDLE, void *, ULONG, ULONG *, LONGLONG *, BOOLEAN);
IMPORT(RtlGetCurrentDirectory_U, ULONG, WCHAR *);
IMPORT(RtlSetCurrentDirectory_U, UNICODE_STRING *);
IMPORT(RtlGetFullPathName_U, const WCHAR *, ULONG, WCHAR *, WCHAR **);
IMPORT(RtlDetermineDosPathNameType_U, const WCHAR *);
IMPORT(RtlIsDosDeviceName_U, const WCHAR *);
IMPORT(RtlDosPathNameToNtPathName_U_WithStatus, const WCHAR *, UNICODE_STRING *, WCHAR **, void *);

#define SYNCHRONOUS FILE_SYNCHRONOUS_IO_NONALERT
#define STATUS(call) (block.Information = 0, show_status(#call, (call)))

static IO_STATUS_BLOCK block;
static LONGLONG room[200];

static void show_status(const char *call, NTSTATUS status) {
    printf("%s: %#lx, %d\n", call, status, NT_SUCCESS(status) ? (int)block.Information : 0);
}

static OBJECT_ATTRIBUTES *name(HANDLE root, WCHAR *text) {
    static UNICODE_STRING string;
    static OBJECT_ATTRIBUTES attributes;
    string = (UNICODE_STRING){2 * wcslen(text), 2 * wcslen(text), text};
    InitializeObjectAttributes(&attributes, &string, OBJ_CASE_INSENSITIVE, root, NULL);
    return &attributes;
}

static NTSTATUS create(HANDLE *file, OBJECT_ATTRIBUTES *object, ULONG disposition, ULONG options) {
    ULONG access = (options & FILE_DIRECTORY_FILE ? GENERIC_READ : READ_WRITE | DELETE) | SYNCHRONIZE;
    return NtCreateFile(file, access, object, &block, NULL, 0, SHARE_ALL, disposition, options | SYNCHRONOUS, NULL, 0);
}

static void files(void) {
    UNICODE_STRING path;
    WCHAR full[MAX_PATH];
    HANDLE folder, file, section;
    LONGLONG offset = 2, length = 3;
    HEX(RtlDosPathNameToNtPathName_U_WithStatus(L"top", &path, NULL, NULL));
    STATUS(create(&folder, name(NULL, path.Buffer), FILE_CREATE, FILE_DIRECTORY_FILE));
    STATUS(create(&file, name(folder, L"file"), FILE_OPEN, 0));
    STATUS(create(&file, name(folder, L"none\\file"), FILE_OPEN_IF, 0));
    STATUS(create(&file, name(folder, L"..\\file"), FILE_OPEN_IF, 0));
    STATUS(create(&file, name(NULL, L"file"), FILE_OPEN_IF, 0));
    STATUS(create(&file, name(NULL, path.Buffer), FILE_OPEN, FILE_NON_DIRECTORY_FILE));
    for (ULONG disposition = FILE_SUPERSEDE; disposition <= FILE_OVERWRITE_IF; disposition++) {
        file = NULL;
        STATUS(create(&file, name(folder, L"file"), disposition, 0));
        CloseHandle(file);
    }
    STATUS(create(&file, name(folder, L"file"), FILE_OPEN, FILE_DIRECTORY_FILE));
    create(&file, name(folder, L"FILE"), FILE_OPEN, 0);
    STATUS(NtWriteFile(file, NULL, NULL, NULL, &block, "abcdef", 6, NULL, NULL));
    STATUS(NtReadFile(file, NULL, NULL, NULL, &block, room, 10, NULL, NULL));
    STATUS(NtReadFile(file, NULL, NULL, NULL, &block, room, 10, &offset, NULL));
    STATUS(NtFlushBuffersFile(file, &block));
    HEX(NtLockFile(file, NULL, NULL, NULL, NULL, &offset, &length, 0, TRUE, TRUE));
    HEX(NtUnlockFile(file, NULL, &offset, &length, 0));

    FILE_ALL_INFORMATION *all = (void *)room;
    HEX(NtQueryInformationFile(file, &block, all, sizeof *all, FileAllInformation));
    printf("%#lx %lu %lu\n", all->BasicInformation.FileAttributes, all->StandardInformation.EndOfFile.LowPart,
           all->PositionInformation.CurrentByteOffset.LowPart);
    STATUS(NtQueryInformationFile(file, &block, room, 4, FileStandardInformation));
    STATUS(NtQueryInformationFile(file, &block, room, sizeof room, FileAccessInformation));
    HEX(room[0]);
    STATUS(NtSetInformationFile(file, &block, &length, sizeof length, FileEndOfFileInformation));
    STATUS(NtQueryVolumeInformationFile(file, &block, room, 8, FileFsDeviceInformation));
    HEX(NtQueryFullAttributesFile(name(NULL, wcscat(wcscpy(full, path.Buffer), L"\\file")), (void *)room));
    NUMBER(((FILE_NETWORK_OPEN_INFORMATION *)room)->EndOfFile.LowPart);

    char *view = NULL;
    SIZE_T size = 0;
    HEX(NtCreateSection(&section, SECTION_ALL_ACCESS, NULL, NULL, PAGE_READONLY, SEC_COMMIT, file));
    HEX(NtMapViewOfSection(section, GetCurrentProcess(), &view, 0, 0, NULL, &size, 2, 0, PAGE_READONLY));
    printf("%s %d\n", view, (int)size);
    HEX(NtUnmapViewOfSection(GetCurrentProcess(), view));
    CloseHandle(section);

    FILE_RENAME_INFORMATION *rename = memset(room, 0, sizeof room);
    rename->RootDirectory = folder, rename->FileNameLength = 6, wcscpy(rename->FileName, L"new");
    STATUS(NtSetInformationFile(file, &block, room, sizeof room, FileRenameInformation));
    CloseHandle(file);
    make("top\\other", "");
    FILE_BOTH_DIR_INFORMATION *entry = (void *)room;
    while (!NtQueryDirectoryFile(folder, NULL, NULL, NULL, &block, room, sizeof room, FileBothDirectoryInformation, TRUE, NULL, FALSE))
        show_wide("entry", entry->FileName, entry->FileNameLength / 2);
    STATUS(NtQueryDirectoryFile(folder, NULL, NULL, NULL, &block, room, sizeof room, FileDirectoryInformation, FALSE, NULL, TRUE));
    HEX(NtDeleteFile(name(folder, L"new")));
    HEX(NtQueryAttributesFile(name(folder, L"new"), (void *)room));
}

static void NTAPI finished(void *context, BLOCK result, ULONG reserved) {
    printf("routine: %s %#lx %d\n", (char *)context, result->Status, (int)result->Information);
}

static void pipes(void) {
    HANDLE server, client;
    IO_STATUS_BLOCK pending;
    LONGLONG timeout = -500000;
    WCHAR *path = L"\\Device\\NamedPipe\\premain-native";
    HEX(NtCreateNamedPipeFile(&server, READ_WRITE, name(NULL, path), &block, 3, FILE_CREATE, 0, 0, 0, 0, 1, 4096, 4096, &timeout));
    HEX(NtOpenFile(&client, READ_WRITE | SYNCHRONIZE, name(NULL, path), &block, 0, SYNCHRONOUS));
    HEX(NtReadFile(server, NULL, finished, "context", &pending, room, 10, NULL, NULL));
    put(client, "abc");
    SleepEx(INFINITE, TRUE);
    NtReadFile(server, NULL, finished, "cancelled", &pending, room, 10, NULL, NULL);
    HEX(NtCancelIoFileEx(server, &pending, &block));
    SleepEx(INFINITE, TRUE);
    HEX(NtCancelIoFile(server, &block));
    put(server, "peek");
    STATUS(NtFsControlFile(client, NULL, NULL, NULL, &block, 0x11400c, NULL, 0, room, sizeof room));
    HEX(NtDeviceIoControlFile(NULL, NULL, NULL, NULL, &block, 0, NULL, 0, NULL, 0));
    STATUS(NtQueryInformationFile(client, &block, room, sizeof room, FilePipeLocalInformation));
    for (int i = 0; i < 10; i++) printf(i == 7 ? "- " : "%lu ", ((ULONG *)room)[i]);
    puts("");
}

static void ports(void) {
    HANDLE port;
    ULONG_PTR key, context;
    ULONG count;
    HEX(NtCreateIoCompletion(&port, GENERIC_ALL, NULL, 0));
    for (int i = 0; i < 3; i++) NtSetIoCompletion(port, 10 + i, 0, 0, 20 + i);
    STATUS(NtRemoveIoCompletion(port, &key, &context, &block, NULL));
    HEX(NtRemoveIoCompletionEx(port, room, 5, &count, NULL, FALSE));
    printf("%d %lu\n", (int)key, count);
    HEX(NtRemoveIoCompletion(port, &key, &context, &block, &(LONGLONG){-1}));
}

static void paths(void) {
    static const WCHAR *names[] = {L"\\\\s\\x", L"C:\\x", L"C:x", L"\\x", L"dir\\nul", L"\\\\.\\x"};
    UNICODE_STRING path;
    WCHAR text[MAX_PATH];
    for (size_t i = 0; i < ARRAYSIZE(names); i++) printf("%ld %#lx\n", RtlDetermineDosPathNameType_U(names[i]), RtlIsDosDeviceName_U(names[i]));
    HEX(RtlSetCurrentDirectory_U(name(NULL, L"C:\\")->ObjectName));
    NUMBER(RtlGetCurrentDirectory_U(sizeof text, text));
    NUMBER(RtlGetFullPathName_U(L"a/b", sizeof text, text, NULL));
    NUMBER(RtlDosPathNameToNtPathName_U(L"a/../b", &path, NULL, NULL));
    WIDE(path.Buffer);
    NUMBER(RtlDosPathNameToNtPathName_U(L"//server/share", &path, NULL, NULL));
    WIDE(path.Buffer);
}

int main(void) {
    files();
    pipes();
    ports();
    paths();
}
