// A TLS callback that reports its calls, and a thread-local variable.
#include "say.h"

static _Thread_local int counter = 100;
static int quiet;

static void WINAPI callback(void *module, DWORD reason, void *reserved) {
    if (!quiet) say("%s TLS callback: %s, counter %d", MODULE, reason_name(reason), counter);
}

__attribute__((section(".CRT$XLB"), used)) static const PIMAGE_TLS_CALLBACK registration = callback;
