// Character classes, locales, and conversion between multibyte and wide text.
// @targets mingw
#include "probe.h"
#include <locale.h>

// Prints the ranges of codes for which a function is true.
static void ranges(const char *name, int last) {
    int (*test)() = CALL(int, name), inside = 0;
    printf("%s:", name);
    for (int code = 0; code <= last + 1; code++) {
        int member = code <= last && test(code, NULL);
        if (member != inside) printf(member ? " %02x" : "-%02x", member ? code : code - 1);
        inside = member;
    }
    printf("\n");
}

static void classes(void) {
    EACH(name, "isalpha isupper islower isdigit isxdigit isspace ispunct isalnum isprint isgraph iscntrl isleadbyte "
               "__isascii __iscsym __iscsymf _isalpha_l _isupper_l _islower_l _isdigit_l _isxdigit_l _isspace_l "
               "_isalnum_l _isprint_l _isgraph_l _iscntrl_l") ranges(name, 255);
    EACH(name, "iswalpha iswupper iswlower iswdigit iswxdigit iswspace iswpunct iswalnum iswgraph iswcntrl "
               "iswascii") ranges(name, 127);
    EACH(name, "iswprint _iswprint_l _iswalpha_l _iswupper_l _iswlower_l _iswdigit_l _iswxdigit_l _iswspace_l _iswpunct_l "
               "_iswalnum_l _iswgraph_l _iswcntrl_l") SHOW(name, !!CALL(int, name)('a', NULL), !!CALL(int, name)('!', NULL));
    if (ucrt) EACH(name, "isblank iswblank") ranges(name, 127);
    SHOW("beyond ASCII", !!I(iswalpha)(0x3b1), !!I(iswupper)(0x416), !!I(iswspace)(0x3000), !!I(iswpunct)(0x2014), !!I(iswalpha)(0xffff));
    SHOW("masks", I(isalpha)(EOF), I(_isctype)('7', 4), I(iswctype)('a', 2), I(is_wctype)(' ', 8), I(__toascii)(0xc1));
    SHOW("case", I(toupper)('a'), I(tolower)('A'), I(toupper)(0xe9), I(tolower)(EOF), I(_toupper)('b'), I(_tolower)('B'));
    SHOW("wide case", I(towupper)('a') & 0xffff, I(towlower)('A') & 0xffff, I(towupper)(0xe9) & 0xffff,
         I(_towupper_l)('b', NULL) & 0xffff, I(_towlower_l)('B', NULL) & 0xffff);
    SHOW("case in a locale", I(_toupper_l)('a', NULL), I(_tolower_l)('A', NULL));
    unsigned short *table = P(__pctype_func)(), *wide_table = P(__pwctype_func)();
    SHOW("tables", table[-1], table['5'], table['!'], table['g'] & 0xff, wide_table['G'] & 0xff);
    if (!ucrt) SHOW("exported tables", (*(unsigned short **)find("_pctype"))['5'], ((unsigned short *)find("_ctype"))['5' + 1]);
    if (!ucrt && sizeof(void *) == 4) SHOW("accessors", (*CALL(unsigned short **, "__p__pctype")())['5'], *CALL(int *, "__p___mb_cur_max")());
    if (ucrt) SHOW("by name", I(wctype)("digit") & 0xffff, I(wctype)("none") & 0xffff, I(towctrans)('a', I(wctrans)("toupper")) & 0xffff);
}

static void conversions(const char *bytes, const wchar_t *units) {
    char text[16] = "";
    wchar_t wide[16] = L"";
    size_t count = 0;
    int state[2] = {0}, size = 0;
    SHOW("code page", I(___lc_codepage_func)(), I(___mb_cur_max_func)());
    SHOW("mbstowcs", I(mbstowcs)(NULL, bytes, N(0)), I(mbstowcs)(wide, bytes, N(1)), wide, I(mbstowcs)(wide, bytes, N(16)), wide);
    SHOW("wcstombs", I(wcstombs)(NULL, units, N(0)), I(wcstombs)(text, units, N(1)), text, I(wcstombs)(text, units, N(16)), text);
    SHOW("mbstowcs_s", I(mbstowcs_s)(&count, wide, N(16), bytes, N(-1)), count, wide);
    SHOW("wcstombs_s", I(wcstombs_s)(&count, text, N(16), units, N(-1)), count, text);
    SHOW("mbtowc", I(mbtowc)(wide, bytes + 1, N(4)), wide, I(mblen)(bytes + 1, N(4)), I(mbtowc)(wide, "", N(1)), I(_mbstrlen)(bytes));
    SHOW("wctomb", I(wctomb)(text, units[1]), text, I(wctomb_s)(&size, text, N(16), units[1]), size);
    if (!ucrt) return;
    const void *source = bytes;
    SHOW("mbsrtowcs_s", I(mbsrtowcs_s)(&count, wide, N(16), &source, N(15), state), (char *)source, wide);
    source = units;
    SHOW("wcsrtombs_s", I(wcsrtombs_s)(&count, text, N(16), &source, N(15), state), (wchar_t *)source, text);
    SHOW("restartable", I(mbrtowc)(wide, bytes + 1, N(4), state), wide[0], I(mbrlen)(bytes + 1, N(4), state), I(wcrtomb)(text, units[1], state));
    SHOW("wcrtomb_s", I(wcrtomb_s)(&count, text, N(16), units[1], state), count);
    SHOW("single bytes", I(btowc)('a') & 0xffff, I(btowc)(EOF) & 0xffff, I(wctob)('a'));
    const void *from = bytes;
    SHOW("mbsrtowcs", I(mbsrtowcs)(wide, &from, N(1), state), (char *)from, I(mbsrtowcs)(wide, &from, N(16), state), (char *)from);
    from = units;
    SHOW("wcsrtombs", I(wcsrtombs)(text, &from, N(1), state), (wchar_t *)from, I(wcsrtombs)(text, &from, N(16), state), (wchar_t *)from);
}

static void probe(void) {
    char text[8];
    classes();
    struct lconv *format = P(localeconv)();
    SHOW("initial", S(setlocale)(LC_ALL, NULL), format->decimal_point, format->thousands_sep, format->grouping, format->frac_digits);
    conversions("a\xe9z", L"a\xe9z");
    SHOW("unconvertible", I(wcstombs)(text, L"\x20ac", N(8)), I(wctomb)(text, 0x20ac));
    SHOW("unknown", S(setlocale)(LC_ALL, "Klingon"), S(setlocale)(LC_ALL, "C"));
    SHOW("one category", S(setlocale)(LC_CTYPE, "English_United States.1252"), S(setlocale)(LC_ALL, NULL));
    char *saved = strdup(S(setlocale)(LC_ALL, NULL));
    SHOW("American", S(setlocale)(LC_ALL, "american"), W(_wsetlocale)(LC_TIME, NULL), S(setlocale)(LC_NUMERIC, "English_US.437"));
    format = P(localeconv)();
    SHOW("formats", format->decimal_point, format->thousands_sep, format->grouping, format->currency_symbol, format->frac_digits);
    conversions("a\x80z", L"a\x20acz");
    SHOW("letters", !!I(isalpha)(0xe9), I(toupper)(0xe9), I(towupper)(0x3b1) & 0xffff, I(_wcsicmp)(L"\xc9", L"\xe9"), I(strcoll)("a", "B"));
    SHOW("restored", S(setlocale)(LC_ALL, saved), S(setlocale)(LC_ALL, "C"));
    if (!ucrt) return;
    SHOW("name", S(setlocale)(LC_ALL, "en-US"), CALL(void **, "___lc_locale_name_func")()[LC_CTYPE], I(___lc_collate_cp_func)());
    SHOW("reset", S(setlocale)(LC_ALL, "C"), CALL(wchar_t **, "___lc_locale_name_func")()[LC_CTYPE]);
    SHOW("per thread", I(_configthreadlocale)(0), I(_configthreadlocale)(1), I(_configthreadlocale)(2));
    I(_lock_locales)(), I(_unlock_locales)();
    SHOW("wide object", P(_wcreate_locale)(LC_ALL, L"C"));
    void *locale = P(_create_locale)(LC_ALL, "C");
    SHOW("objects", locale, D(_strtod_l)("1.5", NULL, locale), P(_create_locale)(LC_ALL, "Klingon"), P(_get_current_locale)());
    I(_free_locale)(locale);
    SHOW("names", S(_Getdays)(), S(_Getmonths)(), W(_W_Getdays)(), W(_W_Getmonths)());
}
