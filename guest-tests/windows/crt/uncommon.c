// Positional printf, msvcrt's other printf and scanf names, and small functions that few programs call.
// @targets mingw
#include "probe.h"

static char text[64];
static wchar_t wide[64];

static int positional(size_t size, const char *format, ...) {
    va_list list;
    va_start(list, format);
    int length = ucrt ? I(__stdio_common_vsprintf_p)(0ULL, text, size, format, NULL, list) : I(_vsprintf_p)(text, size, format, list);
    va_end(list);
    return length;
}

static int compare(void *context, const int *key, const int *element) { return *key * (int)(INT_PTR)context - *element; }

struct math_error { int kind; char *name; double first, second, result; };

static int on_math_error(struct math_error *error) {
    printf(" [%d %s %g]", error->kind, error->name, error->first);
    if (error->kind != 3) error->result = 42;
    return error->kind != 3;
}

static void old_names(void) {
    int number = 0;
    unsigned version;
    char **variables;
    SHOW("_l", I(_sprintf_l)(text, "%d", NULL, 1), text, I(_snprintf_l)(text, N(9), "%s", NULL, "two"), text);
    SHOW("_s_l", I(_sprintf_s_l)(text, N(9), "%d", NULL, 3), text, I(_swprintf_s_l)(wide, N(9), L"%d", NULL, 4), wide);
    SHOW("_p_l", I(_sprintf_p_l)(text, N(9), "%2$d%1$d", NULL, 5, 6), text, I(_swprintf_p_l)(wide, N(9), L"%1$d%1$d", NULL, 7), wide);
    SHOW("scanned", I(_sscanf_s_l)("8 word", "%d %s", NULL, &number, text, 9), number, text, I(_swscanf_l)(L"9", L"%d", NULL, &number), number);
    SHOW("exponents", I(_set_output_format)(1), I(sprintf)(text, "%.0e", 1e5), text, I(_get_output_format)(), I(_set_output_format)(0));
    SHOW("version", I(_get_winmajor)(&version), I(_get_winminor)(&version), I(_get_osver)(&version), I(_get_osplatform)(&version), version);
    I(_get_environ)(&variables);
    SHOW("environment", variables == *(char ***)find("_environ"));
    int copy = I(_dup)(1);
    char *block = *(char **)find("__pioinfo"), *entry = block + copy * (I(_msize)(block) / 32);
    SHOW("descriptor table", *(void **)entry == P(_get_osfhandle)(copy), entry[sizeof(void *)] & 0x81, I(_close)(copy), *(int *)entry);
    SHOW("small blocks", I(_get_sbh_threshold)(), I(_set_sbh_threshold)(N(1 << 20)));
}

static void probe(void) {
    SHOW("positions", positional(64, "%3$c %1$.1f %2$I64d %3$d%%", 1.5, 1LL << 40, 'x'), text);
    SHOW("starred", positional(64, "[%2$*1$.*3$s]", 6, "abcdef", 2), text);
    SHOW("plain", positional(64, "%d %s", 1, "a"), text);
    if (!ucrt) old_names();
    I(__setusermatherr)(on_math_error);
    SHOW("replaced", D(sqrt)(-1.0), D(log)(0.0), D(sqrt)(4.0));
    SHOW("declined", D(pow)(10.0, 999.0) > 1e308);
    I(__setusermatherr)(NULL);
    int numbers[4] = {10, 20, 30}, key = 2;
    unsigned count = 3, space[4];
    SHOW("_lfind_s", (int)((int *)P(_lfind_s)(&key, numbers, &count, N(sizeof key), compare, N(10)) - numbers));
    SHOW("filled", I(_wcsset_s)(wcscpy(wide, L"abc"), N(64), 'x'), I(_wcsnset_s)(wide, N(64), 'y', N(1)), wide);
    SHOW("narrow", I(_strnset_s)(strcpy(text, "abc"), N(64), 'z', N(2)), text);
    SHOW("error text", I(__wcserror_s)(wide, N(64), L"so"), wide[3]);
    SHOW("drives", !!(I(_getdrives)() & 1 << 25), I(_getdiskfree)(0, space), space[0] >= space[1], space[3]);
    void *library = P(_loaddll)("version.dll");
    SHOW("library", library, P(_getdllprocaddr)(library, "VerQueryValueA", N(-1)), I(_unloaddll)(library));
    struct { void *block; size_t size; int in_use; } entry = {0};
    void *block = P(malloc)(N(3000));
    while (entry.block != block && I(_heapwalk)(&entry) == -2) {}
    SHOW("walked", entry.block == block, entry.size >= 3000, entry.in_use);
    SHOW("heap", I(_heapchk)(), I(__threadhandle)());
    SHOW("cause", *CALL(void **, "__pxcptinfoptrs")(), *CALL(int *, "__fpecode")());
    if (!ucrt) return;
    int displacement[] = {8, -1, 0};
    SHOW("adjusted", (int)(S(__AdjustPointer)(text, displacement) - text));
#ifndef _WIN64
    double real = 2, power = 10;
    float single = 1;
    __asm__ volatile("movsd %0, %%xmm0; movsd %1, %%xmm1; call *%2; movsd %%xmm0, %0"
                     : "+m"(real) : "m"(power), "S"(find("__libm_sse2_pow")) : "eax", "ecx", "edx", "memory");
    __asm__ volatile("movss %0, %%xmm0; call *%1; movss %%xmm0, %0"
                     : "+m"(single) : "S"(find("__libm_sse2_expf")) : "eax", "ecx", "edx", "memory");
    SHOW("in vector registers", real, single);
#endif
}
