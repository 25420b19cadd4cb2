// ntdll's own ways to raise and continue, and stack backtraces.
// @targets mingw
// @flags -fno-omit-frame-pointer -fno-optimize-sibling-calls
// @link -lntdll
// @like[mingw32] mingw64 because the 32-bit backtrace of Wine 8 starts one frame off
#include <stdio.h>
#include <windows.h>

#ifdef _WIN64
#define PC Rip
#else
#define PC Eip
#endif

void *NTAPI RtlAddVectoredExceptionHandler(ULONG, PVECTORED_EXCEPTION_HANDLER);
ULONG NTAPI RtlRemoveVectoredExceptionHandler(void *);
void NTAPI RtlRaiseException(EXCEPTION_RECORD *), DbgBreakPoint(void);
LONG NTAPI NtContinue(CONTEXT *, BOOLEAN);

static int use_nt_continue;

static LONG CALLBACK handler(EXCEPTION_POINTERS *pointers) {
    printf("exception %lx\n", pointers->ExceptionRecord->ExceptionCode);
    if (pointers->ExceptionRecord->ExceptionCode == EXCEPTION_BREAKPOINT) pointers->ContextRecord->PC++;
    if (use_nt_continue) NtContinue(pointers->ContextRecord, FALSE);
    return EXCEPTION_CONTINUE_EXECUTION;
}

__attribute__((noinline)) static void innermost(void *outer_return) {
    void *frames[2];
    int count = RtlCaptureStackBackTrace(1, 2, frames, NULL);
    printf("%d frames: %d %d\n", count, frames[0] == __builtin_return_address(0), frames[1] == outer_return);
}

__attribute__((noinline)) static void middle(void) { innermost(__builtin_return_address(0)); }

int main(void) {
    void *registered = RtlAddVectoredExceptionHandler(1, handler);
    EXCEPTION_RECORD record = {0x600};
    RtlRaiseException(&record);
    DebugBreak();
    DbgBreakPoint();
    use_nt_continue = 1;
    RaiseException(0x601, 0, 0, NULL);
    printf("removed %lu\n", RtlRemoveVectoredExceptionHandler(registered));
    middle();
    return 0;
}
