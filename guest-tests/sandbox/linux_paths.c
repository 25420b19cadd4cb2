// Tries every way of reading or changing each path that it is given. tests/sandbox gives it a sandbox to try.
// @targets musl
// @args missing/x
#include "../linux/probe.h"

static void letter(int ok, char name) { putchar(ok ? name : '-'); }

static int opens(const char *path, int flags) {
    int file = open(path, flags, 0644);
    return file != -1 && !close(file);
}

// Opens the file for reading, and then asks for more through the descriptor.
static int upgrades(const char *path) {
    char again[32];
    int file = open(path, O_RDONLY);
    sprintf(again, "/proc/self/fd/%d", file);
    int ok = opens(again, O_WRONLY) || !fchmod(file, 0644) || !futimens(file, NULL);
    ok |= mmap(NULL, 1, PROT_WRITE, MAP_SHARED, file, 0) != MAP_FAILED;
    close(file);
    return ok;
}

static int writes_through(int linked) { return linked && opens("link", O_WRONLY) & !unlink("link"); }

int main(int count, char **paths) {
    struct stat status;
    while (*++paths) {
        const char *path = *paths;
        letter(!stat(path, &status), 'f');
        letter(opens(path, O_RDONLY), 'r');
        letter(upgrades(path), 'u');
        letter(opens(path, O_WRONLY | O_CREAT), 'w');
        letter(!utimensat(AT_FDCWD, path, NULL, 0), 't');
        letter(!chmod(path, 0600), 'a');
        letter(writes_through(!linkat(AT_FDCWD, path, AT_FDCWD, "link", AT_SYMLINK_FOLLOW)), 'h');
        letter(writes_through(!symlink(path, "link")), 's');
        letter(!rename(path, "moved") && !rename("moved", path), 'm');
        letter(!truncate(path, 0) | !unlink(path), 'd');
        putchar('\n');
    }
    return 0;
}
