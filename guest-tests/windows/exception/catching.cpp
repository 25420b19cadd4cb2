// Microsoft's C++ exceptions: matching, copying, rethrowing, and the life of the thrown object.
// @targets msvc
// @flags -Wno-exceptions
// @like[msvc32] msvc64 because Wine 8 loses the saved stack pointer when a catch block throws
// @links catching_library.cpp
#include <stdio.h>
#include <stdlib.h>

#include "catching.h"

extern "C" int __uncaught_exceptions();

struct Left { int left = 1; virtual ~Left() = default; };
struct Right { int right = 2; };
struct Shared { int shared = 3; };
struct Both : Left, Right, virtual Shared {};

template <class T> NOINLINE void raise(T value) { throw value; }
NOINLINE void raise_error(int id) {
    Local local("thrower's");
    throw Error(id);
}
NOINLINE void rethrow() { throw; }

void matching() {
    try { raise(7); } catch (char) { puts("wrong"); } catch (int value) { printf("  int %d\n", value); }
    try { raise(2.5); } catch (const double &value) { printf("  double %d\n", (int)(value * 10)); }
    try { raise("text"); } catch (char *) { puts("wrong"); } catch (const char *text) { printf("  %s\n", text); }
    try { raise(Both()); } catch (Right right) { printf("  second base %d\n", right.right); }
    try { raise(Both()); } catch (Shared &shared) { printf("  virtual base %d\n", shared.shared); }
    Both both;
    try { raise(&both); } catch (Right *right) { printf("  pointer adjusted %d\n", right == &both); }
    try { raise((Both *)nullptr); } catch (Right *right) { printf("  null stays null %d\n", right == nullptr); }
    try { raise(1L); } catch (int) { puts("wrong"); } catch (...) { puts("  anything"); }
}

void by_value() {
    Local outside("outside");
    try {
        Local inside("inside");
        raise_error(10);
    } catch (Error error) { printf("  caught %d\n", error.id); }
    puts("  after");
}

void rethrown() {
    try {
        Local between("between");
        try { raise_error(20); } catch (Error &error) {
            Local in_catch("in catch");
            error.id++;
            rethrow();
        }
    } catch (Error &error) { printf("  caught again %d\n", error.id); }
}

void replaced() {
    try {
        try { raise_error(30); } catch (Error &) { raise_error(40); } catch (...) { puts("wrong"); }
    } catch (Error &error) { printf("  caught %d\n", error.id); }
}

void within_a_catch() {
    try { raise_error(50); } catch (Error &outer) {
        Local in_catch("in catch");
        try { raise_error(60); } catch (Error &inner) { printf("  inner %d, outer %d\n", inner.id, outer.id); }
        try { rethrow(); } catch (Error &same) { printf("  the same object %d\n", &same == &outer); }
        printf("  outer still %d\n", outer.id);
    }
}

struct Careful {
    ~Careful() {
        printf("  uncaught %d\n", __uncaught_exceptions());
        try { raise(1); } catch (int) { puts("  caught in a destructor"); }
    }
};

void during_unwinding() {
    try {
        Careful careful;
        raise_error(70);
    } catch (Error &) { printf("  uncaught %d\n", __uncaught_exceptions()); }
}

void across_modules() {
    try { throw_in_library(80); } catch (Error &error) { printf("  caught %d\n", error.id); }
    catch_in_library(raise_error);
    int numbers[] = {2, 1};
    try {
        qsort(numbers, 2, sizeof(int), [](const void *, const void *) -> int { throw 5; });
    } catch (int value) { printf("  through qsort %d\n", value); }
}

void repeatedly() {
    int total = 0;
    for (int round = 0; round < 2000; round++) {
        try { raise(round); } catch (int value) { total += value; }
    }
    printf("  total %d\n", total);
}

int main() {
#define RUN(test) puts(#test); test()
    RUN(matching);
    RUN(by_value);
    RUN(rethrown);
    RUN(replaced);
    RUN(within_a_catch);
    RUN(during_unwinding);
    RUN(across_modules);
    RUN(repeatedly);
}
