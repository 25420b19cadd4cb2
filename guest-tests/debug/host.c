// A program whose DLL has a constructor. Both keep their symbols, for gdb to find after a rebase.
// @targets mingw
// @links host_plugin.c
// @symbols
// @status 23
__declspec(dllimport) int plugin_value(void);

int main(void) { return plugin_value(); }
