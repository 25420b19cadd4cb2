// Standard input, and a file written, sought, appended to, renamed and removed.
// @targets mingw ucrt musl
// @large glibc
// @stdin first line
// @stdin second line
#include <errno.h>
#include <stdio.h>

int main(void) {
    char line[64];
    FILE *file = fopen("notes.txt", "w");
    while (fgets(line, sizeof line, stdin)) fprintf(file, "> %s", line);
    fclose(file);

    file = fopen("notes.txt", "a");
    fputs("appended\n", file);
    fclose(file);
    printf("rename %d\n", rename("notes.txt", "kept.txt"));

    file = fopen("kept.txt", "rb");
    fseek(file, 0, SEEK_END);
    printf("size %ld\n", ftell(file));
    fseek(file, 2, SEEK_SET);
    printf("third byte %c\n", fgetc(file));
    file = freopen("kept.txt", "r", file);
    while (fgets(line, sizeof line, file)) fputs(line, stdout);
    printf("at end %d\n", feof(file) != 0);
    fclose(file);

    printf("remove %d\n", remove("kept.txt"));
    file = fopen("kept.txt", "r");
    printf("gone %d\n", file == NULL && errno == ENOENT);
    return 0;
}
