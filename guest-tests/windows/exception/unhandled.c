// With no handler, the top-level filter may repair the fault; when it declines, the process ends.
// @targets mingw msvc
// @status 139
// @stderr access violation (0xc0000005)
#include <stdio.h>
#include <windows.h>

static volatile char *page;

static LONG WINAPI repair_once(EXCEPTION_POINTERS *pointers) {
    static int calls;
    printf("filter %lx\n", pointers->ExceptionRecord->ExceptionCode);
    fflush(stdout);
    if (calls++) return EXCEPTION_CONTINUE_SEARCH;
    VirtualAlloc((void *)page, 1, MEM_COMMIT, PAGE_READWRITE);
    return EXCEPTION_CONTINUE_EXECUTION;
}

int main(void) {
    page = VirtualAlloc(NULL, 8192, MEM_RESERVE, PAGE_NOACCESS);
    SetUnhandledExceptionFilter(repair_once);
    printf("previous filter %d\n", SetUnhandledExceptionFilter(repair_once) == repair_once);
    page[0] = 5;
    printf("repaired %d\n", page[0]);
    page[4096] = 1;
    puts("must not run");
    return 0;
}
