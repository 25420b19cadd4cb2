// With no handler, an invalid parameter ends a UCRT program on the spot. So do the two functions that children call.
// @targets mingw
// @spec "Parameter validation" in Microsoft's C runtime library reference
// @stdout children failed: 1 1
// @status 134
// @stderr an invalid parameter was passed to the C runtime
#define OWN_MAIN
#include "probe.h"
#include <process.h>

static void probe(void) {
    SHOW("children failed", _spawnl(_P_WAIT, _pgmptr, "child", "_invoke_watson", NULL) != 0,
         _spawnl(_P_WAIT, _pgmptr, "child", "_invalid_parameter_noinfo_noreturn", NULL) != 0);
    fflush(stdout);
    I(_close)(99);
}

int main(int argc, char **argv) {
    runtime = LoadLibraryA("ucrtbase.dll");
    if (argc > 1) CALL(void, argv[1])();
    else probe();
}
