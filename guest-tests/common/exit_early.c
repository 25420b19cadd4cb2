// _exit skips the exit handlers.
// @targets mingw ucrt64 musl
// @status 77
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void handler(void) { puts("must not run"); }

int main(void) {
    atexit(handler);
    puts("leaving");
    fflush(stdout);
    _exit(77);
}
