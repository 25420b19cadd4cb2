// Imports from ping.dll, which imports from this.
// @output pong.dll
// @sources ping.imports.def
#include "say.h"

IMPORT int ping(int);
EXPORT int pong(int count) { return count ? ping(count - 1) + 10 : 0; }

REPORTING_DLL_MAIN("pong", TRUE)
