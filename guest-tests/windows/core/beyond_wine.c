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
#include "show.h"

static void say(const char *what, BOOL holds) { printf("%s: %s\n", what, holds ? "yes" : "no"); }
static void WINAPI just_return(void *unused) {}
static DWORD WINAPI run_fiber(void *came_back) {
    ConvertThreadToFiber(NULL);
    SwitchToFiber(CreateFiber(0, just_return, NULL));
    return *(BOOL *)came_back = TRUE;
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
    fflush(stdout);
    TerminateProcess(SELF, 5);
}
