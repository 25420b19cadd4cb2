// RaiseFailFastException ends the process without calling any handler.
// @targets msvc64
// @status 134
// @spec Microsoft's documentation of RaiseFailFastException; Wine 8 does not have it
// @stderr (0xc0000602)
#include <stdio.h>
#include <windows.h>

int main(void) {
    __try { RaiseFailFastException(NULL, NULL, 0); } __except (1) { puts("must not run"); }
}
