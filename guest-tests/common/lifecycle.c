// Everything that a C program runs before and after main, in order. Keeps its symbols, for the
// tests of the trace and the debugger.
// @targets mingw musl muslpie msvc
// @large ucrt glibc glibcpie
// @symbols
// @status 42
#include <stdio.h>
#include <stdlib.h>

int counter;
int initialized = 7;

__attribute__((constructor(101))) void early_constructor(void) { printf("early constructor %d\n", ++counter); }
__attribute__((constructor)) void late_constructor(void) { printf("late constructor %d\n", ++counter); }
#ifndef __clang__
__attribute__((destructor)) void destructor(void) { printf("destructor %d\n", ++counter); }
#endif

void first_handler(void) { printf("handler registered first %d\n", ++counter); }
void second_handler(void) { printf("handler registered second %d\n", ++counter); }

__attribute__((noinline)) int leaf(int value) {
    counter += value;
    return counter;
}

__attribute__((noinline)) int branch(int value) { return leaf(value) * 2; }

int main(void) {
    atexit(first_handler);
    atexit(second_handler);
    printf("main %d\n", branch(initialized));
    return 42;
}
