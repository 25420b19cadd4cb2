// Throws and catches on the other side of a DLL boundary from catching.cpp.
// @output thrower.dll
#define EXPORT __declspec(dllexport)
#include "catching.h"

void throw_in_library(int id) {
    Local local("library's");
    throw Error(id);
}

void catch_in_library(void (*thrower)(int)) {
    try { thrower(90); } catch (const Error &error) { printf("  the library caught %d\n", error.id); }
}
