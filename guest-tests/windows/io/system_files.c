// The system's DLLs as files, images mapped from files, INI files, and callbacks for finished I/O.
// @targets mingw
#include "show.h"

#include <dirent.h>
#include <errno.h>

static HANDLE finished;

static void CALLBACK on_pool_io(PTP_CALLBACK_INSTANCE instance, void *context, void *request, ULONG error, ULONG_PTR count, PTP_IO io) {
    printf("%s: error %lu, %d bytes\n", (char *)context, error, (int)count);
    DisassociateCurrentThreadFromCallback(instance);
}

static void CALLBACK on_bound_io(DWORD error, DWORD count, OVERLAPPED *request) {
    printf("bound: error %lu, %lu bytes\n", error, count);
    SetEvent(finished);
}

static void system_folder(void) {
    char path[MAX_PATH];
    WIN32_FIND_DATAA found;
    TRY(SearchPathA(NULL, "KERNEL32", ".dll", MAX_PATH, path, NULL));
    TEXT_(_strlwr(path));
    NUMBER(exists(path) + 2 * exists("C:\\Windows\\System32\\made-up.dll"));
    TRY(FindClose(FindFirstFileA("C:\\Windows\\System32\\kernel3?.*", &found)));
    TEXT_(found.cFileName);
    HANDLE file = OPEN(open_existing(path));
    NUMBER(GetFileSize(file, NULL) == found.nFileSizeLow);
    BYTE *bytes = MapViewOfFile(CreateFileMappingA(file, NULL, PAGE_READONLY, 0, 0, NULL), FILE_MAP_READ, 0, 0, 0);
    IMAGE_NT_HEADERS *headers = (void *)(bytes + ((IMAGE_DOS_HEADER *)bytes)->e_lfanew);
    NUMBER(headers->OptionalHeader.Magic == IMAGE_NT_OPTIONAL_HDR_MAGIC);
    IMAGE_SECTION_HEADER *section = IMAGE_FIRST_SECTION(headers);
    DWORD exports = headers->OptionalHeader.DataDirectory[0].VirtualAddress;
    while (exports >= section->VirtualAddress + section->Misc.VirtualSize) section++;
    bytes += section->PointerToRawData - (SIZE_T)section->VirtualAddress;
    NUMBER(_stricmp((char *)bytes + ((IMAGE_EXPORT_DIRECTORY *)(bytes + exports))->Name, "kernel32.dll"));
}

static void listing_ends_cleanly(void) {
    DIR *folder = opendir(".");
    while (errno = 0, readdir(folder)) {}
    NUMBER(errno);
}

static void images(void) {
    char path[MAX_PATH];
    GetModuleFileNameA(NULL, path, MAX_PATH);
    make("text", "no image");
    PROBE(CreateFileMappingA(open_existing("text"), NULL, PAGE_READONLY | SEC_IMAGE, 0, 0, NULL));
    char *view = MapViewOfFile(CreateFileMappingA(open_existing(path), NULL, PAGE_READONLY | SEC_IMAGE, 0, 0, NULL), FILE_MAP_READ, 0, 0, 0);
    TEXT_(view + ("at its own offset" - (char *)GetModuleHandleA(NULL)));
    TRY(LOOK_UP(UnmapViewOfFileEx)(view, 0));
}

static void show_list(const char *list, DWORD length) {
    printf("%lu:", length);
    for (; *list; list += strlen(list) + 1) printf(" <%s>", list);
    puts("");
}

static void profiles(void) {
    char text[100];
    WCHAR wide[100];
    make("a.ini", "[One]\r\n name = \"quoted\" \r\nsize=0x10\r\n\r\n[Two]\r\nsize=-12px\r\n");
    TEXT_((GetPrivateProfileStringA("one", "NAME", "", text, 100, ".\\a.ini"), text));
    WIDE((GetPrivateProfileStringW(L"One", L"absent", L"default ", wide, 100, L".\\a.ini"), wide));
    NUMBER(GetPrivateProfileIntA("One", "size", 0, ".\\a.ini"));
    NUMBER((int)GetPrivateProfileIntW(L"Two", L"size", 0, L".\\a.ini"));
    NUMBER(GetPrivateProfileIntA("One", "size", 7, ".\\absent.ini"));
    TRY(WritePrivateProfileStringA("One", "new", "1", ".\\a.ini") && WritePrivateProfileStringA("One", "name", NULL, ".\\a.ini"));
    TRY(WritePrivateProfileStringW(L"Three", L"k", L"v", L".\\a.ini") && WritePrivateProfileStringW(L"Two", NULL, NULL, L".\\a.ini"));
    show_list(text, GetPrivateProfileSectionNamesA(text, 100, ".\\a.ini"));
    show_list(text, GetPrivateProfileSectionA("One", text, 100, ".\\a.ini"));
    memset(text, 0, sizeof text);
    show_list(text, GetPrivateProfileStringA("One", NULL, NULL, text, 8, ".\\a.ini"));
    NUMBER(GetPrivateProfileSectionNamesW(wide, 100, L".\\a.ini") + GetPrivateProfileSectionW(L"Three", wide, 100, L".\\a.ini"));
}

static void completions(void) {
    const char *name = "\\\\.\\pipe\\premain-pool";
    HANDLE server = CreateNamedPipeA(name, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED, 0, 1, 64, 64, 0, NULL);
    HANDLE client = open_as(name, READ_WRITE, 0, OPEN_EXISTING, FILE_FLAG_OVERLAPPED);
    OVERLAPPED reading = {0}, writing = {0};
    char text[8];
    OVERLAPPED connecting = {.hEvent = CreateEventA(NULL, TRUE, FALSE, NULL)};
    DWORD count;
    TRY(ConnectNamedPipe(server, &connecting));
    TRY(SetEvent(connecting.hEvent) && GetOverlappedResult(server, &connecting, &count, TRUE));
    finished = CreateEventA(NULL, FALSE, FALSE, NULL);
    PTP_IO io = CreateThreadpoolIo(server, on_pool_io, "pool", NULL);
    TRY(BindIoCompletionCallback(client, on_bound_io, 0));
    WriteFile(client, "abc", 3, NULL, &writing);
    WaitForSingleObject(finished, INFINITE);
    StartThreadpoolIo(io), CancelThreadpoolIo(io);
    StartThreadpoolIo(io);
    ReadFile(server, text, 8, NULL, &reading);
    WaitForThreadpoolIoCallbacks(io, FALSE);
    CloseThreadpoolIo(io);
}

int main(void) {
    system_folder(), listing_ends_cleanly(), images(), profiles(), completions();
    return 0;
}
