// One of the two DLLs of same_base.c.
// @output blue.dll
// @link[mingw] -Wl,--image-base=0x20000000,--disable-dynamicbase,--enable-reloc-section
// @link[msvc] /base:0x20000000 /dynamicbase:no
#include <windows.h>

// A pointer in data, which is wrong unless the loader applied the relocations.
static const char *volatile names[] = {"not initialized", "blue"};
static int attached;

__declspec(dllexport) const char *blue_name(void) { return names[attached]; }

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved) {
    attached |= reason == DLL_PROCESS_ATTACH;
    return TRUE;
}
