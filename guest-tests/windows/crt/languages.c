// Locales other than English: their names, their numbers and dates, the _l functions, and locales of one thread.
// @targets mingw
#include "probe.h"
#include <locale.h>
#include <time.h>

static const struct tm date = {9, 5, 15, 17, 11, 124, 2, 351};
static char text[200];
static wchar_t wide[200];

static int print(void *locale, const char *format, ...) {
    va_list list;
    va_start(list, format);
    int length = ucrt ? I(__stdio_common_vsprintf)(0ULL, text, sizeof text, format, locale, list)
                      : I(_vsnprintf_l)(text, sizeof text, format, locale, list);
    va_end(list);
    return length;
}

static void names(void) {
    EACH(name, "French_France.1252 FRC french_can German_Germany.OCP swiss japanese chs cht Korean russian Portuguese "
               "english-uk .936 French_Japan fr_XX C.UTF-8") SHOW(name, !!S(setlocale)(LC_ALL, name), I(___lc_codepage_func)());
    EACH(name, "FRC German_Germany.OCP japanese chs .936") SHOW(name, S(setlocale)(LC_ALL, name), I(___mb_cur_max_func)());
    EACH(name, "fr-FR fr_FR zh-CN de_DE.UTF-8") SHOW(name, !!S(setlocale)(LC_ALL, name), I(___lc_codepage_func)());
    S(setlocale)(LC_ALL, "German_Austria");
    if (ucrt) SHOW("tag", CALL(wchar_t **, "___lc_locale_name_func")()[LC_TIME]);
    else SHOW("id", CALL(int *, "___lc_handle_func")()[LC_TIME], ((int *)find("__lc_handle"))[LC_CTYPE], *(int *)find("__lc_collate_cp"));
}

static void current(void) {
    EACH(name, "French_France Russian_Russia Japanese_Japan") {
        S(setlocale)(LC_ALL, name);
        struct lconv *format = P(localeconv)();
        SHOW(name, format->decimal_point, format->grouping, format->int_curr_symbol, format->frac_digits, format->p_cs_precedes);
        SHOW("date", I(strftime)(text, sizeof text, "%A %B %X", &date), text, I(wcsftime)(wide, N(200), L"%b %Y", &date), wide);
        SHOW("asctime", S(asctime)(&date));
    }
    S(setlocale)(LC_ALL, "German_Germany");
    SHOW("numbers", print(NULL, "%.2f %g", 1.5, 0.25), text, D(atof)("2,5"), D(strtod)("2.5", NULL), D(wcstod)(L"-1,25e1", NULL));
    SHOW("days", S(_Getdays)());
    char keys[2][200];
    I(strxfrm)(keys[0], "\xe4pfel", sizeof text), I(strxfrm)(keys[1], "Birne", sizeof text);
    SHOW("order", I(strcoll)("\xe4pfel", "Birne"), strcmp(keys[0], keys[1]), I(_stricoll)("\xe4", "\xc4"));
    S(setlocale)(LC_ALL, "Japanese_Japan");
    SHOW("double bytes", I(mbtowc)(wide, "\x82\xa0", N(2)), wide[0], I(mbstowcs)(wide, "a\x93\xfa", N(9)), wide, !!I(isleadbyte)(0x82));
    SHOW("back", I(wcstombs)(text, L"\x65e5z", N(9)), text, I(_mbstrlen)("\x93\xfaz"));
    S(setlocale)(LC_ALL, "C");
}

static void objects(void) {
    void *german = P(_create_locale)(LC_ALL, "German_Germany"), *russian = P(_create_locale)(LC_ALL, "Russian_Russia");
    double real = 0;
    size_t count;
    int size;
    SHOW("printed", print(german, "%.1f", 2.5), text, print(NULL, "%.1f", 2.5), text);
    SHOW("parsed", D(_strtod_l)("1,5", NULL, german), D(_atof_l)("1.5", german), D(_wtof_l)(L"0,5", german));
    SHOW("stored", I(_atodbl_l)(&real, "3,5", german), real, I(_atodbl)(&real, "1e999"));
    if (!ucrt) SHOW("scanned", I(_sscanf_l)("7,25", "%lf", german, &real), real);
    SHOW("classes", !!I(_isalpha_l)(0xd7, russian), !!I(_isalpha_l)(0xd7, german), I(_toupper_l)(0xb8, russian), I(_isleadbyte_l)(0x82, russian));
    SHOW("case", S(_strupr_l)(strcpy(text, "\xe0z"), russian), I(_strlwr_s_l)(text, sizeof text, russian), text, I(_stricmp_l)("\xb8", "\xa8", russian));
    SHOW("wide case", W(_wcsupr_l)(wcscpy(wide, L"\x431"), russian), I(_wcslwr_s_l)(wide, N(200), russian), wide);
    SHOW("order", I(_strcoll_l)("a", "B", german), I(_wcsicoll_l)(L"a", L"A", german), I(_strncoll_l)("ab", "ac", N(1), german));
    SHOW("decoded", I(_mbstowcs_l)(wide, "\xe0", N(9), russian), wide, I(_mbtowc_l)(wide, "\xe1", N(1), russian), wide);
    SHOW("encoded", I(_wcstombs_s_l)(&count, text, N(9), L"\x430", N(8), russian), text, I(_wctomb_s_l)(&size, text, N(9), 0x431, russian), text);
    if (ucrt) SHOW("date", I(_strftime_l)(text, sizeof text, "%A", &date, german), text);
    S(setlocale)(LC_TIME, "French_France");
    void *names = P(_Gettnames)();
    S(setlocale)(LC_ALL, "C");
    SHOW("kept names", I(_Strftime)(text, sizeof text, "%B %x", &date, names), text);
    I(free)(names), I(_free_locale)(german), I(_free_locale)(russian);
}

static DWORD WINAPI apart(void *unused) {
    I(_configthreadlocale)(_ENABLE_PER_THREAD_LOCALE);
    SHOW("in a thread", S(setlocale)(LC_NUMERIC, "German_Germany"), print(NULL, "%.1f", 0.5), text);
    return 0;
}

static BOOL CALLBACK on_language(char *name, LONG_PTR unused) { return strcmp(name, "en-US") || !puts(name); }

static void system_functions(void) {
    const SYSTEMTIME time = {2024, 3, 0, 7, 15, 5, 9};
    const LCID french = 0x40c, russian = 0x419;
    SHOW("ids", LocaleNameToLCID(L"pt-BR", 0), LCIDToLocaleName(0x411, wide, 200, 0), wide, IsValidLocaleName(L"de-AT"));
    SHOW("resolved", ResolveLocaleName(L"fr-XX", wide, 200), wide);
    SHOW("thread", SetThreadLocale(french), GetThreadLocale(), SetThreadLocale(0x409));
    SHOW("own code page", GetLocaleInfoA(russian, LOCALE_SDAYNAME1, text, 200), text);
    SHOW("genitive", GetLocaleInfoW(russian, LOCALE_SMONTHNAME1 | LOCALE_RETURN_GENITIVE_NAMES, wide, 200), wide);
    SHOW("dates", GetDateFormatA(french, DATE_LONGDATE, &time, NULL, text, 200), text, GetDateFormatW(russian, 0, &time, L"MMMM", wide, 200), wide);
    SHOW("with a day", GetDateFormatW(russian, 0, &time, L"d MMMM", wide, 200), wide);
    SHOW("time", GetTimeFormatEx(L"ja-JP", 0, &time, L"tt h:mm", wide, 200), wide);
    EACH(value, "0 -45678.895 .5 99999.999 1,0") SHOW(value, GetNumberFormatA(0x407, 0, value, NULL, text, 200), text);
    NUMBERFMTW number = {1, 0, 320, L"'", L"_", 0};
    SHOW("custom", GetNumberFormatW(0, 0, L"-123456789.06", &number, wide, 200), wide, GetNumberFormatW(0, 0, L"0.2", &number, wide, 200), wide);
    SHOW("money", GetCurrencyFormatEx(L"de-DE", 0, L"-1234.5", NULL, wide, 200), wide, GetCurrencyFormatW(0x809, 0, L"12", NULL, wide, 200), wide);
    CURRENCYFMTA money = {0, 1, 3, ".", " ", 11, 1, "kr"};
    SHOW("custom money", GetCurrencyFormatA(0, 0, "-4321", &money, text, 200), text);
    NLSVERSIONINFOEX version = {sizeof version};
    NLSVERSIONINFO old = {12}, small = {4};
    SHOW("ordering", GetNLSVersionEx(COMPARE_STRING, L"en-US", &version), version.dwNLSVersion >> 16, version.dwEffectiveId,
         GetNLSVersion(COMPARE_STRING, french, &old), old.dwNLSVersion >> 16, GetNLSVersion(COMPARE_STRING, french, &small));
    SHOW("places", GetGeoInfoA(244, GEO_ISO2, text, 200, 0), text, GetGeoInfoW(84, GEO_ISO3, wide, 200, 0), wide);
    EnumUILanguagesA(on_language, MUI_LANGUAGE_NAME, 0);
    SHOW("country", ((int(WINAPI *)(wchar_t *, int))GetProcAddress(GetModuleHandleA("kernel32"), "GetUserDefaultGeoName"))(wide, 200), wide);
}

static void probe(void) {
    names(), current(), objects();
    if (!ucrt) return;
    WaitForSingleObject(CreateThread(NULL, 0, apart, NULL, 0, NULL), INFINITE);
    SHOW("outside it", S(setlocale)(LC_NUMERIC, NULL));
    system_functions();
}
