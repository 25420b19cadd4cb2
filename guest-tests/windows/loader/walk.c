// The loader's lists and the built-in DLLs' export tables can be walked, and agree with the API.
// @targets mingw
// @flags -Wno-array-bounds
// @link -lpsapi
#include <string.h>

#include "say.h"
// These need <windows.h> first.
#include <psapi.h>
#include <tlhelp32.h>
#include <winternl.h>

static void *find_export(char *base, const char *name) {
    IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    IMAGE_EXPORT_DIRECTORY *table = (void *)(base + headers->OptionalHeader.DataDirectory[0].VirtualAddress);
    DWORD *names = (void *)(base + table->AddressOfNames), *functions = (void *)(base + table->AddressOfFunctions);
    WORD *indices = (void *)(base + table->AddressOfNameOrdinals);
    for (DWORD position = 0; position < table->NumberOfNames; position++)
        if (!strcmp(base + names[position], name)) return base + functions[indices[position]];
    return NULL;
}

int main(void) {
    PEB *peb = NtCurrentTeb()->ProcessEnvironmentBlock;
    LIST_ENTRY *head = &peb->Ldr->InMemoryOrderModuleList;
    DWORD listed = 0, size;
    for (LIST_ENTRY *link = head->Flink; link != head; link = link->Flink, listed++) {
        LDR_DATA_TABLE_ENTRY *entry = CONTAINING_RECORD(link, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks);
        if (link->Flink->Blink != link || GetModuleHandleW(entry->FullDllName.Buffer) != entry->DllBase) return 1;
        if (listed < 4) say("%ls", _wcslwr(_wcsdup(wcsrchr(entry->FullDllName.Buffer, '\\') + 1)));
    }
    SHOW(!wcscmp(peb->ProcessParameters->CommandLine.Buffer, GetCommandLineW()));

    HMODULE kernel32 = GetModuleHandleA("kernel32"), modules[64];
    SHOW(find_export((char *)kernel32, "GetProcAddress") == GetProcAddress(kernel32, "GetProcAddress"));

    char name[MAX_PATH];
    MODULEINFO info;
    TRY(EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size));
    SHOW(size == listed * sizeof(HMODULE) && modules[0] == GetModuleHandleA(NULL));
    TRY(GetModuleInformation(GetCurrentProcess(), modules[0], &info, sizeof info));
    SHOW((char *)main - (char *)info.lpBaseOfDll < info.SizeOfImage);
    SHOW(GetModuleBaseNameA(GetCurrentProcess(), NULL, name, sizeof name));
    say("%s", name);
    GetModuleFileNameA(kernel32, name, sizeof name);
    say("%s", _strlwr(name));
    SHOW(GetModuleFileNameA(kernel32, name, 5));
    say("error %lu", GetLastError());

    MODULEENTRY32 entry = {sizeof entry};
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPMODULE, 0);
    TRY(Module32First(snapshot, &entry));
    say("%s", entry.szModule);
    while (listed--, Module32Next(snapshot, &entry)) {}
    say("%lu not in the snapshot, error %lu", listed, GetLastError());
    TRY(CloseHandle(snapshot));
    return 0;
}
