// longjmp returns its value through setjmp, also out of callbacks and handlers, and runs __finally blocks.
// @targets mingw ucrt64 msvc
// @link[msvc64] /alternatename:_setjmp=__intrinsic_setjmp
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
// Clang treats this name as Microsoft's compiler does, and passes the frame.
typedef __declspec(align(16)) char jmp_buf[256];
int _setjmp(jmp_buf);
void longjmp(jmp_buf, int);
#define setjmp _setjmp
#else
#include <setjmp.h>
#endif

static jmp_buf buffer;

__attribute__((noinline)) static void leap(int value) { longjmp(buffer, value); }
static int leaping_comparison(const void *a, const void *b) { return leap(3), 0; }

#ifdef __clang__
__attribute__((noinline)) static void guarded(void) {
    __try { leap(4); } __finally { puts("finally"); }
}
#else
static void on_signal(int number) { leap(number); }
#endif

int main(void) {
    static int numbers[] = {2, 1}, round;
    int value = setjmp(buffer);
    printf("setjmp gave %d\n", value);
    switch (round++) {
    case 0: leap(0);
    case 1: leap(-2);
    case 2:
    case 3: qsort(numbers, 2, sizeof *numbers, leaping_comparison);
    case 4:
#ifdef __clang__
        guarded();
#else
        signal(SIGSEGV, on_signal);
        *(volatile int *)(size_t)round = 0;
#endif
    }
    return 0;
}
