// Exports by ordinal alone, and forwards to other DLLs.
// @output forwarding.dll
// @sources forwarding.def
#include "say.h"

int hidden(void) { return 7; }
