// The wide console entry point.
// @targets mingw ucrt msvc
// @flags[mingw ucrt] -municode
// @flags[msvc] -DSTART_WIDE
// @args 'two words' 'é€😀' 'say "hi"'
// @status 4
#include <stdio.h>

int wmain(int argc, wchar_t **argv) {
    for (int i = 1; i < argc; i++) {
        for (const wchar_t *unit = argv[i]; *unit; unit++) printf(*unit < 0x80 ? "%c" : "<%04x>", *unit);
        putchar('\n');
    }
    return argc;
}
