// Depends on a DLL that does not exist.
// @output orphan.dll
// @sources absent.imports.def
#include "say.h"

IMPORT int absent_function(void);
EXPORT int orphan_value(void) { return absent_function(); }

REPORTING_DLL_MAIN("orphan", TRUE)
