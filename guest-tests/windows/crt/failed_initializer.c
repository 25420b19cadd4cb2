// A C initializer that fails stops start-up: neither later ones, nor constructors, nor main run.
// @targets msvc
// @status 255
#include <stdio.h>

static int succeed(void) { return puts("succeeds"), 0; }
static int fail(void) { return puts("fails"), fflush(stdout), 1; }
static int late(void) { return puts("wrong"), fflush(stdout); }

__attribute__((section(".CRT$XIU"), used)) static int (*const initializers[])(void) = {succeed, fail, late};
__attribute__((section(".CRT$XCU"), used)) static int (*const constructor)(void) = late;

int main(void) { return late(); }
