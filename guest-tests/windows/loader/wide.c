// The wide and psapi spellings of the module, resource and version functions, and message tables.
// @targets mingw
// @sources resources.rc
// @link -lversion
#define PSAPI_VERSION 2
#include <stdio.h>
#include <windows.h>

#include <psapi.h>
#include <tlhelp32.h>

#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))
#define PSAPI(name) ((DWORD(WINAPI *)())(void *)GetProcAddress(LoadLibraryA("psapi"), #name))
#define VERSION(name) ((DWORD(WINAPI *)())(void *)GetProcAddress(LoadLibraryA("version"), #name))
#define SELF GetCurrentProcess()

static char narrow[MAX_PATH];
static WCHAR wide[MAX_PATH];

static BOOL names_program(DWORD narrow_length, DWORD wide_length) {
    return narrow_length && wide_length && strstr(narrow, "wide.exe") && wcsstr(wide, L"wide.exe");
}

static BOOL CALLBACK count_type(HMODULE module, char *type, LONG_PTR total) { return ++*(int *)total; }
static BOOL CALLBACK count_name(HMODULE module, const WCHAR *type, WCHAR *name, LONG_PTR total) { return ++*(int *)total; }
static BOOL CALLBACK count_language(HMODULE module, const WCHAR *type, const WCHAR *name, WORD language, LONG_PTR total) {
    return ++*(int *)total;
}

static void modules(void) {
    HMODULE own, list[32];
    DWORD size = MAX_PATH;
    MODULEINFO information;
    SHOW(GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, wide, &own) && own == GetModuleHandleW(NULL));
    SHOW(names_program(PSAPI(GetModuleBaseNameA)(SELF, own, narrow, MAX_PATH), GetModuleFileNameW(own, wide, MAX_PATH)));
    SHOW(names_program(PSAPI(GetModuleFileNameExA)(SELF, own, narrow, MAX_PATH), PSAPI(GetModuleFileNameExW)(SELF, own, wide, MAX_PATH)));
    SHOW(names_program(PSAPI(GetMappedFileNameA)(SELF, own, narrow, MAX_PATH), PSAPI(GetMappedFileNameW)(SELF, own, wide, MAX_PATH)));
    SHOW(names_program(PSAPI(GetProcessImageFileNameA)(SELF, narrow, MAX_PATH), PSAPI(GetProcessImageFileNameW)(SELF, wide, MAX_PATH)));
    SHOW(PSAPI(GetModuleBaseNameW)(SELF, own, wide, MAX_PATH) + GetModuleBaseNameW(SELF, own, wide, MAX_PATH));
    SHOW(names_program(GetMappedFileNameW(SELF, own, wide, MAX_PATH), GetModuleFileNameExW(SELF, own, wide, MAX_PATH)));
    SHOW(names_program(GetProcessImageFileNameW(SELF, wide, MAX_PATH), QueryFullProcessImageNameW(SELF, 0, wide, &size)));
    SHOW(PSAPI(EnumProcessModules)(SELF, list, sizeof list, &size) && list[0] == own);
    SHOW(PSAPI(EnumProcessModulesEx)(SELF, list, sizeof list, &size, 0) && EnumProcessModulesEx(SELF, list, sizeof list, &size, 0));
    SHOW(PSAPI(GetModuleInformation)(SELF, own, &information, sizeof information) && information.lpBaseOfDll == own);
    SHOW(LoadLibraryExW(L"kernel32", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32) == GetModuleHandleW(L"kernel32"));
    SHOW(SetDllDirectoryW(L"C:\\plugins") * GetDllDirectoryW(MAX_PATH, wide));

    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPMODULE | TH32CS_SNAPPROCESS, 0);
    MODULEENTRY32W module = {sizeof module};
    PROCESSENTRY32 process = {sizeof process};
    SHOW(Module32FirstW(snapshot, &module) && module.hModule == own && Module32NextW(snapshot, &module) && module.hModule != own);
    for (BOOL more = Process32First(snapshot, &process); more; more = Process32Next(snapshot, &process))
        if (process.th32ProcessID == GetCurrentProcessId()) puts(process.szExeFile);
    SHOW(Process32Next(snapshot, &process));
}

static void resources(void) {
    int total = 0;
    SHOW(EnumResourceTypesA(NULL, count_type, (LONG_PTR)&total) && total >= 4);
    SHOW((total = 0, EnumResourceNamesW(NULL, (WCHAR *)RT_RCDATA, count_name, (LONG_PTR)&total), total));
    SHOW((total = 0, EnumResourceLanguagesW(NULL, (WCHAR *)RT_RCDATA, (WCHAR *)7, count_language, (LONG_PTR)&total), total));
    HRSRC german = FindResourceExW(NULL, (WCHAR *)RT_RCDATA, (WCHAR *)7, 0x407);
    SHOW(!memcmp(LoadResource(NULL, german), "sieben", 6) + FreeResource(LoadResource(NULL, german)));

    static char block[2][2048];
    DWORD size = VERSION(GetFileVersionInfoSizeExA)(0, "wide.exe", NULL);
    SHOW(size && size == VERSION(GetFileVersionInfoSizeExW)(0, L"wide.exe", NULL));
    SHOW(VERSION(GetFileVersionInfoExA)(0, "wide.exe", 0, size, block[0]) && VERSION(GetFileVersionInfoExW)(0, L"wide.exe", 0, size, block[1]));
    SHOW(!wcscmp((WCHAR *)block[0] + 3, L"VS_VERSION_INFO") && !memcmp(block[0], block[1], 90));

    const char *inserts[] = {"insert"};
    for (DWORD id = 5; id <= 7; id++) {
        DWORD length = FormatMessageA(FORMAT_MESSAGE_FROM_HMODULE | FORMAT_MESSAGE_ARGUMENT_ARRAY, NULL, id, 0, narrow, MAX_PATH, (va_list *)inserts);
        length ? puts(narrow) : printf("error %lu\n", GetLastError());
    }
}

int main(void) {
    modules(), resources();
    return 0;
}
