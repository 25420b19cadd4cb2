// When a delay-loaded import is missing, the image's hook is told why, and supplies the address.
// @targets msvc
// @link /delayload:absent.dll
// @sources delay_helper.imports.def absent.imports.def
#include "say.h"

IMPORT int absent_function(void);
IMPORT void *WINAPI ResolveDelayLoadedAPI(void *, void *, void *, void *, void *, ULONG);
extern char __ImageBase;

typedef struct { ULONG size; void *descriptor, *slot; char *dll; ULONG by_name; char *name; void *module, *unused; ULONG error; } Report;

static int substitute(void) { return 9; }

static void *WINAPI own_hook(ULONG reason, Report *report) {
    say("reason %lu: %s, whole %d", reason, report->dll, report->by_name && report->size == sizeof *report);
    return substitute;
}

static void *WINAPI system_hook(char *dll, char *name) {
    say("system hook: %s!%s", dll, name);
    return substitute;
}

static void *hook = own_hook;

void *WINAPI __delayLoadHelper2(void *descriptor, void *slot) {
    return ResolveDelayLoadedAPI(&__ImageBase, descriptor, hook, system_hook, slot, 0);
}

int main(void) {
    SHOW(absent_function());
    hook = NULL;
    SHOW(absent_function());
    return 0;
}
