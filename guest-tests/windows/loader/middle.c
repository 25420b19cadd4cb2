// A DLL with a dependency.
// @output middle.dll
// @links base.c
#include "say.h"

IMPORT int base_value(void);
EXPORT int middle_value(void) { return base_value() + 1; }

REPORTING_DLL_MAIN("middle", TRUE)
