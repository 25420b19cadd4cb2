// __fastfail ends the process without calling any handler.
// @targets msvc
// @status 134
// @stderr fast fail with reason 7 (0xc0000409)
#include <stdio.h>
#include <windows.h>

static LONG CALLBACK handler(EXCEPTION_POINTERS *pointers) {
    puts("must not run");
    fflush(stdout);
    return EXCEPTION_CONTINUE_SEARCH;
}

int main(void) {
    AddVectoredExceptionHandler(1, handler);
    __asm__ volatile("int $0x29" : : "c"(7));
}
