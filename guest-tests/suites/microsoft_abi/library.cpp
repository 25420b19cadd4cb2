// Calls Microsoft's msvcp140.dll and vcomp140.dll as their headers would, for what the real programs do not reach.
#include <stdio.h>
#include <windows.h>

template <class Function> Function *find(const char *name32, const char *name64, const char *dll = "msvcp140") {
    return (Function *)GetProcAddress(LoadLibraryA(dll), sizeof(void *) == 4 ? name32 : name64);
}

namespace std {
struct exception {
    virtual ~exception();
    virtual const char *what() const;
};
class logic_error : public exception {};
}

struct Padding { int unused = 0; };
struct Base { int value; };
struct Derived : Padding, virtual Base {
    Derived(int number) { value = number; }
};

static void *captured[2];

static int capture(void *) {
    try { throw Derived(42); } catch (...) {
        find<void(void *)>("?__ExceptionPtrCurrentException@@YAXPAX@Z", "?__ExceptionPtrCurrentException@@YAXPEAX@Z")(captured);
    }
    return 0;
}

static void exceptions() {
    try {
        find<void(const char *)>("?_Xout_of_range@std@@YAXPBD@Z", "?_Xout_of_range@std@@YAXPEBD@Z")("too far");
    } catch (std::logic_error &error) { printf("from the library: %s\n", error.what()); }

    struct Thread { void *handle; unsigned id; } thread;
    find<int(Thread *, int (*)(void *), void *)>("_Thrd_create", "_Thrd_create")(&thread, capture, nullptr);
    find<int(Thread, int *)>("_Thrd_join", "_Thrd_join")(thread, nullptr);
    for (int round = 0; round < 2; round++) try {
        find<void(void *)>("?__ExceptionPtrRethrow@@YAXPBX@Z", "?__ExceptionPtrRethrow@@YAXPEBX@Z")(captured);
    } catch (Base &base) { printf("from another thread: %d\n", base.value); }
    find<void(void *)>("?__ExceptionPtrDestroy@@YAXPAX@Z", "?__ExceptionPtrDestroy@@YAXPEAX@Z")(captured);
}

static void locales() {
    void *storage[32];
    auto construct = find<void __thiscall(void *, const char *)>("??0_Locinfo@std@@QAE@PBD@Z", "??0_Locinfo@std@@QEAA@PEBD@Z");
    construct(storage, "de-DE");
    auto days = find<const char *__thiscall(void *)>("?_Getdays@_Locinfo@std@@QBEPBDXZ", "?_Getdays@_Locinfo@std@@QEBAPEBDXZ");
    printf("%.11s %.1f\n", days(storage), 0.5);
    find<void __thiscall(void *)>("??1_Locinfo@std@@QAE@XZ", "??1_Locinfo@std@@QEAA@XZ")(storage);
    printf("restored %.1f\n", 0.5);
}

static void parallel_region(long *members) {
    __atomic_fetch_or(members, 1 << find<int()>("omp_get_thread_num", "omp_get_thread_num", "vcomp140")(), __ATOMIC_SEQ_CST);
    find<void()>("_vcomp_barrier", "_vcomp_barrier", "vcomp140")();
}

static void open_mp() {
    long members = 0;
    find<void(int)>("omp_set_num_threads", "omp_set_num_threads", "vcomp140")(3);
    find<void(int, int, void (*)(long *), ...)>("_vcomp_fork", "_vcomp_fork", "vcomp140")(true, 1, parallel_region, &members);
    printf("team %lx\n", members);
}

int main() { exceptions(), locales(), open_mp(); }
