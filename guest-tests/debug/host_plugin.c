// The DLL of host.c.
// @output plugin.dll
// @flags -fno-omit-frame-pointer
// @symbols
int value;

__attribute__((constructor)) void plugin_constructor(void) { value = 23; }

__declspec(dllexport) int plugin_value(void) { return value; }
