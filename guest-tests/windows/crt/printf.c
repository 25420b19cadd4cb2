// Every conversion of printf, and how each member of the family ends a buffer that is too small.
// @targets mingw
// @link -luser32
#include "probe.h"
#include <math.h>

enum { LEGACY_NULL = 1, STANDARD_SNPRINTF = 2, LEGACY_WIDE = 4, LEGACY_MSVCRT = 8, THREE_DIGITS = 16, ROUNDING = 32 };
static unsigned long long options;
static char text[600];
static wchar_t wide[64];

static void check(const char *format, ...) {
    va_list list;
    va_start(list, format);
    SHOW(format, ucrt ? I(__stdio_common_vsprintf)(options, text, sizeof text, format, NULL, list)
                      : I(vsprintf)(text, format, list), text);
    va_end(list);
}

static void conversions(void) {
    check("%d %i %u %o %x %X %% %c", -1, 42, -1, 8, 255, 255, 'z');
    check("[%5d] [%-5d] [%05d] [%+d] [% d] [%+ d] [%.3d] [%.0d]", 1, 2, -3, 4, 5, 6, 7, 0);
    check("%#x %#X %#o %#x %#08x", 255, 255, 8, 0, 1);
    check("[%*d] [%*d] [%.*d] [%.*d]", 4, 1, -4, 2, 3, 3, -1, 4);
    check("%hd %hu %ld %lld %I64x %I32d %Id %llu", 0x18000, -1, -5, 1LL << 63, -1LL, 6, N(7), -1LL);
    check("%p", (void *)0xabc);
    check("[%s] [%5s] [%-5s] [%.2s] [%05s] [%s] [%.3s]", "a", "b", "c", "def", "g", NULL, NULL);
    check("%ls %S %hs %hS %ws %lc %C %.2ls", L"a", L"b", "c", "d", L"\xe9", L'f', L'g', L"hij");
    check("%f %e %g %E %G", 1.5, 1.5, 1.5, 1e-10, 1e-10);
    check("%.0f %.0f %.0f %.1f %.2f %.0e", 0.5, 1.5, 2.5, 0.25, 1.005, 25.0);
    check("%g %g %g %g %g %g %#g %.0g", 0.0, 1e5, 1e6, 1e-4, 1e-5, 999999.5, 1.0, 15.0);
    check("[%10.2f] [%-10.2f] [%010.2f] [%+.1e] [%#.0f] [%#.0e] [%f]", 3.14159, 3.14159, -3.14159, 1e100, 1.0, 1.0, -0.0);
    check("%.17g %.17g %.15g %Lf %lf", 0.1, 5e-324, 1.7976931348623157e308, 2.0, 3.0);
    check("%f %f %f %e %g %.2f %.0f %10f", INFINITY, -INFINITY, NAN, INFINITY, -NAN, INFINITY, INFINITY, -NAN);
    if (!ucrt) return;
    check("%zu %td %jd", N(1), N(-2), -3LL);
    check("%.30f %f", 0.1, 1e23);
    check("%a %a %A %.2a %.0a %a %#.0a %012.1a", 1.0, 0.1, -255.0, 1.999, 3.1, 0.0, 2.0, 1.0);
}

static void reset(void) {
    strcpy(text, "########");
    wcscpy(wide, L"########");
}

// Calls a function that takes a va_list after `fixed` pointer-sized arguments.
static int with_list(const char *name, int fixed, ...) {
    void *a[6];
    va_list list;
    va_start(list, fixed);
    for (int i = 0; i < fixed; i++) a[i] = va_arg(list, void *);
    a[fixed] = list;
    int result = CALL(int, name)(a[0], a[1], a[2], a[3], a[4], a[5]);
    va_end(list);
    return result;
}

static int common(const char *name, unsigned long long flags, void *buffer, size_t size, size_t limit, void *format, ...) {
    va_list list;
    va_start(list, format);
    int result = strstr(name, "vsn") ? CALL(int, name)(flags, buffer, size, limit, format, NULL, list)
                                     : CALL(int, name)(flags, buffer, size, format, NULL, list);
    va_end(list);
    return result;
}

#define BOTH(label, narrow_call, wide_call) (reset(), SHOW(label, narrow_call, text, wide_call, wide))

static void msvcrt_buffers(void) {
    int count = 0;
    BOTH("sprintf", I(sprintf)(text, "%s%n", "abc", &count), I(swprintf)(wide, L"%s %S %c", L"a", "b", L'c'));
    SHOW("%n", count);
    BOTH("_swprintf", with_list("vsprintf", 2, text, "%d", 1), I(_swprintf)(wide, L"%d", 2));
    EACH(name, "vswprintf _vswprintf") SHOW(name, with_list(name, 2, wide, L"%d", 34), wide);
    SHOW("_scprintf", I(_scprintf)("%5d", 1), I(_scwprintf)(L"%6d", 1), with_list("_vscprintf", 1, "%7d", 1),
         with_list("_vscwprintf", 1, L"%8d", 1), I(_snprintf)(NULL, N(0), "%9d", 1));
    for (size_t size = 3; size <= 5; size++) {
        BOTH("_snprintf", I(_snprintf)(text, size, "%d", 1234), I(_snwprintf)(wide, size, L"%d", 1234));
        BOTH("_vsnprintf", with_list("_vsnprintf", 3, text, size, "%d", 1234),
             with_list("_vsnwprintf", 3, wide, size, L"%d", 1234));
        BOTH("_snprintf_s", I(_snprintf_s)(text, size, N(-1), "%d", 1234), I(_snwprintf_s)(wide, N(8), size, L"%d", 1234));
        BOTH("_vsnprintf_s", with_list("_vsnprintf_s", 4, text, N(8), size, "%d", 1234),
             with_list("_vsnwprintf_s", 4, wide, size, N(-1), L"%d", 1234));
    }
    BOTH("_vsnprintf_l", with_list("_vsnprintf_l", 4, text, N(8), "%d", NULL, 1), with_list("_vsnwprintf_l", 4, wide, N(8), L"%d", NULL, 2));
    SHOW("others", with_list("vsnprintf", 3, text, N(8), "%d", 1), with_list("_vscprintf_l", 2, "%2d", NULL, 1), with_list("_vscwprintf_l", 2, L"%3d", NULL, 1));
    BOTH("sprintf_s", I(sprintf_s)(text, N(5), "%d", 1234), I(swprintf_s)(wide, N(5), L"%d", 1234));
    BOTH("vsprintf_s", with_list("vsprintf_s", 3, text, N(5), "%d", 1234), with_list("vswprintf_s", 3, wide, N(5), L"%d", 1234));
}

static void ucrt_buffers(void) {
    for (size_t size = 3; size <= 5; size++) {
        for (int flags = 0; flags <= STANDARD_SNPRINTF; flags++)
            BOTH("vsprintf", common("__stdio_common_vsprintf", flags, text, size, 0, "%d", 1234),
                 common("__stdio_common_vswprintf", flags, wide, size, 0, L"%d", 1234));
        BOTH("vsnprintf_s", common("__stdio_common_vsnprintf_s", 0, text, size, -1, "%d", 1234),
             common("__stdio_common_vsnwprintf_s", 0, wide, 8, size, L"%d", 1234));
    }
    BOTH("vsprintf_s", common("__stdio_common_vsprintf_s", 0, text, 5, 0, "%d", 1234),
         common("__stdio_common_vswprintf_s", 0, wide, 5, 0, L"%d", 1234));
    SHOW("measure", common("__stdio_common_vsprintf", STANDARD_SNPRINTF, NULL, 0, 0, "%9d", 1));
    SHOW("wide %s", common("__stdio_common_vswprintf", 0, wide, 64, 0, L"%s %ls", "a", L"b"), wide,
         common("__stdio_common_vswprintf", LEGACY_WIDE, wide, 64, 0, L"%s %S", L"c", "d"), wide);
    SHOW("count output", I(_get_printf_count_output)(), I(_set_printf_count_output)(1), I(_get_printf_count_output)());
}

static void probe(void) {
    options = ROUNDING;
    conversions();
    BOTH("wvsprintf", wvsprintfA(text, "%d", (va_list) & (size_t){7}), wvsprintfW(wide, L"%d", (va_list) & (size_t){8}));
    BOTH("wsprintf", wsprintfA(text, "%s %04x", "a", 255), wsprintfW(wide, L"%s %d", L"b", -1));
    if (!ucrt) return msvcrt_buffers();
    ucrt_buffers();
    options = LEGACY_MSVCRT | THREE_DIGITS;
    check("%e %f %.0f", 1.0, INFINITY, 2.5);
}
