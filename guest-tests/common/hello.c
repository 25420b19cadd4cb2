// The smallest program, in every format.
// @targets mingw ucrt msvc musl
// @large glibc glibcpie dynamic64
#include <stdio.h>

int main(void) {
    puts("Hello, world!");
    return 0;
}
