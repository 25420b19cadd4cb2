// Prints each expression beside its value, so that the recorded output reads as a list of facts.
#define NTDDI_VERSION 0x0a000006
#define __USE_MINGW_ANSI_STDIO 0
#include <stdio.h>
#include <string.h>
#include <windows.h>
#include <winternl.h>

#define SHOW(expression) printf("%s = %ld\n", #expression, (long)(INT_PTR)(expression))
#define HEX(expression) printf("%s = %#lx\n", #expression, (long)(INT_PTR)(expression))
#define IS(expression) printf("%s: %s\n", #expression, (expression) ? "yes" : "no")
// Also shows the last error, which is 1234 beforehand.
#define ERR(expression)                                                                   \
    ({                                                                                    \
        SetLastError(1234);                                                               \
        long value_ = (long)(INT_PTR)(expression), error_ = GetLastError();               \
        printf("%s = %ld, error %ld\n", #expression, value_, error_);                     \
    })
// Also shows a string that the expression fills.
#define TEXT_OF(expression, buffer)                                                       \
    ({                                                                                    \
        long value_ = (long)(INT_PTR)(expression);                                        \
        printf("%s = %ld \"", #expression, value_);                                       \
        show_units(buffer, sizeof *(buffer));                                             \
    })

static inline void show_units(const void *text, size_t size) {
    for (size_t index = 0;; index++) {
        unsigned unit = size == 1 ? ((const BYTE *)text)[index] : ((const WCHAR *)text)[index];
        if (!unit) break;
        printf(unit >= ' ' && unit < 127 ? "%c" : "<%x>", unit);
    }
    puts("\"");
}

// Calls a function that MinGW does not declare or link. On 32 bits, each argument must have its parameter's size.
typedef INT_PTR(WINAPI *AnyFunction)();
static inline AnyFunction find_function(const char *dll, const char *name) {
    FARPROC function = GetProcAddress(LoadLibraryA(dll), name);
    if (!function) fprintf(stderr, "%s has no %s\n", dll, name), ExitProcess(1);
    return (AnyFunction)(void *)function;
}
#define NT(name) find_function("ntdll", #name)
#define K32(name) find_function("kernel32", #name)
#define BASE(name) find_function("kernelbase", #name)
#define SELF GetCurrentProcess()

static inline HANDLE start_thread(LPTHREAD_START_ROUTINE function, void *argument) {
    return CreateThread(NULL, 0, function, argument, 0, NULL);
}

// Waits for a thread, and returns its exit code.
static inline DWORD join(HANDLE thread) {
    DWORD code = -1;
    WaitForSingleObject(thread, INFINITE);
    GetExitCodeThread(thread, &code);
    CloseHandle(thread);
    return code;
}
