// A DLL that others depend on.
// @output base.dll
#include "say.h"

EXPORT int base_number = 40;
EXPORT int base_value(void) { return base_number; }

REPORTING_DLL_MAIN("base", TRUE)
