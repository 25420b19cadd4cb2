// Loads a library at run time, and asks the C library for a symbol by version.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    void *plugin = dlopen("./libplugin.so", RTLD_LAZY);
    int (*sum)(void) = dlsym(plugin, "sum");
    printf("%d\n", sum());
#ifdef __GLIBC__
    printf("%d\n", dlvsym(RTLD_DEFAULT, "memcpy", "GLIBC_2.2.5") != dlvsym(RTLD_DEFAULT, "memcpy", "GLIBC_2.14"));
#endif
    return dlclose(plugin);
}
