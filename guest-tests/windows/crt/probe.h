// Runs a guest's probes once against msvcrt.dll and once against ucrtbase.dll.
//
// Functions are looked up by name, because the compiler and MinGW's static libraries replace many of them. The calls
// have no prototype, so a size_t that goes on the stack needs N(), and a float needs a cast of the function.
#define __USE_MINGW_ANSI_STDIO 0
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static HMODULE runtime;
static int ucrt, invalid_parameters;

static void *find(const char *name) {
    void *address = (void *)GetProcAddress(runtime, name);
    if (!address) {
        printf("%s is missing\n", name);
        exit(1);
    }
    return address;
}

#define CALL(type, name) ((type(*)())find(name))
#define I(name) CALL(int, #name)
#define Q(name) CALL(long long, #name)
#define D(name) CALL(double, #name)
#define S(name) CALL(char *, #name)
#define W(name) CALL(wchar_t *, #name)
#define P(name) CALL(void *, #name)
#define N(size) ((size_t)(size))
#define ERRNO (*CALL(int *, "_errno")())
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Calls `body` with `name` set to each word of a list in turn.
#define EACH(name, list) for (char words[] = list, *name = words, *rest; (rest = next_word(name)); name = rest)
static inline char *next_word(char *word) {
    char *end = word + strcspn(word, " ");
    if (end == word) return NULL;
    if (*end) *end++ = 0;
    return end;
}

static void put_unit(unsigned unit) { printf(unit >= ' ' && unit < 127 ? "%c" : "\\x%02x", unit); }
static inline void put_int(int value) { printf("%d", value); }
static inline void put_quad(long long value) { printf("%I64d", value); }
static inline void put_pointer(const void *value) { printf(value ? "non-null" : "null"); }
static inline void put_double(double value) {
    if (value != value) printf("nan");
    else printf("%.12g", value);
}
static inline void put_string(const char *text) {
    printf(text ? "\"" : "null");
    for (const char *at = text; at && *at; at++) put_unit((unsigned char)*at);
    if (text) printf("\"");
}
static inline void put_wide(const wchar_t *text) {
    printf(text ? "L\"" : "null");
    for (const wchar_t *at = text; at && *at; at++) put_unit(*at);
    if (text) printf("\"");
}

#define PUT(value) \
    (printf(" "), _Generic((value), char *: put_string, wchar_t *: put_wide, double: put_double, float: put_double, \
                           long long: put_quad, unsigned long long: put_quad, void *: put_pointer, default: put_int)(value))

static void begin_line(const char *label) {
    printf("%s:", label);
    ERRNO = invalid_parameters = 0;
}

static void end_line(void) {
    if (ERRNO) printf(" errno %d", ERRNO);
    printf(invalid_parameters ? " invalid\n" : "\n");
}

#define PUT_1(a, ...) PUT(a) __VA_OPT__(, PUT_2(__VA_ARGS__))
#define PUT_2(a, ...) PUT(a) __VA_OPT__(, PUT_3(__VA_ARGS__))
#define PUT_3(a, ...) PUT(a) __VA_OPT__(, PUT_4(__VA_ARGS__))
#define PUT_4(a, ...) PUT(a) __VA_OPT__(, PUT_5(__VA_ARGS__))
#define PUT_5(a, ...) PUT(a) __VA_OPT__(, PUT(__VA_ARGS__))
// One line: the label, up to six values evaluated from left to right, and errno if they set it.
#define SHOW(label, ...) (begin_line(label), PUT_1(__VA_ARGS__), end_line())

static void count_invalid_parameter(void) { invalid_parameters++; }
static void probe(void);

static inline void probe_both_runtimes(void) {
    for (ucrt = 0; ucrt < 2; ucrt++) {
        const char *name = ucrt ? "ucrtbase.dll" : "msvcrt.dll";
        printf("== %s\n", name);
        runtime = LoadLibraryA(name);
        if (ucrt) P(_set_invalid_parameter_handler)(count_invalid_parameter);
        probe();
    }
}

#ifndef OWN_MAIN
int main(void) { probe_both_runtimes(); }
#endif
