// A DllMain that fails at start-up ends the process with STATUS_DLL_INIT_FAILED, before main.
// @targets msvc
// @links refusing.c
// @status 66
#include "say.h"

IMPORT int refusing_value(void);

int main(void) {
    SHOW(refusing_value());
    return 0;
}
