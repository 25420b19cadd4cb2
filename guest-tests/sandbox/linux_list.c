// Prints the names in each folder that it is given, a line for each. tests/sandbox gives it folders with mounts in them.
// @targets musl
// @args missing
#include <dirent.h>
#include <stdio.h>

int main(int count, char **folders) {
    while (*++folders) {
        struct dirent **entries;
        for (int found = scandir(*folders, &entries, NULL, alphasort), i = 0; i < found; i++)
            printf("%s|", entries[i]->d_name);
        putchar('\n');
    }
    return 0;
}
