// Unwinding through generated code, walking the stack by hand, and consolidating unwinds.
// @targets msvc64
#include <stdio.h>
#include <string.h>
#include <windows.h>

// push rbx; sub rsp, 32; xor ebx, ebx; call rcx; nop; add rsp, 32; pop rbx; ret
static const BYTE CODE[] = {0x53, 0x48, 0x83, 0xec, 0x20, 0x31, 0xdb, 0xff, 0xd1, 0x90, 0x48, 0x83, 0xc4, 0x20, 0x5b, 0xc3};
static const BYTE UNWIND_INFO[] = {1, 5, 2, 0, 5, 0x32, 1, 0x30};
static RUNTIME_FUNCTION table[] = {{0x10, 0x10 + sizeof CODE, 0x100}};
static BYTE *generated;
#define BASE ((ULONG_PTR)generated)

static void raise(void) { RaiseException(0x500, 0, 0, NULL); }

static void show_lookup(const char *title) {
    ULONG_PTR base = 0;
    RUNTIME_FUNCTION *found = RtlLookupFunctionEntry(BASE + 0x15, &base, NULL);
    printf("%s: found %d", title, found == table && base == BASE);
    if (found) {
        __try { ((void (*)(void (*)(void)))(generated + 0x10))(raise); } __except (1) { printf(", unwound through it"); }
    }
    puts("");
}

static RUNTIME_FUNCTION *provide(DWORD64 pc, void *argument) { return argument; }

static void registration(void) {
    show_lookup("unregistered");
    RtlAddFunctionTable(table, 1, BASE);
    show_lookup("table");
    printf("deleted %d", RtlDeleteFunctionTable(table));
    printf(" %d\n", RtlDeleteFunctionTable(table));
    printf("untagged callback %d\n", RtlInstallFunctionTableCallback(BASE, BASE, 4096, provide, table, NULL));
    RtlInstallFunctionTableCallback(BASE | 3, BASE, 4096, provide, table, NULL);
    show_lookup("callback");
    RtlDeleteFunctionTable((RUNTIME_FUNCTION *)(BASE | 3));
    void *growable;
    RtlAddGrowableFunctionTable(&growable, table, 0, 1, BASE, BASE + 4096);
    show_lookup("empty growable");
    RtlGrowFunctionTable(growable, 1);
    show_lookup("grown");
    RtlDeleteGrowableFunctionTable(growable);
    show_lookup("deleted");
}

static void every_instruction(void) {
    static const struct { int offset, depth; } points[] = {{0, 0}, {1, 1}, {5, 5}, {9, 5}, {10, 5}, {14, 1}, {15, 0}};
    ULONG_PTR stack[] = {0, 0, 0, 0, 111, 222}, establisher;
    for (int i = 0; i < 7; i++) {
        CONTEXT context = {.Rsp = (ULONG_PTR)(stack + 5 - points[i].depth)};
        KNONVOLATILE_CONTEXT_POINTERS saved = {0};
        void *data;
        RtlVirtualUnwind(0, BASE, BASE + 0x10 + points[i].offset, table, &context, &data, &establisher, &saved);
        printf("at %d: rip %d, rbx %d from the stack %d, rsp %d\n", points[i].offset, (int)context.Rip, (int)context.Rbx,
               saved.IntegerContext[3] == stack + 4, (int)((ULONG_PTR *)context.Rsp - stack));
    }
}

static void *consolidated(EXCEPTION_RECORD *record) {
    printf("callback with %d\n", (int)record->ExceptionInformation[1]);
    return (void *)record->ExceptionInformation[2];
}

// Returns to its caller by an unwind, as the runtime does after a catch block.
__declspec(noinline) static int leave_by_unwinding(int consolidate) {
    CONTEXT context, scratch;
    ULONG_PTR base, frame, return_address = 0;
    void *data;
    RtlCaptureContext(&context);
    for (int level = 0; level < 2; level++) {
        return_address = context.Rip;
        RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(context.Rip, &base, NULL);
        RtlVirtualUnwind(0, base, context.Rip, function, &context, &data, &frame, NULL);
    }
    EXCEPTION_RECORD record = {STATUS_UNWIND_CONSOLIDATE, 0, NULL, NULL, 3, {(ULONG_PTR)consolidated, 77, return_address}};
    __try {
        if (consolidate) RtlUnwindEx((void *)frame, NULL, &record, (void *)42, &scratch, NULL);
        RtlUnwind((void *)frame, (void *)return_address, NULL, (void *)43);
    } __finally { puts("finally"); }
    return 0;
}

int main(void) {
    generated = VirtualAlloc(NULL, 4096, MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    memcpy(generated + 0x10, CODE, sizeof CODE);
    memcpy(generated + 0x100, UNWIND_INFO, sizeof UNWIND_INFO);
    registration();
    every_instruction();
    int (*volatile leave)(int) = leave_by_unwinding;
    printf("returned %d\n", leave(1));
    printf("returned %d\n", leave(0));

    static volatile int passes;
    CONTEXT context;
    RtlCaptureContext(&context);
    if (++passes < 3) RtlRestoreContext(&context, NULL);
    printf("passes %d\n", passes);
    return 0;
}
