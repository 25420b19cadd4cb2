// TLS callbacks in rebased images, and static TLS of a DLL that is loaded when a thread already exists.
// @targets msvc
// @needs threaded.c
// @options --force-rebase
#define MODULE "program"
#include "tls_callback.h"

static HANDLE started, loaded;
static FARPROC count;

static DWORD WINAPI thread(void *early) {
    if (early) {
        SetEvent(started);
        WaitForSingleObject(loaded, INFINITE);
    }
    counter += 5;
    say("%s thread: own counter %d, the DLL's %d", early ? "early" : "late", counter, (int)count());
    return 0;
}

static void dynamic_slots(void) {
    DWORD slots[100], kept = 0;
    for (DWORD index = 0; index < 100; index++) slots[index] = TlsAlloc();
    SetLastError(5);
    void *empty = TlsGetValue(slots[99]);
    say("empty slot: %d, error %lu", !!empty, GetLastError());
    for (DWORD index = 0; index < 100; index++) TlsSetValue(slots[index], &slots[index]);
    for (DWORD index = 0; index < 100; index++) kept += TlsGetValue(slots[index]) == &slots[index];
    SHOW(kept);
}

int main(void) {
    counter++;
    started = CreateEventA(NULL, TRUE, FALSE, NULL);
    loaded = CreateEventA(NULL, TRUE, FALSE, NULL);
    HANDLE early = CreateThread(NULL, 0, thread, &early, 0, NULL);
    WaitForSingleObject(started, INFINITE);
    HMODULE library = LoadLibraryA("threaded.dll");
    count = GetProcAddress(library, "count");
    SHOW(count());
    SHOW(count());
    SetEvent(loaded);
    WaitForSingleObject(early, INFINITE);
    WaitForSingleObject(CreateThread(NULL, 0, thread, NULL, 0, NULL), INFINITE);
    SHOW(count());
    FreeLibrary(library);
    library = LoadLibraryA("threaded.dll");
    count = GetProcAddress(library, "count");
    SHOW(count());
    FreeLibrary(library);
    dynamic_slots();
    quiet = 1;
    return 0;
}
