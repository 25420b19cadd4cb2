// Arguments survive quoting, and variables reach the environment.
// @targets mingw ucrt msvc musl
// @args plain 'two words' '' 'say "hi"' 'back\slash' 'trailing slash\' 'a\"b' --flag
// @env GREETING='good day'
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) printf("%d [%s]\n", i, argv[i]);
    printf("terminated %d\n", argv[argc] == NULL);
    printf("GREETING=%s, unset %d\n", getenv("GREETING"), getenv("NO_SUCH_VARIABLE") == NULL);
    return 0;
}
