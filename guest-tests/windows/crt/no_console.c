// <conio.h> writes to the console, never to a redirected stdout; with no console, it fails.
// @targets mingw
// @spec "Console and port I/O" in Microsoft's C runtime library reference
// @stdout == msvcrt.dll
// @stdout characters: -1 -1 1 1 0
// @stdout formats: -1 -1 -1 -1 0
// @stdout == ucrtbase.dll
// @stdout characters: -1 -1 1 1 0
// @stdout formats: -1 -1 0
#include "probe.h"

static void probe(void) {
    SHOW("characters", I(_putch)('a'), (short)I(_putwch)('b'), !!I(_cputs)("c"), !!I(_cputws)(L"d"), ERRNO = 0);
    if (ucrt) SHOW("formats", I(__conio_common_vcprintf)(0ULL, "e", NULL, NULL), I(__conio_common_vcwprintf)(0ULL, L"f", NULL, NULL), ERRNO = 0);
    else SHOW("formats", I(_cprintf)("e"), I(_cwprintf)(L"f"), I(_vcprintf)("g", NULL), I(_vcwprintf)(L"h", NULL), ERRNO = 0);
}
