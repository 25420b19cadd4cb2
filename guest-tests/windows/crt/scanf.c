// The conversions of scanf, and what it returns when the input ends or does not match.
// @targets mingw
#include "probe.h"

enum { SECURE = 1, LEGACY_WIDE = 2 };

static int common(const char *name, unsigned long long options, const void *input, size_t size, const void *format, ...) {
    va_list list;
    va_start(list, format);
    int result = CALL(int, name)(options, input, size, format, NULL, list);
    va_end(list);
    return result;
}

#define NARROW(options, input, ...) common("__stdio_common_vsscanf", options, input, -1, __VA_ARGS__)
#define WIDE(options, input, ...) common("__stdio_common_vswscanf", options | LEGACY_WIDE, input, -1, __VA_ARGS__)
#define SCAN(...) (ucrt ? NARROW(0, __VA_ARGS__) : I(sscanf)(__VA_ARGS__))

static void probe(void) {
    int a = 0, b = 0, c = 0;
    short half = 0;
    long long quad = 0;
    float single = 0;
    double real = 0;
    void *pointer = NULL;
    char text[16] = "", other[16] = "";
    wchar_t wide[16] = L"";
    SHOW("integers", SCAN(" -12 +7 4294967295", "%d%d%u", &a, &b, &c), a, b, c);
    SHOW("prefixes", SCAN("0x1f 017 19", "%i %i %i", &a, &b, &c), a, b, c);
    SHOW("radixes", SCAN("0XfF 17 ab", "%x %o %X", &a, &b, &c), a, b, c);
    SHOW("widths", SCAN("123456", "%2d%*1d%d%n", &a, &b, &c), a, b, c);
    SHOW("sizes", SCAN("70000 -9000000000 1f", "%hd %I64d %p", &half, &quad, &pointer), half, quad, (int)(size_t)pointer);
    SHOW("long long", SCAN("ffffffffff", "%llx", &quad), quad);
    SHOW("floats", SCAN("1.5e2 -.25x", "%f %lf%c", &single, &real, text), single, real, text);
    SHOW("strings", SCAN("  one\ttwothree", "%s %3s%ls", text, other, wide), text, other, wide);
    SHOW("characters", SCAN(" xy", "%2c%c", text, other), text, other);
    SHOW("sets", SCAN("abc-]12,z", "%[a-c-]%[]0-9],%[^,]", text, other, (char *)wide), text, other, (char *)wide);
    SHOW("literals", SCAN("a=1 %2", "a=%d %%%d", &a, &b), a, b);
    SHOW("ends", SCAN("", "%d", &a), SCAN("  ", "%s", text), SCAN("x", "%d", &a), SCAN("5", "%d %d", &a, &b),
         SCAN("a", "b%d", &a), SCAN("1", "%[a]", text));
    SHOW("wide", ucrt ? WIDE(0, L"7 \x20ac ab", L"%d %s %S", &a, wide, text) : I(swscanf)(L"7 \x20ac ab", L"%d %s %S", &a, wide, text),
         a, wide, text);
    SHOW("secure", ucrt ? NARROW(SECURE, "abc defg", "%s %s", text, 4, other, 4) : I(sscanf_s)("abc defg", "%s %s", text, 4, other, 4),
         text, other);
    SHOW("wide secure", ucrt ? WIDE(SECURE, L"ab 3", L"%s %d", wide, 4, &a) : I(swscanf_s)(L"ab 3", L"%s %d", wide, 4, &a), wide, a);
    if (ucrt) {
        SHOW("counted", common("__stdio_common_vsscanf", 0, "12345", 3, "%d", &a), a);
        SHOW("byte", SCAN("1", "%hhd", text), text);
    } else {
        SHOW("counted", I(_snscanf)("12345", N(3), "%d", &a), a, I(_snwscanf)(L"12345", N(2), L"%d", &b), b);
        SHOW("counted secure", I(_snscanf_s)("abc", N(2), "%s", text, 4), text, I(_snwscanf_s)(L"abc", N(1), L"%s", wide, 4), wide);
    }
}
