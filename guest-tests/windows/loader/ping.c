// Imports from pong.dll, which imports from this.
// @output ping.dll
// @links pong.c
#include "say.h"

IMPORT int pong(int);
EXPORT int ping(int count) { return count ? pong(count - 1) + 1 : 0; }

REPORTING_DLL_MAIN("ping", TRUE)
