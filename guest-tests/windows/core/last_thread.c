// A process outlives its first thread, and exits with the code of its last.
// @targets mingw
// @status 9
#include "show.h"

static DWORD WINAPI outlive(void *first) {
    SHOW(join(first));
    fflush(stdout);
    return 9;
}

int main(void) {
    start_thread(outlive, OpenThread(THREAD_ALL_ACCESS, FALSE, GetCurrentThreadId()));
    ExitThread(4);
}
