// The locks that live in a program's own memory, alone and under contention.
// @targets mingw
// @link -lsynchronization
#include "show.h"

enum { THREADS = 4, ROUNDS = 3000 };
static CRITICAL_SECTION section;
static SRWLOCK slim;
static CONDITION_VARIABLE changed;
static INIT_ONCE once;
static HANDLE keyed;
static volatile LONG in_section, in_slim, torn, turn, initialized, flag;

static void add_slowly(volatile LONG *counter) {
    LONG value = *counter;
    if (value % 500 == 0) SwitchToThread();
    *counter = value + 1;
}

static BOOL CALLBACK initialize(INIT_ONCE *once, void *succeed, void **context) {
    Sleep(2), initialized++;
    *context = (void *)0x40;
    return succeed != NULL;
}

static DWORD WINAPI contend(void *argument) {
    void *context;
    InitOnceExecuteOnce(&once, initialize, &once, &context);
    for (int round = 0; round < ROUNDS; round++) {
        EnterCriticalSection(&section), add_slowly(&in_section), LeaveCriticalSection(&section);
        AcquireSRWLockExclusive(&slim), add_slowly(&in_slim), add_slowly(&in_slim), ReleaseSRWLockExclusive(&slim);
        AcquireSRWLockShared(&slim), InterlockedOr(&torn, in_slim & 1), ReleaseSRWLockShared(&slim);
    }
    EnterCriticalSection(&section);
    while (turn != (INT_PTR)argument) SleepConditionVariableCS(&changed, &section, INFINITE);
    printf("turn %ld, context %#x\n", turn++, (int)(INT_PTR)context);
    LeaveCriticalSection(&section);
    WakeAllConditionVariable(&changed);
    return 0;
}

static DWORD WINAPI try_section(void *unused) { return TryEnterCriticalSection(&section); }
static DWORD WINAPI wait_for_key(void *key) { return NT(NtWaitForKeyedEvent)(keyed, key, FALSE, NULL); }
static DWORD WINAPI wait_for_alert(void *unused) { return NT(NtWaitForAlertByThreadId)(NULL, NULL); }
static DWORD WINAPI wait_for_flag(void *unused) {
    for (LONG zero = 0; !flag;) WaitOnAddress(&flag, &zero, sizeof flag, INFINITE);
    return flag;
}

static void alone(void) {
    CRITICAL_SECTION other;
    SHOW(InitializeCriticalSectionEx(&other, 0, 0)), DeleteCriticalSection(&other);
    SHOW(InitializeCriticalSectionAndSpinCount(&other, 0)), SHOW(SetCriticalSectionSpinCount(&other, 0));
    EnterCriticalSection(&section), SHOW(TryEnterCriticalSection(&section)), SHOW(section.RecursionCount);
    IS(section.OwningThread == (HANDLE)(UINT_PTR)GetCurrentThreadId());
    SHOW(join(start_thread(try_section, NULL)));
    LeaveCriticalSection(&section);
    ERR(SleepConditionVariableCS(&changed, &section, 1));
    LeaveCriticalSection(&section), SHOW(section.LockCount);
    SHOW(TryAcquireSRWLockShared(&slim)), SHOW(TryAcquireSRWLockExclusive(&slim));
    WakeConditionVariable(&changed);
    ERR(SleepConditionVariableSRW(&changed, &slim, 1, CONDITION_VARIABLE_LOCKMODE_SHARED));
    ReleaseSRWLockShared(&slim);

    INIT_ONCE staged;
    void *context = NULL;
    BOOL pending;
    InitOnceInitialize(&staged);
    ERR(InitOnceBeginInitialize(&staged, INIT_ONCE_CHECK_ONLY, &pending, &context));
    SHOW(InitOnceExecuteOnce(&staged, initialize, NULL, &context));
    InitOnceBeginInitialize(&staged, INIT_ONCE_ASYNC, &pending, &context), SHOW(pending);
    ERR(InitOnceBeginInitialize(&staged, 0, &pending, &context));
    SHOW(InitOnceComplete(&staged, INIT_ONCE_ASYNC, (void *)8));
    ERR(InitOnceComplete(&staged, INIT_ONCE_ASYNC, (void *)16));
    InitOnceBeginInitialize(&staged, 0, &pending, &context), SHOW(pending), SHOW(context);
}

static void native(void) {
    LARGE_INTEGER soon = {.QuadPart = -10000};
    CRITICAL_SECTION other;
    NT(RtlInitializeCriticalSection)(&other), NT(RtlEnterCriticalSection)(&other);
    SHOW((BOOL)NT(RtlTryEnterCriticalSection)(&other));
    NT(RtlLeaveCriticalSection)(&other), SHOW(other.RecursionCount);
    NT(RtlLeaveCriticalSection)(&other), HEX(NT(RtlDeleteCriticalSection)(&other));
    NT(RtlInitializeSRWLock)(&slim), NT(RtlInitializeConditionVariable)(&changed);
    NT(RtlAcquireSRWLockExclusive)(&slim), SHOW((BYTE)NT(RtlTryAcquireSRWLockShared)(&slim));
    NT(RtlWakeConditionVariable)(&changed), NT(RtlWakeAllConditionVariable)(&changed);
    HEX(NT(RtlSleepConditionVariableSRW)(&changed, &slim, &soon, 0));
    NT(RtlReleaseSRWLockExclusive)(&slim), NT(RtlAcquireSRWLockShared)(&slim), NT(RtlReleaseSRWLockShared)(&slim);
    SHOW((BYTE)NT(RtlTryAcquireSRWLockExclusive)(&slim));

    LONG zero = 0;
    ERR(WaitOnAddress(&flag, &zero, 4, 1));
    ERR(WaitOnAddress(&flag, &zero, 3, 1));
    HEX(NT(RtlWaitOnAddress)(&flag, &zero, (SIZE_T)4, &soon));
    AnyFunction wakers[] = {BASE(WakeByAddressSingle), BASE(WakeByAddressAll), NT(RtlWakeAddressSingle), NT(RtlWakeAddressAll)};
    for (int index = 0; index < 4; index++) {
        flag = 0;
        HANDLE waiter = start_thread(wait_for_flag, NULL);
        Sleep(3), flag = index + 1, wakers[index](&flag);
        SHOW(join(waiter));
    }
    HEX(NT(NtCreateKeyedEvent)(&keyed, GENERIC_READ | GENERIC_WRITE, NULL, 0));
    HEX(NT(NtReleaseKeyedEvent)(keyed, &keyed, FALSE, &soon));
    HANDLE waiter = start_thread(wait_for_key, &keyed);
    HEX(NT(NtReleaseKeyedEvent)(keyed, &keyed, FALSE, NULL)), HEX(join(waiter));
    waiter = start_thread(wait_for_alert, NULL);
    NT(NtYieldExecution)();
    HEX(NT(NtAlertThreadByThreadId)((UINT_PTR)GetThreadId(waiter))), HEX(join(waiter));
}

static void lists(void) {
    static SLIST_HEADER head;
    static SLIST_ENTRY entries[4];
    InitializeSListHead(&head);
    SHOW(InterlockedPushEntrySList(&head, entries)), SHOW(InterlockedPushEntrySList(&head, entries + 1) - entries);
    entries[3].Next = entries + 2;
    K32(InterlockedPushListSListEx)(&head, entries + 3, entries + 2, 2), SHOW(QueryDepthSList(&head));
    SHOW(InterlockedPopEntrySList(&head) - entries);
    SHOW(InterlockedFlushSList(&head)->Next - entries), SHOW(InterlockedPopEntrySList(&head));
    NT(RtlInitializeSListHead)(&head), NT(RtlInterlockedPushEntrySList)(&head, entries);
    IS((void *)NT(RtlFirstEntrySList)(&head) == entries && (WORD)NT(RtlQueryDepthSList)(&head) == 1);
    IS((void *)NT(RtlInterlockedPopEntrySList)(&head) == entries && !NT(RtlInterlockedFlushSList)(&head));
#ifndef _WIN64
    LONGLONG value = 5;
    SHOW(K32(InterlockedIncrement)(&value)), SHOW(K32(InterlockedDecrement)(&value));
    SHOW(K32(InterlockedExchangeAdd)(&value, 2)), SHOW(K32(InterlockedExchange)(&value, 9));
    SHOW(K32(InterlockedCompareExchange)(&value, 1, 9));
    SHOW(K32(InterlockedCompareExchange64)(&value, 3LL << 32, 1LL)), SHOW(value >> 32);
#endif
}

int main(void) {
    HANDLE threads[THREADS];
    InitializeCriticalSection(&section), InitializeSRWLock(&slim), InitializeConditionVariable(&changed);
    for (INT_PTR index = 0; index < THREADS; index++) threads[index] = start_thread(contend, (void *)(THREADS - 1 - index));
    WaitForMultipleObjects(THREADS, threads, TRUE, INFINITE);
    SHOW(in_section), SHOW(in_slim), SHOW(torn), SHOW(initialized);
    alone(), native(), lists();
}
