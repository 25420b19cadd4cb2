// Where Wine differs from Windows: a missing import fails LoadLibrary, and the program's TLS callback hears of the exit.
// @targets msvc
// @needs outdated.c
// @spec Microsoft's pages on LoadLibrary, and "PE Format" on TLS callback functions
// @stdout program TLS callback: process attach, counter 100
// @stdout LoadLibraryA("outdated.dll"): error 127
// @stdout GetModuleHandleA("outdated.dll"): error 126
// @stdout program TLS callback: process detach, counter 101
#define MODULE "program"
#include "tls_callback.h"

int main(void) {
    TRY(LoadLibraryA("outdated.dll"));
    TRY(GetModuleHandleA("outdated.dll"));
    counter++;
    return 0;
}
