// Constructors, destructors, exceptions and RTTI in C++. Keeps its symbols, for the tests of the
// trace and the debugger.
// @targets mingw msvc glibc32 glibcpie64
// @large glibc64 glibcpie32 dynamic64
// @like[msvc32] msvc64 because Wine 8 loses the saved stack pointer when a catch block rethrows
// @symbols
// @status 3
#include <stdio.h>
#include <stdlib.h>

struct Noisy {
    const char *name;
    __attribute__((noinline)) explicit Noisy(const char *name) : name(name) { printf("construct %s\n", name); }
    __attribute__((noinline)) ~Noisy() { printf("destroy %s\n", name); }
};

struct Error {
    virtual ~Error() = default;
    virtual int code() const { return 1; }
};

struct DiskError : Error {
    int code() const override { return 2; }
};

Noisy first("first global");
Noisy second("second global");

__attribute__((noinline)) void fail(int depth) {
    Noisy local(depth ? "outer local" : "inner local");
    if (depth == 0) throw DiskError();
    fail(depth - 1);
}

void at_exit() { puts("atexit handler"); }

int main() {
    atexit(at_exit);
    static Noisy lazy("function static");
    try {
        try {
            fail(1);
        } catch (int) {
            puts("wrong handler");
        } catch (const Error &error) {
            printf("caught %d, a DiskError: %d\n", error.code(), dynamic_cast<const DiskError *>(&error) != nullptr);
            throw;
        }
    } catch (...) {
        puts("caught again");
    }
    return 3;
}
