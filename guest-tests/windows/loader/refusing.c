// A DLL whose initialization fails.
// @output refusing.dll
// @links base.c
#include "say.h"

IMPORT int base_value(void);
EXPORT int refusing_value(void) { return base_value(); }

REPORTING_DLL_MAIN("refusing", FALSE)
