// A manifest can make UTF-8 the ANSI code page.
// @targets mingw64
// @sources utf8.rc
#include "say.h"

int main(void) {
    SHOW(GetACP());
    return 0;
}
