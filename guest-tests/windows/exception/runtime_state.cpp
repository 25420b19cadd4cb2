// What the C++ library asks the runtime for: the current exception, messages, handlers, and signals for faults.
// @targets msvc
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>

struct Message { const char *text; bool owned; };
struct Holder { void *object, *next; };

extern "C" {
EXCEPTION_RECORD **__current_exception();
CONTEXT **__current_exception_context();
int *__processing_throw();
bool __uncaught_exception();
void __std_exception_copy(const Message *, Message *);
void __std_exception_destroy(Message *);
}

template <class Result, class... Arguments> Result call(const char *name, Arguments... arguments) {
    return ((Result(*)(Arguments...))GetProcAddress(GetModuleHandleA("ucrtbase"), name))(arguments...);
}

struct Loud { ~Loud() { printf("destroyed, unwinding %d %d\n", __uncaught_exception(), *__processing_throw()); } };
__declspec(noinline) void fail() { throw Loud(); }
void nothing() {}

int main() {
    printf("current %d\n", *__current_exception() != nullptr);
    try { fail(); } catch (Loud &loud) {
        EXCEPTION_RECORD *record = *__current_exception();
        printf("current %lx, its object %d, with a context %d\n", record->ExceptionCode,
               record->ExceptionInformation[1] == (ULONG_PTR)&loud, *__current_exception_context() != nullptr);
        call<void>("__DestructExceptionObject", record);
    }
    printf("current %d\n", *__current_exception() != nullptr);

    Holder holder;
    int object;
    call<void *>("_CreateFrameInfo", &holder, &object);
    printf("held %d", !call<int>("_IsExceptionObjectToBeDestroyed", &object));
    call<void>("_FindAndUnlinkFrame", &holder);
    printf(" %d\n", !call<int>("_IsExceptionObjectToBeDestroyed", &object));

    for (bool owned : (bool[]){false, true}) {
        Message original = {"message", owned}, copy = {};
        __std_exception_copy(&original, &copy);
        printf("%s, shared %d", copy.text, copy.text == original.text);
        __std_exception_destroy(&copy);
        printf(", cleared %d\n", copy.text == nullptr);
    }

    call<void *>("set_terminate", nothing);
    call<void *>("set_unexpected", fail);
    printf("handlers %d %d\n", call<void *>("_get_terminate") == nothing, call<void *>("_get_unexpected") == fail);

    EXCEPTION_RECORD record = {EXCEPTION_ACCESS_VIOLATION};
    EXCEPTION_POINTERS pointers = {&record, nullptr};
    signal(SIGSEGV, [](int number) { printf("signal %d\n", number); });
    printf("DLL filter %d\n", call<int>("_seh_filter_dll", record.ExceptionCode, &pointers));
    for (int round = 0; round < 2; round++) printf("filter %d\n", call<int>("_seh_filter_exe", record.ExceptionCode, &pointers));
}
