// Text to numbers and back, and integer arithmetic.
// @targets mingw
#include "probe.h"

static void integers(void) {
    static const struct { char *text; int radix; } cases[] = {
        {" \t-42x", 10}, {"0x1F", 0}, {"017", 0}, {"zz", 36}, {"+", 10}, {"2147483648", 10}, {"-2147483649", 10},
        {"4294967296", 0}, {"-1", 16}, {"9223372036854775808", 10}, {"99999999999999999999", 10}, {"08", 0},
    };
    char *end, text[80];
    wchar_t *wide_end, wide[80];
    for (size_t i = 0; i < COUNT(cases); i++) {
        char *input = cases[i].text;
        SHOW(input, I(strtol)(input, &end, cases[i].radix), end, I(strtoul)(input, NULL, cases[i].radix));
        SHOW(input, Q(_strtoi64)(input, &end, cases[i].radix), end, Q(_strtoui64)(input, NULL, cases[i].radix));
    }
    SHOW("bad radix", I(strtol)("1", NULL, 1));
    EACH(name, "wcstol wcstoul _wcstol_l _wcstoul_l") SHOW(name, CALL(int, name)(L" 12!", &wide_end, 8, NULL), wide_end);
    EACH(name, "_strtol_l _strtoul_l") SHOW(name, CALL(int, name)("12!", &end, 8, NULL), end);
    EACH(name, "_wcstoi64 _wcstoui64 _wcstoi64_l _wcstoui64_l") SHOW(name, CALL(long long, name)(L"-5000000000", NULL, 10, NULL));
    EACH(name, "_strtoi64_l _strtoui64_l") SHOW(name, CALL(long long, name)("-5000000000", NULL, 10, NULL));
    SHOW("ato", I(atoi)(" -12a"), I(atol)("0x1"), Q(_atoi64)("5000000000"), I(_wtoi)(L"+3"), I(_wtol)(L"4"), Q(_wtoi64)(L"-5"));
    SHOW("ato in a locale", I(_atoi_l)("1", NULL), I(_atol_l)("2", NULL), Q(_atoi64_l)("3", NULL), D(_atof_l)("4.5", NULL));
    SHOW("wide in a locale", I(_wtoi_l)(L"1", NULL), I(_wtol_l)(L"2", NULL), Q(_wtoi64_l)(L"3", NULL), D(_wtof_l)(L"4.5", NULL));
    SHOW("atoi overflow", I(atoi)("4294967297"));
    if (ucrt) {
        EACH(name, "strtoll strtoull strtoimax strtoumax _strtoll_l _strtoull_l atoll")
            SHOW(name, CALL(long long, name)("-9223372036854775809", NULL, 10, NULL) >> 60);
        EACH(name, "wcstoll wcstoull _wcstoll_l _wcstoull_l _wtoll") SHOW(name, CALL(long long, name)(L"-7", NULL, 10, NULL));
    }
    EACH(name, "_itoa _ltoa _ultoa") SHOW(name, CALL(char *, name)(-255, text, 10), CALL(char *, name)(-255, text, 16), CALL(char *, name)(0, text, 2));
    EACH(name, "_itow _ltow _ultow") SHOW(name, CALL(wchar_t *, name)(-35, wide, 10), CALL(wchar_t *, name)(35, wide, 36));
    EACH(name, "_i64toa _ui64toa") SHOW(name, CALL(char *, name)(1LL << 63, text, 10));
    EACH(name, "_i64tow _ui64tow") SHOW(name, CALL(wchar_t *, name)(-1LL, wide, 10));
    EACH(name, "_itoa_s _ltoa_s") SHOW(name, CALL(int, name)(123, text, N(4), 10), text, CALL(int, name)(123, text, N(3), 10), text);
    SHOW("_ultoa_s", I(_ultoa_s)(-1, text, N(11), 10), text);
    EACH(name, "_itow_s _ltow_s _ultow_s") SHOW(name, CALL(int, name)(-1, wide, N(20), 10), wide);
    EACH(name, "_i64toa_s _ui64toa_s") SHOW(name, CALL(int, name)(-1LL, text, N(30), 10), text);
    EACH(name, "_i64tow_s _ui64tow_s") SHOW(name, CALL(int, name)(-1LL, wide, N(30), 10), wide, CALL(int, name)(1LL, wide, N(30), 99));
}

static void floats(void) {
    char *end, text[80];
    wchar_t *wide_end;
    int point, negative;
    EACH(input, "1.5x -.5e+2 5. . 1e 1e+ 1e400 1e-400 0x1.8p1 0x inf -Infinity! nanx 2.2250738585072011e-308")
        SHOW(input, D(strtod)(input, &end), end);
    SHOW("others", D(atof)(" 2.5"), D(_wtof)(L"3.5"), D(wcstod)(L"4.5z", &wide_end), wide_end, D(_strtod_l)("5.5", NULL, NULL));
    if (ucrt) {
        SHOW("float", CALL(float, "strtof")("16777219", NULL), CALL(float, "wcstof")(L"0.5", NULL),
             D(strtold)("0.1", NULL), D(wcstold)(L"0.2", NULL), D(_wcstod_l)(L"1", NULL, NULL));
    }
    if (ucrt) SHOW("in a locale", CALL(float, "_strtof_l")("1.5", NULL, NULL), CALL(float, "_wcstof_l")(L"2.5", NULL, NULL), D(_strtold_l)("3.5", NULL, NULL),
                   D(_wcstold_l)(L"4.5", NULL, NULL));
    static const double values[] = {1234.5678, -0.00126, 0, 99.99};
    for (size_t i = 0; i < COUNT(values); i++) {
        SHOW("_ecvt", S(_ecvt)(values[i], 3, &point, &negative), point, negative);
        SHOW("_fcvt", S(_fcvt)(values[i], 4, &point, &negative), point, negative);
        SHOW("_gcvt", S(_gcvt)(values[i], 5, text));
    }
    SHOW("_ecvt_s", I(_ecvt_s)(text, N(80), 12.5, 5, &point, &negative), text, point);
    SHOW("_fcvt_s", I(_fcvt_s)(text, N(80), 12.5, 2, &point, &negative), text, I(_gcvt_s)(text, N(80), 0.5, 3), text);
}

static void arithmetic(void) {
    SHOW("abs", I(abs)(-3), I(labs)(4), Q(_abs64)(-5LL));
    EACH(name, "div ldiv") SHOW(name, CALL(long long, name)(-7, 2));
    EACH(name, "_rotl _rotr _lrotl _lrotr") SHOW(name, CALL(int, name)(0x80000001, 33));
    SHOW("rotate", Q(_rotl64)(3LL, 63), Q(_rotr64)(3LL, 2));
    SHOW("rand", I(rand)(), I(rand)(), (I(srand)(42), I(rand)()));
    unsigned first = 0, second = 0;
    SHOW("rand_s", I(rand_s)(&first), I(rand_s)(&second), first != second);
    if (!ucrt) return;
    SHOW("wide abs", Q(llabs)(-1LL << 40), Q(imaxabs)(-2LL));
    SHOW("byteswap", I(_byteswap_ushort)(0x1234) & 0xffff, I(_byteswap_ulong)(0x12345678), Q(_byteswap_uint64)(0x0102LL));
    lldiv_t result = CALL(lldiv_t, "lldiv")(-7000000000LL, 3LL);
    SHOW("lldiv", result.quot, result.rem);
}

static void probe(void) {
    integers();
    floats();
    arithmetic();
}
