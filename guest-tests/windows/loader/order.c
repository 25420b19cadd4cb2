// DllMain runs for dependencies first, also through a cycle, and in reverse at exit.
// @targets msvc mingw64
// @links middle.c ping.c
#include "say.h"

IMPORT int middle_value(void), ping(int);

static DWORD WINAPI thread(void *unused) {
    say("thread runs");
    return 0;
}

int main(void) {
    SHOW(middle_value());
    SHOW(ping(3));
    WaitForSingleObject(CreateThread(NULL, 0, thread, NULL, 0, NULL), INFINITE);
    say("main returns");
    return 0;
}
