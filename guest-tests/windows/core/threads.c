// Starting, controlling and ending threads; TLS, FLS and fibers; and a process that exits under a running thread.
// @targets mingw
// @status 7
#include "show.h"

#ifdef _WIN64
#define PC Rip
#define SP Rsp
#else
#define PC Eip
#define SP Esp
#endif

static volatile LONG spins;
static DWORD slot;
static void *home;

static DWORD WINAPI spin(void *unused) { while (++spins || !unused) {} return 0; }
static DWORD WINAPI sleep_for_ever(void *unused) { Sleep(INFINITE); return 0; }
static DWORD WINAPI exit_with(void *code) { ExitThread((UINT_PTR)code); }
static DWORD WINAPI exit_natively(void *code) { return NT(RtlExitUserThread)(code); }
static DWORD WINAPI read_slot(void *unused) { return (UINT_PTR)TlsGetValue(slot); }
static DWORD WINAPI set_fiber_slot(void *value) { return FlsSetValue(slot, value); }
static void WINAPI on_release(void *value) { printf("FLS callback: %s\n", (char *)value); }
static void diverted(void) { ExitThread(99); }

static void control(void) {
    DWORD id, code;
    HANDLE thread = CreateThread(NULL, 0, exit_with, (void *)5, CREATE_SUSPENDED, &id);
    IS(GetThreadId(thread) == id && GetProcessIdOfThread(thread) == GetCurrentProcessId());
    IS(GetThreadId(OpenThread(THREAD_ALL_ACCESS, FALSE, id)) == id);
    GetExitCodeThread(thread, &code), SHOW(code);
    SHOW(SuspendThread(thread)), SHOW(ResumeThread(thread)), SHOW(WaitForSingleObject(thread, 10));
    SHOW(ResumeThread(thread)), SHOW(join(thread));
    SHOW(join(start_thread(exit_natively, (void *)6)));

    thread = start_thread(spin, NULL);
    while (!spins) Sleep(1);
    CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
    SHOW(SuspendThread(thread)), SHOW(GetThreadContext(thread, &context));
    LONG before = spins;
    Sleep(10), IS(spins == before), IS(context.PC - (UINT_PTR)spin < 64);
    context.PC = (UINT_PTR)diverted, context.SP = (context.SP & ~15) - 0x100 - sizeof(void *);
    SHOW(SetThreadContext(thread, &context)), ResumeThread(thread), SHOW(join(thread));
    thread = start_thread(sleep_for_ever, NULL);
    Sleep(20), SHOW(TerminateThread(thread, 42)), SHOW(join(thread));
}

static void properties(void) {
    HANDLE self = GetCurrentThread(), process = OpenProcess(PROCESS_ALL_ACCESS, FALSE, GetCurrentProcessId());
    ULONG_PTR low, high, own, all;
    FILETIME created, exited, kernel, user;
    WCHAR *name;
    DWORD number = 0x8000;
    BOOL wow64;
    USHORT machine, native;
    GetCurrentThreadStackLimits(&low, &high), IS(low < (ULONG_PTR)&low && (ULONG_PTR)&low < high);
    SHOW(SetThreadStackGuarantee(&number));
    SHOW(SetThreadPriority(self, 2)), SHOW(GetThreadPriority(self)), ERR(SetThreadPriority(self, 9));
    IS(SetThreadPriorityBoost(self, TRUE) && SetProcessPriorityBoost(SELF, TRUE) && SetThreadIdealProcessor(self, 0) != -1);
    IS(GetProcessAffinityMask(SELF, &own, &all) && SetThreadAffinityMask(self, own) && SetProcessAffinityMask(SELF, own));
    HEX(BASE(SetThreadDescription)(self, L"first")), TEXT_OF(BASE(GetThreadDescription)(self, &name), name);
    IS(GetThreadTimes(self, &created, &exited, &kernel, &user) && created.dwHighDateTime);
    IS(GetProcessTimes(process, &created, &exited, &kernel, &user) && created.dwHighDateTime);
    IS(GetProcessId(process) == GetCurrentProcessId());
    GetExitCodeProcess(process, &number), SHOW(number);
    ProcessIdToSessionId(GetCurrentProcessId(), &number), SHOW(number);
    SetPriorityClass(SELF, IDLE_PRIORITY_CLASS), HEX(GetPriorityClass(SELF));
    IS(IsWow64Process(SELF, &wow64) && wow64 == (sizeof(void *) == 4));
    K32(IsWow64Process2)(SELF, &machine, &native), HEX(native);
    ERR(OpenProcess(SYNCHRONIZE, FALSE, 0x7ffffff0));
    ERR(TerminateProcess(self, 1)), HEX(NT(NtTerminateProcess)(self, 1));
    PROCESS_BASIC_INFORMATION basic;
    void *fields[sizeof(void *) == 4 ? 7 : 6];
    NT(NtQueryInformationProcess)(SELF, 0, &basic, sizeof basic, NULL), IS(basic.PebBaseAddress == (void *)NT(RtlGetCurrentPeb)());
    NT(NtQueryInformationThread)(self, 0, fields, sizeof fields, NULL), IS(fields[1] == NtCurrentTeb());
}

static void storage(void) {
    for (int count = 0; count < 100; count++) slot = TlsAlloc();
    IS(slot >= 64), ERR(TlsGetValue(slot));
    SHOW(TlsSetValue(slot, (void *)3)), ERR(TlsGetValue(slot)), SHOW(join(start_thread(read_slot, NULL)));
    SHOW(TlsFree(slot)), ERR(TlsFree(slot)), IS(TlsAlloc() == slot), SHOW(TlsGetValue(slot));
    ERR(TlsGetValue(5000)), ERR(TlsSetValue(5000, NULL));
    NT(RtlSetLastWin32Error)(5), NT(RtlRestoreLastWin32Error)(GetLastError() + 1), SHOW(NT(RtlGetLastWin32Error)());
    SHOW(NT(RtlNtStatusToDosError)(0xc0000034)), SHOW(NT(RtlNtStatusToDosErrorNoTeb)(0xc000014b));
    slot = FlsAlloc(on_release);
    FlsSetValue(slot, "main"), join(start_thread(set_fiber_slot, "thread")), puts(FlsGetValue(slot));
    SHOW(FlsFree(slot)), ERR(FlsFree(slot));
}

static void WINAPI count_up(void *name) {
    FlsSetValue(slot, name);
    for (int count = 0; count < 2; count++) {
        printf("%s %d %s\n", (char *)GetFiberData(), count, (char *)FlsGetValue(slot));
        SwitchToFiber(home);
    }
}

static DWORD WINAPI adopt(void *fiber) {
    home = ConvertThreadToFiberEx(NULL, 0);
    SwitchToFiber(fiber);
    return ConvertFiberToThread();
}

static void fibers(void) {
    slot = FlsAlloc(on_release);
    SHOW(IsThreadAFiber()), home = ConvertThreadToFiber(NULL), SHOW(IsThreadAFiber()), ERR(ConvertThreadToFiber(NULL));
    void *red = CreateFiber(0, count_up, "red"), *blue = CreateFiberEx(0, 1 << 18, 0, count_up, "blue");
    SwitchToFiber(red), SwitchToFiber(blue), SwitchToFiber(red), DeleteFiber(red);
    SHOW(join(start_thread(adopt, blue))), DeleteFiber(blue);
    SHOW(ConvertFiberToThread());
}

int main(void) {
    control(), properties(), storage(), fibers();
    start_thread(spin, NULL);
    fflush(stdout);
    NT(RtlExitUserProcess)(7);
}
