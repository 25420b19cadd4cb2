// Handles, names, events, semaphores, mutexes, timers and waits.
// @targets mingw
#include "show.h"

static HANDLE pair[2];
static DWORD WINAPI wait_for(void *handle) { return WaitForSingleObject(handle, 20000); }
static DWORD WINAPI wait_for_both(void *unused) { return WaitForMultipleObjects(2, pair, TRUE, 20000); }
static void CALLBACK on_apc(ULONG_PTR value) { printf("APC %d\n", (int)value); }
static void CALLBACK on_timer(void *value, DWORD low, DWORD high) { printf("timer routine %s %d\n", (char *)value, high > 0); }

static void handles(void) {
    SECURITY_ATTRIBUTES inheritable = {sizeof inheritable, NULL, TRUE};
    HANDLE event = CreateEventA(&inheritable, FALSE, FALSE, NULL), copy, other;
    DWORD flags, before, after;
    GetHandleInformation(event, &flags), SHOW(flags);
    GetProcessHandleCount(SELF, &before);
    SHOW(DuplicateHandle(SELF, event, SELF, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS));
    IS(GetProcessHandleCount(SELF, &after) && after >= before);
    GetHandleInformation(copy, &flags), SHOW(flags);
    SHOW((BOOL)BASE(CompareObjectHandles)(event, copy));
    SetHandleInformation(copy, HANDLE_FLAG_PROTECT_FROM_CLOSE, -1);
    ERR(CloseHandle(copy));
    SetHandleInformation(copy, HANDLE_FLAG_PROTECT_FROM_CLOSE, 0);
    HEX(NT(NtDuplicateObject)(SELF, copy, SELF, &other, 0, 0, DUPLICATE_SAME_ACCESS | DUPLICATE_CLOSE_SOURCE));
    union { UNICODE_STRING name; char room[512]; } type;
    TEXT_OF(NT(NtQueryObject)(other, 2, &type, sizeof type, NULL), type.name.Buffer);
    HEX(NT(NtClose)(other));
    HEX(NT(NtClose)(other));
    ERR(WaitForSingleObject(other, 0));
    ERR(ReleaseMutex(event));
    SHOW(SetHandleCount(50));
}

static void names(void) {
    ERR(!!CreateEventW(NULL, TRUE, TRUE, L"core-event"));
    ERR(!!CreateEventExA(NULL, "Local\\core-event", 0, EVENT_ALL_ACCESS));
    ERR(CreateMutexA(NULL, FALSE, "core-event"));
    SHOW(WaitForSingleObject(OpenEventA(SYNCHRONIZE, FALSE, "core-event"), 0));
    ERR(OpenEventW(SYNCHRONIZE, FALSE, L"core-missing"));
    AnyFunction last_status = NT(RtlGetLastNtStatus);
    HEX((OpenEventW(SYNCHRONIZE, FALSE, L"core-missing"), last_status()));
    CloseHandle(CreateMutexExW(NULL, L"core-mutex", 0, MUTEX_ALL_ACCESS));
    ERR(OpenMutexA(SYNCHRONIZE, FALSE, "core-mutex"));
    IS(CreateMutexExA(NULL, "core-mutex", 0, MUTEX_ALL_ACCESS) && OpenMutexW(SYNCHRONIZE, FALSE, L"core-mutex"));
    IS(CreateSemaphoreExA(NULL, 1, 1, "core-a", 0, SYNCHRONIZE) && OpenSemaphoreW(SYNCHRONIZE, FALSE, L"core-a"));
    IS(CreateSemaphoreExW(NULL, 1, 1, L"core-b", 0, SYNCHRONIZE) && OpenSemaphoreA(SYNCHRONIZE, FALSE, "core-b"));
    IS(CreateWaitableTimerA(NULL, FALSE, "core-c") && OpenWaitableTimerW(SYNCHRONIZE, FALSE, L"core-c"));
    IS(CreateWaitableTimerExA(NULL, "core-d", 0, SYNCHRONIZE) && OpenWaitableTimerA(SYNCHRONIZE, FALSE, "core-d"));
}

static void events_and_semaphores(void) {
    HANDLE event = CreateEventExW(NULL, NULL, CREATE_EVENT_INITIAL_SET, EVENT_ALL_ACCESS), native;
    HANDLE semaphore = CreateSemaphoreW(NULL, 1, 2, NULL);
    LONG before;
    pair[0] = event, pair[1] = semaphore;
    SHOW(WaitForMultipleObjects(2, pair, FALSE, 0));
    SHOW(WaitForMultipleObjects(2, pair, TRUE, 1));
    SHOW(WaitForMultipleObjectsEx(2, pair, FALSE, 0, FALSE));
    SHOW(WaitForMultipleObjects(2, pair, FALSE, 1));
    ERR(WaitForMultipleObjects(0, pair, FALSE, 0));
    HANDLE waiter = start_thread(wait_for_both, NULL);
    SetEvent(event);
    SHOW(ReleaseSemaphore(semaphore, 2, &before)), SHOW(before);
    SHOW(join(waiter));
    SHOW(WaitForSingleObject(event, 0));
    ERR(ReleaseSemaphore(semaphore, 2, NULL));
    ERR(CreateSemaphoreA(NULL, 3, 2, NULL));
    SHOW(SignalObjectAndWait(event, semaphore, 0, FALSE));
    SHOW(ResetEvent(event) && PulseEvent(event)), SHOW(WaitForSingleObject(event, 0));

    LARGE_INTEGER soon = {.QuadPart = -10000};
    HEX(NT(NtCreateEvent)(&native, EVENT_ALL_ACCESS, NULL, 0, FALSE));
    HEX(NT(NtWaitForSingleObject)(native, FALSE, &soon));
    NT(NtSetEvent)(native, &before), SHOW(before);
    HEX(NT(NtWaitForMultipleObjects)(1, &native, 1, FALSE, NULL));
    NT(NtResetEvent)(native, &before), SHOW(before);
    HEX(NT(NtClearEvent)(native));
    HEX(NT(NtDelayExecution)(FALSE, &soon));
}

static void mutexes(void) {
    HANDLE mutex = CreateMutexW(NULL, TRUE, NULL), waiter = start_thread(wait_for, mutex);
    SHOW(WaitForSingleObject(mutex, 0));
    SHOW(ReleaseMutex(mutex)), SHOW(WaitForSingleObject(waiter, 20));
    SHOW(ReleaseMutex(mutex)), SHOW(join(waiter));
    ERR(ReleaseMutex(mutex));
    SHOW(WaitForSingleObject(mutex, 0));
    SHOW(WaitForSingleObject(mutex, 0));
}

static void timers_and_apcs(void) {
    LARGE_INTEGER soon = {.QuadPart = -50000}, never = {.QuadPart = -36000000000};
    HANDLE timer = CreateWaitableTimerExW(NULL, NULL, 0, TIMER_ALL_ACCESS), waiter = start_thread(wait_for, timer);
    SHOW(SetWaitableTimer(timer, &soon, 5, NULL, NULL, FALSE));
    SHOW(join(waiter)), SHOW(WaitForSingleObject(timer, 20000));
    SetWaitableTimerEx(timer, &never, 0, NULL, NULL, NULL, 0);
    SHOW(CancelWaitableTimer(timer));
    timer = CreateWaitableTimerW(NULL, TRUE, NULL);
    SetWaitableTimer(timer, &soon, 0, on_timer, "fired", FALSE);
    SHOW(SleepEx(20000, TRUE));
    SHOW(WaitForSingleObject(timer, 0));
    QueueUserAPC(on_apc, GetCurrentThread(), 1), QueueUserAPC(on_apc, GetCurrentThread(), 2);
    SHOW(SleepEx(1, FALSE));
    SHOW(WaitForSingleObjectEx(pair[0], INFINITE, TRUE));
    QueueUserAPC(on_apc, GetCurrentThread(), 3);
    HEX(NT(NtTestAlert)());
}

int main(void) {
    handles(), names(), events_and_semaphores(), mutexes(), timers_and_apcs();
}
