// The wide graphical entry point, which takes the command line unsplit.
// @targets mingw msvc
// @flags[mingw] -mwindows -municode
// @flags[msvc] -DSTART_GUI -DSTART_WIDE
// @link[msvc] /subsystem:windows
// @args first 'two words'
// @status 5
#include <stdio.h>
#include <windows.h>

int WINAPI wWinMain(HINSTANCE instance, HINSTANCE previous, LPWSTR tail, int show) {
    printf("own module %d, previous %d\n", instance == GetModuleHandleA(NULL), previous != NULL);
    printf("[%ls]\n", tail);
    return 5;
}
