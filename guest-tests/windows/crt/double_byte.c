// <mbstring.h> in Shift JIS, where the second byte of a character may look like a backslash or a letter.
// @targets mingw
#include "probe.h"

#define TABLE "\x95\x5c"
#define KATAKANA_A "\x83\x41"

static char sample[] = "a" TABLE "\\" KATAKANA_A "A", text[32];

static int offset(const char *found) { return found ? found - sample : -1; }
static char *fresh(void) { return memcpy(memset(text, '#', 12), sample, sizeof sample); }

static void reading(void) {
    SHOW("steps", I(_mbclen)(sample + 1), I(_mbsnextc)(sample + 1), offset(S(_mbsinc)(sample + 1)), offset(S(_mbsninc)(sample, N(3))));
    SHOW("back", offset(S(_mbsdec)(sample, sample + 3)), offset(S(_mbsdec)(sample, sample + 4)), offset(S(_mbsdec)(sample, sample)));
    SHOW("lengths", I(_mbslen)(sample), I(_mbsnlen)(sample, N(20)), I(_mbsnbcnt)(sample, N(2)), I(_mbsnccnt)(sample, N(4)));
    for (int at = 0; at < 4; at++)
        SHOW("byte", I(_mbsbtype)(sample, N(at)), I(_ismbslead)(sample, sample + at), I(_ismbstrail)(sample, sample + at));
    SHOW("found", offset(S(_mbschr)(sample, '\\')), offset(S(_mbsrchr)(sample, 'A')), offset(S(_mbschr)(sample, 0x8341)), offset(S(_mbsstr)(sample, KATAKANA_A)));
    SHOW("spans", I(_mbsspn)(sample, TABLE "a"), I(_mbscspn)(sample, KATAKANA_A), offset(S(_mbsspnp)(sample, "a")), offset(S(_mbspbrk)(sample, "\\A")));
    SHOW("compared", I(_mbscmp)(sample, "a"), I(_mbsicmp)("A" TABLE, "a" TABLE), I(_mbsicmp)(KATAKANA_A, "\x83\x61"));
    SHOW("prefixes", I(_mbsncmp)(TABLE "a", TABLE "b", N(2)), I(_mbsnbcmp)(TABLE "a", TABLE "b", N(2)), I(_mbsnicmp)("aB", "Ac", N(1)), I(_mbsnbicmp)("aB", "Ac", N(2)));
    SHOW("collated", I(_mbscoll)("a", "b"), I(_mbsicoll)("a", "A"), I(_mbsnbcoll)("ab", "ac", N(1)), I(_mbsnbicoll)("ab", "AC", N(2)));
}

static void writing(void) {
    void *context;
    SHOW("copied", S(_mbsncpy)(fresh(), TABLE TABLE "z", N(2)), S(_mbsnbcpy)(fresh(), TABLE TABLE, N(3)));
    SHOW("character", (I(_mbccpy)(fresh(), KATAKANA_A), text));
    SHOW("appended", S(_mbsncat)(fresh(), TABLE "z", N(1)), S(_mbsnbcat)(fresh(), "z" TABLE, N(1)));
    SHOW("checked", I(_mbsnbcpy_s)(fresh(), N(8), TABLE "z", N(2)), text, I(_mbsnbcat_s)(text, N(8), "xyz", N(2)), text);
    SHOW("whole", I(_mbscpy_s)(text, N(8), TABLE), I(_mbscat_s)(text, N(8), "z"), text);
    SHOW("set", S(_mbsset)(fresh(), 'x'), (S(_mbsnbset)(fresh(), 'y', N(4)), text));
    SHOW("case", S(_mbsupr)(fresh()), S(_mbslwr)(fresh()), I(_mbsupr_s)(fresh(), N(32)), text);
    SHOW("reversed", S(_mbsrev)(fresh()));
    SHOW("tokens", S(_mbstok)(fresh(), "\\"), S(_mbstok)(NULL, "\\"), S(_mbstok)(NULL, "\\"));
    SHOW("with a context", S(_mbstok_s)(fresh(), "\\", &context), S(_mbstok_s)(NULL, "A", &context));
}

static void classes(void) {
    EACH(name, "_ismbblead _ismbbtrail _ismbbkana") SHOW(name, !!CALL(int, name)(0x95), !!CALL(int, name)(0x5c), !!CALL(int, name)(0xb1));
    EACH(name, "_ismbcalpha _ismbcalnum _ismbcdigit _ismbcspace _ismbcupper _ismbclower _ismbcprint _ismbcgraph _ismbcpunct "
               "_ismbclegal _ismbchira _ismbckata _ismbcl0 _ismbcl1 _ismbcl2") {
        int (*test)() = CALL(int, name);
        SHOW(name, !!test('a'), !!test('1'), !!test(' '), !!test(0x82a0), !!test(0x8341), !!test(0x955c));
    }
    SHOW("types", I(_mbbtype)(0x95, 0), I(_mbbtype)(0x5c, 1), I(_mbbtype)('a', 0), I(_mbbtype)(' ', 1));
    SHOW("changed", I(_mbctoupper)('a'), I(_mbctolower)('A'), I(_mbctohira)(0x8341), I(_mbctokata)(0x82a0));
    SHOW("JIS", I(_mbcjmstojis)(0x955c), I(_mbcjistojms)(0x493d));
    unsigned char *table = ucrt ? P(__p__mbctype)() : find("_mbctype");
    SHOW("table", table[1 + 0x95] & 12, table[1 + '\\'] & 12, table[1 + 'A'] & 0x30);
}

static void probe(void) {
    SHOW("single bytes", I(_ismbblead)(0x95), I(_mbslen)(sample), offset(S(_mbschr)(sample, '\\')));
    void *japanese = P(_create_locale)(0, "Japanese_Japan");
    SHOW("in a locale", !!I(_ismbblead_l)(0x95, japanese), I(_mbscmp_l)(TABLE, "\xff", japanese), I(_mbsnlen_l)(sample, N(20), japanese));
    SHOW("chosen", I(_setmbcp)(932), I(_getmbcp)());
    reading(), writing(), classes();
    I(_setmbcp)(1252);
}
