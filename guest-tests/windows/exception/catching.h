// What catching.cpp and its library share.
#pragma once
#include <stdio.h>

#define NOINLINE __attribute__((noinline))
#ifndef EXPORT
#define EXPORT
#endif

struct Local {
    const char *name;
    explicit Local(const char *name) : name(name) {}
    ~Local() { printf("  destroy local %s\n", name); }
};

struct Error {
    int id;
    explicit Error(int id) : id(id) {}
    Error(const Error &other) : id(other.id + 1) { printf("  copy error %d\n", other.id); }
    ~Error() { printf("  destroy error %d\n", id); }
};

EXPORT void throw_in_library(int id);
EXPORT void catch_in_library(void (*thrower)(int));
