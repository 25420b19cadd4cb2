// The narrow graphical entry point, which takes the command line unsplit.
// @targets mingw msvc
// @flags[mingw] -mwindows
// @flags[msvc] -DSTART_GUI
// @link[msvc] /subsystem:windows
// @args first 'two words'
// @status 5
#include <stdio.h>
#include <windows.h>

int WINAPI WinMain(HINSTANCE instance, HINSTANCE previous, LPSTR tail, int show) {
    printf("own module %d, previous %d\n", instance == GetModuleHandleA(NULL), previous != NULL);
    printf("[%s]\n", tail);
    return 5;
}
