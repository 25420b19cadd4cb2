// Where a DLL is looked for: API sets and known DLLs before any file, and never a DLL of the other width.
// @targets msvc
// @needs base.c
#include <string.h>

#include "say.h"

// Copies base.dll, marking the copy as of the other width if asked.
static void copy_base(const char *name, int other_width) {
    static char image[0x8000];
    DWORD size;
    HANDLE file = CreateFileA("base.dll", GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    ReadFile(file, image, sizeof image, &size, NULL);
    CloseHandle(file);
    IMAGE_NT_HEADERS *headers = (void *)(image + ((IMAGE_DOS_HEADER *)image)->e_lfanew);
    if (other_width) {
        headers->FileHeader.Machine ^= IMAGE_FILE_MACHINE_I386 ^ IMAGE_FILE_MACHINE_AMD64;
        headers->OptionalHeader.Magic ^= IMAGE_NT_OPTIONAL_HDR32_MAGIC ^ IMAGE_NT_OPTIONAL_HDR64_MAGIC;
        headers->OptionalHeader.ImageBase = 0;
    }
    file = CreateFileA(name, GENERIC_WRITE, 0, NULL, CREATE_NEW, 0, NULL);
    WriteFile(file, image, size, &size, NULL);
    CloseHandle(file);
}

static void found_in(HMODULE module) {
    char path[MAX_PATH];
    if (!module) return say("not found: error %lu", GetLastError());
    GetModuleFileNameA(module, path, sizeof path);
    say("found in %s", strstr(path, "\\extra\\") ? "the extra folder" : "the program's folder");
    FreeLibrary(module);
}

int main(void) {
    copy_base("api-ms-win-core-synch-l1-2-0.dll", 0);
    HMODULE provider = LoadLibraryA("api-ms-win-core-synch-l1-2-0.dll");
    SHOW(provider == GetModuleHandleA("kernelbase.dll"));
    SHOW(provider == LoadLibraryA("API-MS-Win-Core-Synch-L1-2-1"));
    TRY(GetProcAddress(provider, "WaitOnAddress"));
    SHOW(LoadLibraryA("api-ms-win-crt-stdio-l1-1-0.dll") == GetModuleHandleA("ucrtbase"));
    TRY(LoadLibraryA("api-ms-win-core-made-up-l1-1-0.dll"));

    CreateDirectoryA("extra", NULL);
    copy_base("extra\\elsewhere.dll", 0);
    copy_base("extra\\twin.dll", 0);
    copy_base("twin.dll", 1);
    found_in(LoadLibraryA("elsewhere.dll"));
    found_in(LoadLibraryA("extra/elsewhere.dll"));
    found_in(LoadLibraryA("twin.dll"));

    WCHAR extra[MAX_PATH];
    GetFullPathNameW(L"extra", MAX_PATH, extra, NULL);
    TRY(SetDllDirectoryW(extra));
    found_in(LoadLibraryA("twin.dll"));
    TRY(SetDllDirectoryW(NULL));

    DLL_DIRECTORY_COOKIE cookie = AddDllDirectory(extra);
    found_in(LoadLibraryExA("elsewhere.dll", NULL, LOAD_LIBRARY_SEARCH_USER_DIRS));
    found_in(LoadLibraryExA("base.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32));
    TRY(RemoveDllDirectory(cookie));
    found_in(LoadLibraryExA("elsewhere.dll", NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS));

    SetEnvironmentVariableW(L"PATH", extra);
    found_in(LoadLibraryA("elsewhere.dll"));
    return 0;
}
