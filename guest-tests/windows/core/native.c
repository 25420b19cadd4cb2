// Handle rights, named objects and threads through the Nt functions, write watches and the system's figures.
// @targets mingw
// @link -lpsapi -lntdll
#include "show.h"

#include <psapi.h>
#include <tlhelp32.h>

static union { UNICODE_STRING name; BYTE bytes[1 << 20]; } answer;

static DWORD WINAPI echo(void *result) { return (DWORD_PTR)result; }

static void NTAPI add_up(DWORD *total, ULONG_PTR one, ULONG_PTR other) { *total = one + other; }

static DWORD WINAPI sleep_on(void *started) { return SetEvent(started) + SleepEx(INFINITE, TRUE); }

static void rights_and_names(void) {
    HANDLE event = CreateEventW(NULL, TRUE, FALSE, L"Global\\premain-native"), opened, limited;
    HANDLE waiter = OpenEventW(SYNCHRONIZE, FALSE, L"Global\\premain-native");
    ERR(SetEvent(waiter));
    SHOW(WaitForSingleObject(waiter, 0));
    DuplicateHandle(SELF, event, SELF, &limited, GENERIC_WRITE, FALSE, 0);
    SHOW(SetEvent(limited));
    ERR(WaitForSingleObject(limited, 0));
    DWORD code;
    HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, GetCurrentProcessId());
    ERR(TerminateProcess(process, 1));
    ERR(GetExitCodeProcess(process, &code));
    IS(GetExitCodeProcess(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, GetCurrentProcessId()), &code));

    TEXT_OF(NT(NtQueryObject)(event, 1, &answer, 1000, NULL), answer.name.Buffer);
    OBJECT_ATTRIBUTES named = {sizeof named, .ObjectName = &answer.name};
    HEX(NT(NtCreateEvent)(&opened, EVENT_ALL_ACCESS, &named, 0, 0));
    HEX(NT(NtOpenMutant)(&opened, SYNCHRONIZE, &named));
    HEX(NT(NtOpenSemaphore)(&opened, SYNCHRONIZE, &named));
    HEX(NT(NtOpenSection)(&opened, SECTION_MAP_READ, &named));
    HEX(NT(NtOpenEvent)(&opened, SYNCHRONIZE, &named));
    HEX(NT(NtCompareObjects)(opened, event));
    HEX(NT(NtCompareObjects)(opened, process));
    HEX(NT(NtSetInformationObject)(opened, 4, "\1", 2));
    SHOW(GetHandleInformation(opened, &code) * code);
}

static void threads(void) {
    HANDLE thread, opened;
    DWORD count, total = 0;
    OBJECT_ATTRIBUTES plain = {sizeof plain};
    HEX(NT(NtCreateThreadEx)(&thread, THREAD_ALL_ACCESS, NULL, SELF, echo, (void *)5, 1, NULL, NULL, NULL, NULL));
    SHOW(NT(NtSuspendThread)(thread, &count) + count);
    CONTEXT context = {.ContextFlags = CONTEXT_INTEGER};
    HEX(NT(NtGetContextThread)(thread, &context) | NT(NtSetContextThread)(thread, &context));
    SHOW(NT(NtResumeThread)(thread, NULL) + NT(NtResumeThread)(thread, &count) + count);
    HANDLE remote = CreateRemoteThread(SELF, NULL, 0, echo, (void *)6, 0, NULL);
    HANDLE extended = CreateRemoteThreadEx(SELF, NULL, 0, echo, (void *)7, 0, NULL, NULL);
    SHOW(join(thread) * join(remote) * join(extended));

    CLIENT_ID id = {(HANDLE)(DWORD_PTR)GetCurrentProcessId(), (HANDLE)(DWORD_PTR)GetCurrentThreadId()};
    IS(!NT(NtOpenThread)(&opened, THREAD_ALL_ACCESS, &plain, &id) && GetThreadId(opened) == GetCurrentThreadId());
    HEX(NT(NtQueueApcThread)(opened, add_up, &total, (ULONG_PTR)3, (ULONG_PTR)4));
    SHOW(SleepEx(0, TRUE));
    SHOW(total);
    id.UniqueThread = NULL;
    IS(!NT(NtOpenProcess)(&opened, PROCESS_ALL_ACCESS, &plain, &id) && GetProcessId(opened) == GetCurrentProcessId());
    HANDLE started = CreateEventA(NULL, FALSE, FALSE, NULL);
    thread = start_thread(sleep_on, started);
    WaitForSingleObject(started, INFINITE), Sleep(20);
    HEX(NT(NtTerminateThread)(thread, 9));
    SHOW(join(thread));
    NT(RtlAcquirePebLock)();
    CRITICAL_SECTION *lock = *(CRITICAL_SECTION **)((void **)NT(RtlGetCurrentPeb)() + 7);
    SHOW(lock->RecursionCount);
    NT(RtlReleasePebLock)();
    SHOW((BOOLEAN)NT(RtlDllShutdownInProgress)());
}

static void write_watch(void) {
    char *pages = VirtualAlloc(NULL, 0x8000, MEM_RESERVE | MEM_COMMIT | MEM_WRITE_WATCH, PAGE_READWRITE), *found[8];
    ULONG_PTR count = 8;
    DWORD granularity;
    pages[0x1001] = pages[0x5000] = 1;
    SHOW(GetWriteWatch(WRITE_WATCH_FLAG_RESET, pages, 0x8000, (void **)found, &count, &granularity));
    printf("%d pages of %lu: %x %x\n", (int)count, granularity, (int)(found[0] - pages), (int)(found[1] - pages));
    pages[0x1001] = 0, pages[0x2000] = 1;
    SHOW(ResetWriteWatch(pages + 0x2000, 1));
    SHOW(GetWriteWatch(0, pages, 0x8000, (void **)found, &count, &granularity) + count);
    ERR(ResetWriteWatch(&answer, 1));
}

static void heap_blocks(void) {
    HANDLE heap = HeapCreate(0, 0, 0);
    static const SIZE_T sizes[] = {1, 100, 100, 5000, 3 << 20};
    void *blocks[5];
    for (int i = 0; i < 5; i++) blocks[i] = HeapAlloc(heap, 0, sizes[i]);
    HeapFree(heap, 0, blocks[1]);
    PROCESS_HEAP_ENTRY entry = {0};
    DWORD seen = 0, total = 0;
    while (HeapWalk(heap, &entry))
        for (int i = 0; i < 5; i++)
            if (entry.lpData == blocks[i] && entry.wFlags & PROCESS_HEAP_ENTRY_BUSY) seen |= 1 << i, total += entry.cbData;
    SHOW(GetLastError());
    HEX(seen);
    SHOW(total);
}

static void activation_contexts(void) {
    FILE *file = fopen("m.manifest", "w");
    fputs("<assembly xmlns='urn:schemas-microsoft-com:asm.v1' manifestVersion='1.0'/>", file), fclose(file);
    ACTCTXW absent = {sizeof absent, 0, L"absent.manifest"};
    ACTCTXA request = {sizeof request, 0, "m.manifest"};
    HANDLE context = CreateActCtxA(&request), active;
    ULONG_PTR cookie;
    ERR(CreateActCtxW(&absent));
    AddRefActCtx(context), ReleaseActCtx(context);
    IS(ActivateActCtx(context, &cookie) && GetCurrentActCtx(&active) && active == context);
    NT(RtlReleaseActivationContext)(active);
    IS(DeactivateActCtx(0, cookie) && !NT(RtlGetActiveActivationContext)(&active) && !active);
}

static void other_spellings(void) {
    char text[16];
    K32(lstrcpy)(text, "a"), K32(lstrcat)(text, "b"), K32(lstrcpyn)(text + 2, "cde", 3);
    TEXT_OF(K32(lstrcmp)(text, "abcd") + K32(lstrcmpi)(text, "ABCD"), text);
    UNICODE_STRING path;
    void *relative[4];
    IS((BOOLEAN)NT(RtlDosPathNameToRelativeNtPathName_U)(L"C:\\a", &path, NULL, relative));
    TEXT_OF(NT(RtlDosPathNameToRelativeNtPathName_U_WithStatus)(L"C:\\a\\..\\b", &path, NULL, relative), path.Buffer);
    NT(RtlReleaseRelativeName)(relative);

    HANDLE event = CreateEventA(NULL, FALSE, FALSE, NULL), folder;
    IO_STATUS_BLOCK block;
    CreateDirectoryA("watched", NULL);
    folder = CreateFileA("watched", FILE_LIST_DIRECTORY, 7, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OVERLAPPED, NULL);
    HEX(NT(NtNotifyChangeDirectoryFile)(folder, event, NULL, NULL, &block, &answer, 1000, FILE_NOTIFY_CHANGE_DIR_NAME, FALSE));
    CreateDirectoryA("watched\\new", NULL);
    SHOW(WaitForSingleObject(event, INFINITE) + ((FILE_NOTIFY_INFORMATION *)&answer)->Action);

    // GHC's runtime makes this reservation in a 64-bit program.
    char *space = VirtualAlloc(NULL, sizeof space == 8 ? (SIZE_T)(1ull << 40) + (1 << 20) : 1 << 20, MEM_RESERVE | MEM_TOP_DOWN, PAGE_READWRITE);
    IS(space && VirtualAlloc(space, 0x1000, MEM_COMMIT, PAGE_READWRITE) == space && VirtualFree(space, 0, MEM_RELEASE));
}

static void figures(void) {
    DWORD ids[256], size, own = 0;
    IS(K32EnumProcesses(ids, sizeof ids, &size) && find_function("psapi", "EnumProcesses")(ids, sizeof ids, &size));
    for (DWORD i = 0; i < size / 4; i++) own += ids[i] == GetCurrentProcessId();
    SHOW(own);
    HEX(NtQuerySystemInformation(SystemProcessInformation, &answer, sizeof answer, NULL));
    SYSTEM_PROCESS_INFORMATION *process = (void *)&answer;
    while ((DWORD_PTR)process->UniqueProcessId != GetCurrentProcessId()) process = (void *)((BYTE *)process + process->NextEntryOffset);
    TEXT_OF(process->NumberOfThreads, process->ImageName.Buffer);
    IS((DWORD_PTR)((SYSTEM_THREADS *)(process + 1))->ClientId.UniqueThread == GetCurrentThreadId());
    PERFORMANCE_INFORMATION machine;
    IS(K32GetPerformanceInfo(&machine, sizeof machine) && find_function("psapi", "GetPerformanceInfo")(&machine, sizeof machine));
    IS(machine.PageSize == 4096 && machine.PhysicalAvailable <= machine.PhysicalTotal && machine.ThreadCount >= machine.ProcessCount);
    BOOL state = TRUE;
    IS(QueryMemoryResourceNotification(CreateMemoryResourceNotification(LowMemoryResourceNotification), &state) && !state);
    SYSTEM_POWER_STATUS power;
    IS(GetSystemPowerStatus(&power) && power.ACLineStatus != 2);
    DWORD level, flags;
    SHOW(SetProcessShutdownParameters(0x300, 1) * GetProcessShutdownParameters(&level, &flags) * (level + flags));
    SHOW(WTSGetActiveConsoleSessionId());
    char name[32];
    WCHAR wide[32];
    TEXT_OF(DnsHostnameToComputerNameA("HOST", name, (size = 32, &size)), name);
    TEXT_OF(DnsHostnameToComputerNameW(L"HOST", wide, (size = 32, &size)), wide);
    ATOM atom = GlobalAddAtomA("premain-native");
    IS(GlobalAddAtomW(L"premain-native") == atom && GlobalFindAtomA("PREMAIN-native") == GlobalFindAtomW(L"premain-native"));
    TEXT_OF(GlobalGetAtomNameA(atom, name, 32) + GlobalGetAtomNameW(atom, wide, 32), name);
    SHOW(GlobalDeleteAtom(atom) + GlobalDeleteAtom(atom));
}

int main(void) {
    figures(), rights_and_names(), threads(), write_watch(), heap_blocks(), activation_contexts(), other_spellings();
    return 0;
}
