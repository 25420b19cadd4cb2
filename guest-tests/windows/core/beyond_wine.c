// Core functions that Wine 8 lacks or gets wrong, or that would change the host if it ran them.
// @targets mingw
// @status 5
// @spec Microsoft's documentation of each function
// @stdout interrupt time: yes
// @stdout cycles: yes
// @stdout the clock cannot be set: yes
// @stdout dynamic zones: yes
// @stdout one node and one group: yes
// @stdout report flags: yes
// @stdout discard: yes
// @stdout snapshot: yes
// @stdout not a fiber: yes
// @stdout a returning fiber ends its thread: yes
// @stdout one thread is last at a barrier: yes
// @stdout an alert ends a wait: yes
// @stdout a file has one stream: yes
// @stdout offered pages come back: yes
// @stdout setting a pool item says whether it was set: yes
// @stdout an ordinary process: yes
// @stdout a job limits memory: yes
#include "show.h"

static void say(const char *what, BOOL holds) { printf("%s: %s\n", what, holds ? "yes" : "no"); }
static void WINAPI just_return(void *unused) {}
static DWORD WINAPI run_fiber(void *came_back) {
    ConvertThreadToFiber(NULL);
    SwitchToFiber(CreateFiber(0, just_return, NULL));
    return *(BOOL *)came_back = TRUE;
}

static SYNCHRONIZATION_BARRIER barrier;
static DWORD WINAPI count_times_last(void *unused) {
    DWORD count = 0;
    for (int round = 0; round < 50; round++) count += !!EnterSynchronizationBarrier(&barrier, 0);
    return count;
}
static DWORD WINAPI wait_for_alert(void *unused) { return NT(NtDelayExecution)(TRUE, &(LONGLONG){-6000000000}); }

static void later_additions(void) {
    InitializeSynchronizationBarrier(&barrier, 3, -1);
    HANDLE one = start_thread(count_times_last, NULL), other = start_thread(count_times_last, NULL);
    DWORD own = count_times_last(NULL);
    say("one thread is last at a barrier", own + join(one) + join(other) == 50 && DeleteSynchronizationBarrier(&barrier));
    HANDLE sleeper = start_thread(wait_for_alert, NULL);
    while (WaitForSingleObject(sleeper, 10)) NT(NtAlertThread)(sleeper);
    say("an alert ends a wait", join(sleeper) != 0);

    WIN32_FIND_STREAM_DATA stream;
    HANDLE search = FindFirstStreamW(L"beyond_wine.exe", FindStreamInfoStandard, &stream, 0);
    say("a file has one stream", !wcscmp(stream.cStreamName, L"::$DATA") && stream.StreamSize.QuadPart > 0
        && !FindNextStreamW(search, &stream) && GetLastError() == ERROR_HANDLE_EOF && FindClose(search));
    char *page = VirtualAlloc(NULL, 0x1000, MEM_COMMIT, PAGE_READWRITE);
    *page = 5;
    say("offered pages come back", !K32(OfferVirtualMemory)(page, (SIZE_T)0x1000, 4) && !K32(ReclaimVirtualMemory)(page, (SIZE_T)0x1000) && *page == 5);

    FILETIME far_off = {.dwHighDateTime = -100};
    PTP_TIMER timer = CreateThreadpoolTimer((void *)just_return, NULL, NULL);
    PTP_WAIT wait = CreateThreadpoolWait((void *)just_return, NULL, NULL);
    say("setting a pool item says whether it was set", !(BOOL)K32(SetThreadpoolTimerEx)(timer, &far_off, 0, 0)
        && (BOOL)K32(SetThreadpoolTimerEx)(timer, NULL, 0, 0) && !(BOOL)K32(SetThreadpoolWaitEx)(wait, SELF, NULL, NULL)
        && (BOOL)K32(SetThreadpoolWaitEx)(wait, NULL, NULL, NULL));
    BOOL is_critical = TRUE;
    say("an ordinary process", (BOOL)K32(IsProcessCritical)(SELF, &is_critical) && !is_critical
        && CloseHandle(PowerCreateRequest(&(REASON_CONTEXT){0, POWER_REQUEST_CONTEXT_SIMPLE_STRING, {.SimpleReasonString = L"test"}})));

    HANDLE job = CreateJobObjectA(NULL, NULL);
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {{.LimitFlags = JOB_OBJECT_LIMIT_PROCESS_MEMORY}, .ProcessMemoryLimit = 64 << 20};
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits), AssignProcessToJobObject(job, SELF);
    say("a job limits memory", VirtualAlloc(NULL, 8 << 20, MEM_COMMIT, PAGE_READWRITE) && !VirtualAlloc(NULL, 64 << 20, MEM_COMMIT, PAGE_READWRITE));
}

int main(void) {
    ULONG64 first = 0, second = 0, third = 0;
    BASE(QueryUnbiasedInterruptTimePrecise)(&first), BASE(QueryInterruptTime)(&second), BASE(QueryInterruptTimePrecise)(&third);
    say("interrupt time", first && first <= third && second && second <= third);
    say("cycles", QueryThreadCycleTime(GetCurrentThread(), &first) && QueryProcessCycleTime(SELF, &second) && first && second);

    SYSTEMTIME time, local, back;
    GetSystemTime(&time), GetLocalTime(&local);
    say("the clock cannot be set", !SetSystemTime(&time) && !SetLocalTime(&local) && GetLastError() == ERROR_PRIVILEGE_NOT_HELD);
    DYNAMIC_TIME_ZONE_INFORMATION zone = {.Bias = 120};
    time.wHour = 12;
    K32(SystemTimeToTzSpecificLocalTimeEx)(&zone, &time, &local), K32(TzSpecificLocalTimeToSystemTimeEx)(&zone, &local, &back);
    say("dynamic zones", local.wHour == 10 && back.wHour == 12);

    PROCESSOR_NUMBER processor = {0};
    GROUP_AFFINITY affinity;
    USHORT count = 1, group = 9, node = 9;
    UCHAR short_node = 9;
    GetNumaNodeProcessorMask(0, &first), GetNumaNodeProcessorMaskEx(0, &affinity);
    GetNumaProcessorNode(0, &short_node), GetNumaProcessorNodeEx(&processor, &node), GetProcessGroupAffinity(SELF, &count, &group);
    say("one node and one group", first & 1 && affinity.Mask == first && !short_node && !node && count == 1 && !group);

    DWORD flags = 0;
    say("report flags", !K32(WerSetFlags)(1) && !K32(WerGetFlags)(SELF, &flags) && flags == 1);
    char *page = VirtualAlloc(NULL, 0x1000, MEM_COMMIT, PAGE_READWRITE);
    say("discard", BASE(DiscardVirtualMemory)(page, (SIZE_T)0x1000) == ERROR_SUCCESS && !IsBadWritePtr(page, 1));

    struct { DWORD exit_code; void *peb, *affinity; DWORD priority, id, parent_id; char rest[700]; } process;
    HANDLE snapshot;
    K32(PssCaptureSnapshot)(SELF, 0, 0, &snapshot), K32(PssQuerySnapshot)(snapshot, 0, &process, sizeof process);
    say("snapshot", process.id == GetCurrentProcessId() && process.parent_id && !K32(PssFreeSnapshot)(SELF, snapshot));

    say("not a fiber", !ConvertFiberToThread() && GetLastError() == ERROR_ALREADY_THREAD);
    BOOL came_back = FALSE;
    join(start_thread(run_fiber, &came_back));
    say("a returning fiber ends its thread", !came_back);
    later_additions();
    fflush(stdout);
    TerminateProcess(SELF, 5);
}
