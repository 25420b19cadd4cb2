// The DLL of host.c. At -O0 the constructor has a frame, which gdb needs to get past it in 32-bit code.
// @output plugin.dll
// @flags -O0
// @symbols
int value;

__attribute__((constructor)) void plugin_constructor(void) { value = 23; }

__declspec(dllexport) int plugin_value(void) { return value; }
