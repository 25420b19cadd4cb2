// What Wine 8 lacks, or does differently from the C standard and Microsoft's reference.
// @targets mingw
// @spec ISO C17, and Microsoft's C runtime library reference
// @stdout whole characters: 2 2 "az"
// @stdout grouped: 13 "1.234.567,90" 15 "1,23,45,678.00"
// @stdout conversions: 21 "[     008] 0 -128 255"
// @stdout scanned: 2 3.14 159
// @stdout error texts: "No error" "Result too large"
// @stdout wide: -7 7 2 -3 -1
// @stdout summer: 2 1 "PDT -0700 24" 1720000000
// @stdout text position: 97 10 2 98
// @stdout hold: 0 0 0
// @stdout umask: 0 0 0 128
// @stdout app type: 2
// @stdout new handler: null 1 1 1
// @stdout _findfirst32i64: 4 -1 errno 2
// @stdout _wfindfirst32i64: 4 -1 errno 2
// @stdout line: L"b"
// @stdout UTF-8: "English_United States.utf8" 4 -2 2 8364
// @stdout keys: 97 -1 1 97 98 98
// @stdout echoed keys: 99 99 100 100
// @stdout console event: 0 2 1
// @stdout variant: 0
// @stdout order: 1
// @stdout unsigned char: 0 255
// @stdout old new handler: null 1
// @stdout pure call handler: null 1
// @stdout pure call
// @status 3
#define OWN_MAIN
#include "probe.h"
#include <locale.h>
#include <signal.h>
#include <time.h>

static char text[64];
static int signalled;
static void on_signal(int number) { signalled = number; }
static void on_pure_call(void) { puts("pure call"); }
static int new_handler(size_t size) { return 1; }

static int common(const char *name, char *buffer, size_t size, const char *format, ...) {
    va_list list;
    va_start(list, format);
    int result = CALL(int, name)(0ULL, buffer, size, format, NULL, list);
    va_end(list);
    return result;
}

static void other_languages(void) {
    const char *table = "\x95\\\\";
    I(_setmbcp)(932);
    SHOW("whole characters", (int)(S(_mbsstr)(table, "\\") - table), I(_mbscspn)(table, "\\"), S(_mbsnbcat)(strcpy(text, "a"), "z\x95\\", N(2)));
    I(_setmbcp)(0);
    SHOW("grouped", GetNumberFormatA(0x407, 0, "1234567.895", NULL, text, 64), text, GetNumberFormatA(0x439, 0, "12345678", NULL, text, 64), text);
}

static void probe(void) {
    double real;
    int number, record[200], state[2] = {0};
    wchar_t wide[8];
    SHOW("conversions", common("__stdio_common_vsprintf", text, 64, "[%08.3d] %#.0o %hhd %hhu", 8, 0, 0x180, -1), text);
    SHOW("scanned", common("__stdio_common_vsscanf", "3.14159", -1, "%4lf%d", &real, &number), real, number);
    SHOW("error texts", S(strerror)(0), S(strerror)(ERANGE));
    lldiv_t parts = CALL(lldiv_t, "imaxdiv")(-7LL, 2LL);
    SHOW("wide", Q(wcstoimax)(L"-7", NULL, 10), Q(wcstoumax)(L"7", NULL, 10), I(__wcsncnt)(L"abc", N(2)), parts.quot, parts.rem);
    I(_putenv)("TZ=PST8PDT"), I(_tzset)();
    struct tm *time = P(_localtime64)(&(long long){1720000000});
    SHOW("summer", time->tm_hour, time->tm_isdst, (I(strftime)(text, N(64), "%Z %z %Ey", time), text), Q(_mktime64)(time));
    FILE *file = fopen("f", "wb");
    fputs("a\nb\n", file), fclose(file);
    file = P(freopen)("f", "r", P(__acrt_iob_func)(0));
    SHOW("text position", I(fgetc)(file), I(fgetc)(file), I(ftell)(file), (I(fseek)(file, 0, SEEK_CUR), I(ungetc)(I(fgetc)(file), file)));
    SHOW("hold", I(feholdexcept)(record), I(fetestexcept)(0x1f), I(fesetenv)(record));
    SHOW("umask", I(_umask_s)(0x80, &number), number, I(_umask_s)(0, &number), number);
    SHOW("app type", (I(_set_app_type)(2), I(_query_app_type)()));
    SHOW("new handler", P(_set_new_handler)(new_handler), P(_query_new_handler)() == new_handler, I(_callnewh)(N(1)), P(_set_new_handler)(NULL) == new_handler);
    void *search = P(_findfirst32i64)("f", record);
    SHOW("_findfirst32i64", record[4], I(_findnext32i64)(search, record));
    search = P(_wfindfirst32i64)(L"f", record);
    SHOW("_wfindfirst32i64", record[4], I(_wfindnext32i64)(search, record));
    SHOW("line", W(_getws_s)(wide, N(8)));
    SHOW("UTF-8", S(setlocale)(LC_ALL, ".UTF8"), I(___mb_cur_max_func)(), I(mbrtowc)(wide, "\xe2", N(1), state), I(mbrtowc)(wide, "\x82\xac", N(2), state), wide[0]);
    SHOW("keys", I(_ungetch)('a'), I(_ungetch)('b'), !!I(_kbhit)(), I(_getch)(), (short)I(_ungetwch)('b'), (short)I(_getwch)());
    SHOW("echoed keys", I(_ungetch)('c'), I(_getche)(), (short)I(_ungetwch)('d'), (short)I(_getwche)());
    SHOW("console event", I(signal)(SIGINT, on_signal), (number = ((int(WINAPI *)(int))find("_console_signal"))(CTRL_C_EVENT), signalled), number);
    SHOW("variant", sizeof(void *) == 8 ? I(_get_FMA3_enable)() : I(_set_SSE2_enable)(0));
    SHOW("order", I(_ldpcomp)(1.0, 2.0));
    SHOW("unsigned char", I(__initialize_lconv_for_unsigned_char)(), (unsigned char)((struct lconv *)P(localeconv)())->frac_digits);
    void *(*set_handler)() = (void *)GetProcAddress(LoadLibraryA("msvcrt.dll"), sizeof(void *) == 8 ? "?_set_new_handler@@YAP6AH_K@ZP6AH0@Z@Z"
                                                                                                    : "?_set_new_handler@@YAP6AHI@ZP6AHI@Z@Z");
    SHOW("old new handler", set_handler(new_handler), set_handler(NULL) == new_handler);
    SHOW("pure call handler", P(_set_purecall_handler)(on_pure_call), P(_get_purecall_handler)() == on_pure_call);
    I(_purecall)();
}

int main(void) {
    runtime = LoadLibraryA("ucrtbase.dll"), ucrt = 1;
    other_languages(), probe();
}
