// ntdll's loader functions, and the less common calls that describe a process and its modules.
// @targets mingw
// @needs base.c
#include <string.h>

#include "say.h"
// These need <windows.h> first.
#include <psapi.h>
#include <tlhelp32.h>
#include <winternl.h>

#define NTDLL(name, ...) ((LONG_PTR(WINAPI *)())GetProcAddress(GetModuleHandleA("ntdll"), #name))(__VA_ARGS__)
#define STATUS(name, ...) say(#name ": %#lx", (DWORD)NTDLL(name, __VA_ARGS__))

static void loader_functions(void) {
    UNICODE_STRING name = {16, 18, L"base.dll"};
    ANSI_STRING symbol = {10, 11, "base_value"};
    HMODULE base, same;
    FARPROC function;
    STATUS(LdrGetDllHandle, NULL, NULL, &name, &same);
    STATUS(LdrLoadDll, NULL, NULL, &name, &base);
    STATUS(LdrGetDllHandle, NULL, NULL, &name, &same);
    STATUS(LdrGetProcedureAddress, base, &symbol, 0, &function);
    SHOW(base == same && function() == 40);
    STATUS(LdrGetProcedureAddress, base, NULL, 99, &function);
    SHOW(RtlPcToFileHeader(GetProcAddress(base, "base_value"), (void **)&same) == base);
    SHOW(((IMAGE_NT_HEADERS *)NTDLL(RtlImageNtHeader, base))->Signature == IMAGE_NT_SIGNATURE);
    STATUS(LdrAddRefDll, 0, base);
    STATUS(LdrUnloadDll, base);
    STATUS(LdrUnloadDll, base);
}

static DWORD WINAPI unload_and_exit(void *module) { FreeLibraryAndExitThread(module, 3); }

static void thread_calls(void) {
    DWORD code;
    HANDLE thread = CreateThread(NULL, 0, unload_and_exit, LoadLibraryA("base"), 0, NULL);
    WaitForSingleObject(thread, INFINITE);
    GetExitCodeThread(thread, &code);
    SHOW(code);
}

static void process_calls(void) {
    HANDLE process = GetCurrentProcess();
    char own[MAX_PATH], other[MAX_PATH];
    DWORD size = sizeof other, found = 0;
    GetModuleFileNameExA(process, NULL, own, sizeof own);
    TRY(QueryFullProcessImageNameA(process, 0, other, &size));
    SHOW(!strcmp(own, other) && size == strlen(own));
    TRY(GetProcessImageFileNameA(process, other, sizeof other));
    say("%.8s%s", other, strrchr(other, '\\'));
    TRY(GetMappedFileNameA(process, process_calls, other, sizeof other));
    say("%s", strrchr(other, '\\'));
    PROCESS_MEMORY_COUNTERS counters;
    TRY(GetProcessMemoryInfo(process, &counters, sizeof counters));
    SHOW(counters.cb == sizeof counters && counters.WorkingSetSize > 0);

    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS | TH32CS_SNAPTHREAD, 0);
    PROCESSENTRY32W entry = {sizeof entry};
    for (BOOL more = Process32FirstW(snapshot, &entry); more; more = Process32NextW(snapshot, &entry))
        if (entry.th32ProcessID == GetCurrentProcessId()) say("%ls, %lu thread", entry.szExeFile, entry.cntThreads);
    THREADENTRY32 thread = {sizeof thread};
    for (BOOL more = Thread32First(snapshot, &thread); more; more = Thread32Next(snapshot, &thread))
        found += thread.th32ThreadID == GetCurrentThreadId() && thread.th32OwnerProcessID == GetCurrentProcessId();
    SHOW(found);
}

int main(void) {
    char folder[MAX_PATH];
    loader_functions();
    process_calls();
    thread_calls();
    SetDllDirectoryA("Z:\\somewhere");
    SHOW(GetDllDirectoryA(sizeof folder, folder));
    TRY(SetDefaultDllDirectories(LOAD_LIBRARY_SEARCH_SYSTEM32));
    TRY(LoadLibraryA("base"));
    return 0;
}
