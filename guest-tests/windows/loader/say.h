// Unbuffered output, so that lines from several modules appear in the order in which they were written.
#include <stdarg.h>
#include <stdio.h>
#include <windows.h>

#define EXPORT __declspec(dllexport)
#define IMPORT __declspec(dllimport)

static inline void say(const char *format, ...) {
    char line[300];
    va_list arguments;
    va_start(arguments, format);
    DWORD error = GetLastError(), length = vsnprintf(line, sizeof line - 2, format, arguments);
    va_end(arguments);
    line[length++] = '\r';
    line[length++] = '\n';
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), line, length, &length, NULL);
    SetLastError(error);
}

// Says whether a call succeeded, and the last error if not.
#define TRY(call) ((call) ? say("%s: ok", #call) : say("%s: error %lu", #call, GetLastError()))
#define SHOW(value) say("%s: %d", #value, (int)(value))

static inline const char *reason_name(DWORD reason) {
    static const char *const names[] = {"process detach", "process attach", "thread attach", "thread detach"};
    return names[reason];
}

// A DllMain that reports its calls. `reserved` is set at start-up and exit, but not for LoadLibrary and FreeLibrary.
#define REPORTING_DLL_MAIN(name, result)                                                  \
    BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved) {                 \
        say("%s: %s%s", name, reason_name(reason), reserved ? ", with the process" : ""); \
        return result;                                                                    \
    }
