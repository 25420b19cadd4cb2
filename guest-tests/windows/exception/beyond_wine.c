// Continue handlers, an unwind that collides with another, and recovering from one stack overflow after another.
// @targets msvc
// @spec Microsoft's documentation of AddVectoredContinueHandler, __finally and _resetstkoflw, where Wine 8 differs
// @stdout exception handler
// @stdout continue handler
// @stdout removed 1 0
// @stdout exception handler
// @stdout first finally raises
// @stdout second finally
// @stdout handled 401
// @stdout overflow 1, guard restored 1
// @stdout overflow 2, guard restored 1
#include <malloc.h>
#include <stdio.h>
#include <windows.h>

static LONG CALLBACK on_exception(EXCEPTION_POINTERS *pointers) {
    puts("exception handler");
    return EXCEPTION_CONTINUE_EXECUTION;
}

static LONG CALLBACK on_continue(EXCEPTION_POINTERS *pointers) {
    puts("continue handler");
    return EXCEPTION_CONTINUE_SEARCH;
}

// On x64, Clang lists an enclosing __finally for the inner block's code too, so there it is in another frame.
#ifdef _WIN64
__declspec(noinline) static void raise_twice(void) {
#else
__declspec(noinline) static void raising_finally(void) {
    __try {
#endif
        __try { RaiseException(0x400, 0, 0, NULL); } __finally {
            puts("first finally raises");
            RaiseException(0x401, 0, 0, NULL);
        }
#ifdef _WIN64
}

__declspec(noinline) static void raising_finally(void) {
    __try {
        raise_twice();
#endif
    } __finally { puts("second finally"); }
}

static void collided(void) {
    __try { raising_finally(); } __except (1) { printf("handled %lx\n", GetExceptionCode()); }
}

// Its frame is larger than the guard page, so only the compiler's stack probe finds that.
__declspec(noinline) static int recurse(volatile char *previous) {
    volatile char frame[100000];
    frame[0] = *previous;
    return frame[0] ? 0 : recurse(frame) + frame[1];
}

__declspec(noinline) static int overflows(void) {
    char zero = 0;
    __try { recurse(&zero); } __except (GetExceptionCode() == EXCEPTION_STACK_OVERFLOW) { return 1; }
    return 0;
}

int main(void) {
    void *after = AddVectoredContinueHandler(0, on_continue), *before = AddVectoredExceptionHandler(0, on_exception);
    RaiseException(1, 0, 0, NULL);
    printf("removed %lu", RemoveVectoredContinueHandler(after));
    printf(" %lu\n", RemoveVectoredContinueHandler(before));
    RaiseException(2, 0, 0, NULL);
    RemoveVectoredExceptionHandler(before);
    collided();
    for (int round = 1; round <= 2 && overflows(); round++) printf("overflow %d, guard restored %d\n", round, _resetstkoflw());
    return 0;
}
