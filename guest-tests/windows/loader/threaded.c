// A DLL with static TLS.
// @output threaded.dll
#define MODULE "DLL"
#include "tls_callback.h"

EXPORT int count(void) { return ++counter; }

REPORTING_DLL_MAIN("DLL", TRUE)
