// An exception that leaves a destructor during unwinding ends the program through its terminate handler.
// @targets msvc
// @status 9
// @spec ISO C++ [except.terminate]; Wine 8 lets the second exception through
// @stdout destructor throws
// @stdout terminate handler
#include <process.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

struct Reckless {
    ~Reckless() noexcept(false) {
        puts("destructor throws");
        throw 2;
    }
};

__declspec(noinline) void raise() { throw 1; }

int main() {
    auto set_terminate = (void *(*)(void (*)()))GetProcAddress(GetModuleHandleA("ucrtbase"), "set_terminate");
    set_terminate([] {
        puts("terminate handler");
        exit(9);
    });
    try {
        Reckless reckless;
        raise();
    } catch (int) { puts("wrong"); }
}
