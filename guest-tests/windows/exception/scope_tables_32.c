// The 32-bit scope handlers and their helpers, on frames that are built by hand: Clang emits only _except_handler3.
// @targets mingw32
// @flags -fno-omit-frame-pointer
#include <setjmp.h>
#include <stdio.h>
#include <windows.h>

typedef struct { int enclosing; int (*filter)(void); void (*block)(void); } Scope;
typedef struct { DWORD cookie; void *esp; EXCEPTION_POINTERS *pointers; void *next, *handler; DWORD table; int level; } Frame;
#define REGISTRATION(frame) (&(frame)->next)

static HMODULE runtime;
#define CALL(name, type, ...) ((type (*)())(void *)GetProcAddress(runtime, #name))(__VA_ARGS__)

static DWORD cookie = 0x12345678;
static Frame *current;
static void *escape[5];

static void __fastcall check_cookie(DWORD found) { if (found != cookie) puts("  wrong cookie"); }
static int handler4(void *record, void *frame, void *context, void *dispatcher) {
    return CALL(_except_handler4_common, int, &cookie, check_cookie, record, frame, context, dispatcher);
}

static void finally(void) { printf("  finally, level now %d\n", current->level); }
static int decline(void) { return printf("  declined %lx\n", current->pointers->ExceptionRecord->ExceptionCode), 0; }
static int accept_it(void) { return 1; }
static void block(void) { __builtin_longjmp(escape, 1); }

static const Scope PLAIN[] = {{-1, accept_it, block}, {0, NULL, finally}, {1, decline, NULL}, {2, NULL, finally}};
static const struct { int offsets[4]; Scope scopes[4]; } ENCODED = {
    {-2, 0, -(int)sizeof(Frame), 0}, {{-2, accept_it, block}, {0, NULL, finally}, {1, decline, NULL}, {2, NULL, finally}}};

static void run(const char *title, void *handler, DWORD table, void (*body)(void)) {
    NT_TIB *tib = (NT_TIB *)NtCurrentTeb();
    Frame frame = {cookie ^ (DWORD)(&frame + 1), NULL, NULL, tib->ExceptionList, handler, table, 3};
    puts(title);
    current = &frame;
    tib->ExceptionList = (void *)REGISTRATION(&frame);
    if (!__builtin_setjmp(escape)) body();
    printf("  ended at level %d\n", current->level);
    ((NT_TIB *)NtCurrentTeb())->ExceptionList = current->next;
}

static void raise(void) { RaiseException(0x700, 0, 0, NULL); }
static void leave_plain(void) { CALL(_local_unwind2, void, REGISTRATION(current), 2); }
static void leave_encoded(void) { CALL(_local_unwind4, void, &cookie, REGISTRATION(current), 0); }
static void unwind_all(void) { CALL(_global_unwind2, void, current->next); }
static void unwind_by_rtl(void) { RtlUnwind(current->next, NULL, NULL, NULL); }

static void unwind_for_longjmp(const char *helper) {
    _JUMP_BUFFER buffer = {.Registration = (DWORD)REGISTRATION(current), .TryLevel = 1, .UnwindData = {(DWORD)&cookie}};
    ((void(WINAPI *)(void *))(void *)GetProcAddress(runtime, helper))(&buffer);
}
static void longjmp_plain(void) { unwind_for_longjmp("_seh_longjmp_unwind"); }

int main(void) {
    runtime = GetModuleHandleA("msvcrt");
    void *handler3 = GetProcAddress(runtime, "_except_handler3");
    run("_except_handler3", handler3, (DWORD)PLAIN, raise);
    run("_except_handler4_common", handler4, (DWORD)&ENCODED ^ cookie, raise);
    run("_local_unwind2", handler3, (DWORD)PLAIN, leave_plain);
    run("_local_unwind4", handler4, (DWORD)&ENCODED ^ cookie, leave_encoded);
    run("_global_unwind2", handler3, (DWORD)PLAIN, unwind_all);
    run("RtlUnwind", handler3, (DWORD)PLAIN, unwind_by_rtl);
    run("_seh_longjmp_unwind", handler3, (DWORD)PLAIN, longjmp_plain);
    return 0;
}
