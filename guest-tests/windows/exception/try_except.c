// The order of vectored handlers, filters, __finally and __except blocks, also when they raise again.
// @targets msvc
// @like[msvc64] msvc32 because the 64-bit handler of Wine 8 runs __finally blocks that enclose the target
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#define NOINLINE __declspec(noinline)
unsigned long _exception_code(void);
void *_exception_info(void);

static int *volatile nowhere;
NOINLINE static void crash(void) { *nowhere = 1; }

static int filter(const char *name, EXCEPTION_POINTERS *pointers, int verdict) {
    EXCEPTION_RECORD *record = pointers->ExceptionRecord;
    printf("  filter %s: %lx, flags %lx\n", name, record->ExceptionCode, record->ExceptionFlags & 1);
    return verdict;
}
#define FILTER(name, verdict) filter(name, GetExceptionInformation(), verdict)

static LONG CALLBACK first(EXCEPTION_POINTERS *pointers) { return filter("vectored first", pointers, 0); }
static LONG CALLBACK last(EXCEPTION_POINTERS *pointers) { return filter("vectored last", pointers, 0); }

NOINLINE static void inner(void) {
    __try {
        __try { crash(); } __except (FILTER("inner", 0)) { puts("wrong"); }
    } __finally { printf("  inner finally, abnormal %d\n", AbnormalTermination()); }
}

static void nested(void) {
    void *handlers[] = {AddVectoredExceptionHandler(0, last), AddVectoredExceptionHandler(1, first)};
    __try {
        __try {
            __try { inner(); } __finally { puts("  middle finally"); }
        } __except (FILTER("outer", 1)) { printf("  handled %lx\n", GetExceptionCode()); }
    } __finally { printf("  outer finally, abnormal %d\n", AbnormalTermination()); }
    for (int i = 0; i < 3; i++) printf("  removed %lu\n", RemoveVectoredExceptionHandler(handlers[i % 2]));
}

static int show_parameters(EXCEPTION_POINTERS *pointers) {
    EXCEPTION_RECORD *record = pointers->ExceptionRecord;
    printf("  %lu parameters, the last %d\n", record->NumberParameters, (int)record->ExceptionInformation[record->NumberParameters - 1]);
    return EXCEPTION_CONTINUE_EXECUTION;
}

static void continuing(void) {
    static const ULONG_PTR parameters[20] = {1, 2, 3, [14] = 15};
    __try {
        RaiseException(0x100, 0, 3, parameters);
        RaiseException(0x100, 0, 20, parameters);
        puts("  continued");
    } __except (show_parameters(GetExceptionInformation())) { puts("wrong"); }
}

static void noncontinuable(void) {
    __try {
        __try {
            RaiseException(0x200, EXCEPTION_NONCONTINUABLE, 0, NULL);
        } __except (FILTER("inner", GetExceptionCode() == 0x200 ? -1 : 0)) { puts("wrong"); }
    } __except (FILTER("outer", 1)) { puts("  handled"); }
}

NOINLINE static int guarded_filter(void) {
    __try { crash(); } __except (FILTER("within the filter", 1)) { puts("  handled within the filter"); }
    return 1;
}

static void handled_in_filter(void) {
    __try { RaiseException(0x300, 0, 0, NULL); } __except (guarded_filter()) { puts("  handled"); }
}

static int crashing_comparison(const void *a, const void *b) {
    __try { crash(); } __finally { puts("  comparison's finally"); }
    return 0;
}

static void through_a_callback(void) {
    int numbers[] = {2, 1};
    for (volatile int round = 0; round < 2; round++) {
        __try { qsort(numbers, 2, sizeof *numbers, crashing_comparison); } __except (1) { puts("  handled"); }
    }
}

static void in_a_system_function(void) {
    size_t (*volatile length)(const char *) = strlen;
    __try { length((const char *)16); } __except (FILTER("strlen", 1)) { puts("  handled"); }
}

NOINLINE static int recurse(volatile char *previous) {
    volatile char frame[500];
    frame[0] = *previous;
    return frame[0] ? 0 : recurse(frame) + frame[1];
}

static void overflow(void) {
    char zero = 0;
    __try { recurse(&zero); } __except (GetExceptionCode() == EXCEPTION_STACK_OVERFLOW) { puts("  overflowed"); }
}

int main(void) {
#define RUN(test) puts(#test); test()
    RUN(nested);
    RUN(continuing);
    RUN(noncontinuable);
    RUN(handled_in_filter);
    RUN(through_a_callback);
    RUN(in_a_system_function);
    RUN(overflow);
    return 0;
}
