// A crash before main, for the report of module, symbol, address and phase.
// @targets mingw musl
// @symbols
// @status 139
#include <stdio.h>

int *volatile nowhere;

__attribute__((noinline)) int read_setting(void) { return *nowhere; }

__attribute__((constructor)) void load_settings(void) {
    puts("loading");
    fflush(stdout);
    printf("%d\n", read_setting());
}

int main(void) { return puts("must not run"); }
