// Two DLLs that want one base address: the second is rebased, and both work.
// @targets mingw msvc
// @links same_base_red.c same_base_blue.c
#include <stdio.h>
#include <windows.h>

__declspec(dllimport) const char *red_name(void);
__declspec(dllimport) const char *blue_name(void);

int main(void) {
    HMODULE red = GetModuleHandleA("red.dll"), blue = GetModuleHandleA("blue.dll"), wanted = (HMODULE)0x20000000;
    printf("%s and %s\n", red_name(), blue_name());
    printf("at the preferred base: %d\n", (red == wanted) + (blue == wanted));
    return 0;
}
