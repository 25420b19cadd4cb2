// A delay-loaded DLL is loaded at the first call, through the system's helper.
// @targets msvc
// @links base.c
// @link /delayload:base.dll
// @sources delay_helper.imports.def
#include "say.h"

IMPORT int base_value(void);
IMPORT void *WINAPI ResolveDelayLoadedAPI(void *, void *, void *, void *, void *, ULONG);
extern char __ImageBase;

void *WINAPI __delayLoadHelper2(void *descriptor, void *slot) {
    say("resolving");
    return ResolveDelayLoadedAPI(&__ImageBase, descriptor, NULL, NULL, slot, 0);
}

int main(void) {
    TRY(GetModuleHandleA("base.dll"));
    SHOW(base_value());
    TRY(GetModuleHandleA("base.dll"));
    SHOW(base_value());
    return 0;
}
