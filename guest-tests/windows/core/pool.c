// Thread pools, registered waits and timer queues.
// @targets mingw
#include "show.h"

static HANDLE done, mutex, semaphore;
static CRITICAL_SECTION section;
static volatile LONG calls, result;

static void CALLBACK on_work(PTP_CALLBACK_INSTANCE instance, void *amount, PTP_WORK work) { InterlockedAdd(&calls, (INT_PTR)amount); }
static void CALLBACK on_timer(PTP_CALLBACK_INSTANCE instance, void *context, PTP_TIMER timer) {
    if (InterlockedIncrement(&calls) == 3) SetEvent(done);
}
static void CALLBACK on_wait(PTP_CALLBACK_INSTANCE instance, void *context, PTP_WAIT wait, TP_WAIT_RESULT why) { result = why, SetEvent(done); }
static void CALLBACK on_signal(void *context, BOOLEAN timed_out) { result = timed_out, SetEvent(done); }
static DWORD WINAPI on_item(void *event) { return SetEvent(event); }
static void CALLBACK hold_locks(PTP_CALLBACK_INSTANCE instance, void *context) {
    result = CallbackMayRunLong(instance);
    EnterCriticalSection(&section), LeaveCriticalSectionWhenCallbackReturns(instance, &section);
    WaitForSingleObject(mutex, INFINITE), ReleaseMutexWhenCallbackReturns(instance, mutex);
    ReleaseSemaphoreWhenCallbackReturns(instance, semaphore, 1);
    FreeLibraryWhenCallbackReturns(instance, LoadLibraryA("kernel32"));
    SetEventWhenCallbackReturns(instance, done);
}

static DWORD finished(void) { return WaitForSingleObject(done, 20000); }

static void modern(HANDLE event) {
    FILETIME soon = {-10000, -1};
    PTP_WORK work = CreateThreadpoolWork(on_work, (void *)2, NULL);
    for (int count = 0; count < 20; count++) SubmitThreadpoolWork(work);
    WaitForThreadpoolWorkCallbacks(work, FALSE), CloseThreadpoolWork(work), SHOW(calls);

    calls = 0;
    PTP_TIMER timer = CreateThreadpoolTimer(on_timer, NULL, NULL);
    SetThreadpoolTimer(timer, &soon, 2, 0), SHOW(IsThreadpoolTimerSet(timer)), SHOW(finished());
    SetThreadpoolTimer(timer, NULL, 0, 0), SHOW(IsThreadpoolTimerSet(timer));
    WaitForThreadpoolTimerCallbacks(timer, TRUE), CloseThreadpoolTimer(timer);

    PTP_WAIT wait = CreateThreadpoolWait(on_wait, NULL, NULL);
    SetThreadpoolWait(wait, event, &soon), finished(), SHOW(result);
    SetThreadpoolWait(wait, event, NULL), SetEvent(event), finished(), SHOW(result);
    WaitForThreadpoolWaitCallbacks(wait, FALSE), CloseThreadpoolWait(wait);

    SHOW(TrySubmitThreadpoolCallback(hold_locks, NULL, NULL)), finished(), SHOW(result);
    SHOW(TryEnterCriticalSection(&section)), SHOW(WaitForSingleObject(mutex, 20000)), SHOW(WaitForSingleObject(semaphore, 20000));

    TP_CALLBACK_ENVIRON environment;
    PTP_POOL pool = CreateThreadpool(NULL);
    PTP_CLEANUP_GROUP group = CreateThreadpoolCleanupGroup();
    SetThreadpoolThreadMaximum(pool, 1), SHOW(SetThreadpoolThreadMinimum(pool, 1));
    InitializeThreadpoolEnvironment(&environment), SetThreadpoolCallbackPool(&environment, pool);
    SetThreadpoolCallbackCleanupGroup(&environment, group, NULL);
    calls = 0;
    for (int count = 0; count < 5; count++) SubmitThreadpoolWork(CreateThreadpoolWork(on_work, (void *)1, &environment));
    CloseThreadpoolCleanupGroupMembers(group, FALSE, NULL), SHOW(calls);
    CloseThreadpoolCleanupGroup(group), CloseThreadpool(pool);
}

static void legacy(HANDLE event) {
    HANDLE key, queue = CreateTimerQueue();
    SHOW(QueueUserWorkItem(on_item, done, 0)), SHOW(finished());
    RegisterWaitForSingleObject(&key, event, on_signal, NULL, INFINITE, 0);
    for (int count = 0; count < 2; count++) SetEvent(event), SHOW(finished()), SHOW(result);
    SHOW(UnregisterWaitEx(key, INVALID_HANDLE_VALUE));
    RegisterWaitForSingleObject(&key, event, on_signal, NULL, 2, WT_EXECUTEONLYONCE), finished(), SHOW(result);
    IS(UnregisterWait(key) || GetLastError() == ERROR_IO_PENDING);
    CreateTimerQueueTimer(&key, queue, on_signal, NULL, 1000000, 0, 0);
    SHOW(ChangeTimerQueueTimer(queue, key, 1, 0)), SHOW(finished()), SHOW(result);
    SHOW(DeleteTimerQueueTimer(queue, key, INVALID_HANDLE_VALUE));
    SHOW(DeleteTimerQueueEx(queue, INVALID_HANDLE_VALUE));
    IS(DeleteTimerQueue(CreateTimerQueue()) || GetLastError() == ERROR_IO_PENDING);
}

int main(void) {
    HANDLE event = CreateEventA(NULL, FALSE, FALSE, NULL);
    done = CreateEventA(NULL, FALSE, FALSE, NULL), mutex = CreateMutexA(NULL, FALSE, NULL);
    semaphore = CreateSemaphoreA(NULL, 0, 1, NULL), InitializeCriticalSection(&section);
    modern(event), legacy(event);
}
