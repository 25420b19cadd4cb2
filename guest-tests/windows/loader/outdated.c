// Imports a function that kernel32.dll does not have.
// @output outdated.dll
// @sources made_up.imports.def
#include "say.h"

IMPORT int MadeUpFunction(void);
EXPORT int outdated_value(void) { return MadeUpFunction(); }

REPORTING_DLL_MAIN("outdated", TRUE)
