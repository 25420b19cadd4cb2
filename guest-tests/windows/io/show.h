// Prints each call with what came of it.
#define _WIN32_WINNT 0x0A00
#define __USE_MINGW_ANSI_STDIO 0
#include <stdio.h>
#include <string.h>
#include <windows.h>

#define READ_WRITE (GENERIC_READ | GENERIC_WRITE)
#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

static inline BOOL show_outcome(const char *call, BOOL ok) {
    DWORD error = GetLastError();
    ok ? printf("%s: ok\n", call) : printf("%s: error %lu\n", call, error);
    return ok;
}

static inline HANDLE show_handle(const char *call, HANDLE handle) {
    show_outcome(call, handle && handle != INVALID_HANDLE_VALUE);
    return handle;
}

static inline void show_wide(const char *name, const WCHAR *text, size_t length) {
    printf("%s = \"", name);
    for (size_t i = 0; i < length && text[i]; i++) printf(text[i] < 128 ? "%c" : "\\u%04x", text[i]);
    printf("\"\n");
}

// A call that returns zero and sets the last error when it fails.
#define TRY(call) show_outcome(#call, (call) != 0)
#define OPEN(call) show_handle(#call, (call))
// For a function that MinGW's import libraries lack.
#define LOOK_UP(name) ((INT_PTR(WINAPI *)())(void *)GetProcAddress(GetModuleHandleA("kernel32"), #name))
// As OPEN, for a handle that is of no further use.
#define PROBE(call) CloseHandle(show_handle(#call, (call)))
#define NUMBER(value) printf("%s = %ld\n", #value, (long)(value))
#define HEX(value) printf("%s = %#lx\n", #value, (unsigned long)(value))
#define TEXT_(value) printf("%s = \"%s\"\n", #value, (value))
#define WIDE(value) show_wide(#value, (value), -1)

static inline HANDLE open_as(const char *name, DWORD access, DWORD share, DWORD creation, DWORD flags) {
    return CreateFileA(name, access, share, NULL, creation, flags, NULL);
}

static inline HANDLE open_existing(const char *name) {
    return open_as(name, GENERIC_READ, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

static inline BOOL put(HANDLE file, const char *text) {
    DWORD count;
    return WriteFile(file, text, strlen(text), &count, NULL);
}

// Up to `size` bytes, or the error.
static inline const char *get(HANDLE file, DWORD size) {
    static char text[300];
    DWORD count = 0;
    BOOL ok = ReadFile(file, text, size, &count, NULL);
    ok ? text[count] = 0 : sprintf(text + count, "<error %lu>", GetLastError());
    return text;
}

static inline BOOL make(const char *name, const char *text) {
    HANDLE file = open_as(name, GENERIC_WRITE, 0, CREATE_ALWAYS, 0);
    return file != INVALID_HANDLE_VALUE && put(file, text) && CloseHandle(file);
}

static inline const char *contents(const char *name) {
    HANDLE file = open_existing(name);
    if (file == INVALID_HANDLE_VALUE) return "<missing>";
    const char *text = get(file, 256);
    CloseHandle(file);
    return text;
}

static inline BOOL exists(const char *name) { return GetFileAttributesA(name) != INVALID_FILE_ATTRIBUTES; }
