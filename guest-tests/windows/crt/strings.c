// Blocks of memory, narrow and wide strings, and the bounds-checked variants.
// @targets mingw
#include "probe.h"

static char text[64];
static wchar_t wide[64];

static int sign(int value) { return (value > 0) - (value < 0); }
static void reset(void) {
    memset(text, '#', 15), text[15] = 0, strcpy(text, "aB");
    for (int i = 0; i < 16; i++) wide[i] = text[i];
}

#define BOTH(label, narrow_call, wide_call) (reset(), SHOW(label, narrow_call, text, wide_call, wide))

// Every length and overlap around the sizes at which an implementation changes its method.
static void blocks(void) {
    static unsigned char bytes[9000], copy[9000];
    void *(*move)() = P(memmove), *(*duplicate)() = P(memcpy), *(*fill)() = P(memset), *(*search)() = P(memchr);
    int (*compare)() = I(memcmp), (*length)() = I(strlen), (*order)() = I(strcmp);
    unsigned hash = 0;
    for (size_t size = 0; size < 4300; size += size < 70 ? 1 : size / 2) {
        for (int shift = -33; shift <= 33; shift += 11) {
            for (size_t i = 0; i < size + 100; i++) bytes[i] = i % 251 + 1;
            hash += move(bytes + 40 + shift, bytes + 40, size) == bytes + 40 + shift;
            hash += duplicate(copy + 1, bytes + 40, size) == copy + 1;
            hash = hash * 3 + sign(compare(copy + 1, bytes + 40, size));
            copy[size] ^= 0x80, copy[size + 1] = bytes[40 + size] = 0;
            hash = hash * 3 + sign(compare(copy + 1, bytes + 40, size)) + length(bytes + 40);
            hash = hash * 3 + sign(order(copy + 1, bytes + 40)) + !search(bytes + 40, 0, size);
            hash += (unsigned char *)search(bytes + 40, 0, size + 1) - bytes;
            hash += fill(bytes + 41, 0x100 + shift, size / 2) == bytes + 41;
            for (size_t i = 0; i < size + 100; i++) hash = hash * 31 + bytes[i];
        }
    }
    SHOW("blocks", hash);
}

// Nothing reads past a terminator at the very end of the accessible memory.
static void page_end(void) {
    char *page = VirtualAlloc(VirtualAlloc(NULL, 8192, MEM_RESERVE, PAGE_NOACCESS), 4096, MEM_COMMIT, PAGE_READWRITE);
    char *last = strcpy(page + 4096 - 4, "abc");
    SHOW("page end", I(strlen)(last), I(strcmp)(last, "abc"), S(strchr)(last, 'z'), S(memchr)(last, 'c', N(100)),
         I(strncmp)(last, "abc", N(100)), I(memcmp)(last, "abc", N(4)));
}

static void searching(void) {
    SHOW("length", I(strlen)("abc"), I(wcslen)(L"abcd"), I(strnlen)("abc", N(2)), I(wcsnlen)(L"abc", N(9)));
    SHOW("chr", S(strchr)("abcb", 'b'), S(strrchr)("abcb", 'b'), S(strchr)("a", 0), S(strrchr)("a", 0), S(strchr)("\xe9", -23));
    SHOW("wide chr", W(wcschr)(L"abcb", 'b'), W(wcsrchr)(L"abcb", 'b'), W(wcschr)(L"a", 'z'));
    SHOW("str", S(strstr)("aabab", "ab"), S(strstr)("a", ""), S(strstr)("a", "ab"), W(wcsstr)(L"xxyz", L"xy"));
    SHOW("span", I(strspn)("aabc", "ab"), I(strcspn)("aabc", "c"), I(wcsspn)(L"abc", L""), I(wcscspn)(L"abc", L"z"),
         S(strpbrk)("abc", "cb"), W(wcspbrk)(L"abc", L"z"));
    EACH(name, "strcmp strcoll _stricmp _stricoll strncmp _strncoll _strnicmp _strnicoll _memicmp") {
        int (*compare)() = CALL(int, name);
        SHOW(name, sign(compare("abc", "abd", N(2))), sign(compare("a", "B", N(1))),
             sign(compare("A", "_", N(1))), sign(compare("ab", "a", N(2))));
    }
    EACH(name, "wcscmp wcscoll _wcsicmp _wcsicoll wcsncmp _wcsncoll _wcsnicmp _wcsnicoll") {
        int (*compare)() = CALL(int, name);
        SHOW(name, sign(compare(L"abc", L"abd", N(2))), sign(compare(L"a", L"B", N(1))), sign(compare(L"\xc9", L"\xe9", N(1))));
    }
}

static void in_a_locale(void) {
    EACH(name, "_stricmp_l _strcoll_l") SHOW(name, sign(CALL(int, name)("a", "B", NULL)));
    EACH(name, "_wcsicmp_l _wcscoll_l") SHOW(name, sign(CALL(int, name)(L"a", L"B", NULL)));
    SHOW("prefixes", I(_strnicmp_l)("ab", "Ac", N(1), NULL), I(_wcsnicmp_l)(L"ab", L"Ac", N(1), NULL));
}

static void changing(void) {
    BOTH("cpy", S(strcpy)(text, "xyz"), W(wcscpy)(wide, L"xyz"));
    BOTH("ncpy", S(strncpy)(text, "wxyz", N(3)), W(wcsncpy)(wide, L"x", N(4)) + 4);
    BOTH("cat", S(strcat)(text, "c"), W(wcscat)(wide, L"c"));
    BOTH("ncat", S(strncat)(text, "cde", N(2)), W(wcsncat)(wide, L"c", N(2)));
    BOTH("lwr", S(_strlwr)(text), W(_wcslwr)(wide));
    BOTH("upr", S(_strupr)(text), W(_wcsupr)(wide));
    BOTH("rev", S(_strrev)(text), W(_wcsrev)(wide));
    BOTH("set", S(_strset)(text, 'x'), W(_wcsset)(wide, 'x'));
    BOTH("nset", !S(_strnset)(text, 'x', N(1)), W(_wcsnset)(wide, 'x', N(9)));
    BOTH("xfrm", I(strxfrm)(text, "xyz", N(9)), I(wcsxfrm)(wide, L"xyz", N(9)));
    SHOW("dup", S(_strdup)("abc"), W(_wcsdup)(L"abc"), S(_strdup)(NULL));
    SHOW("ccpy", S(_memccpy)(text, "12345", '2', N(5)), S(_memccpy)(text, "ab", 'z', N(2)), text);
    reset(), I(_swab)("12345", text, 5);
    SHOW("swab", text);
    char *rest, list[] = ",a,,b;c";
    wchar_t *wide_rest, wide_list[] = L",a,,b;c";
    SHOW("tok", S(strtok)(list, ","), S(strtok)(NULL, ";,"), S(strtok)(NULL, ","), S(strtok)(NULL, ","));
    SHOW("wide tok", W(wcstok)(wide_list, L",", NULL), W(wcstok)(NULL, L";", NULL), W(wcstok)(NULL, L",", NULL));
    SHOW("tok_s", S(strtok_s)(strcpy(text, "a b"), " ", &rest), S(strtok_s)(NULL, " ", &rest), S(strtok_s)(NULL, " ", &rest),
         W(wcstok_s)(wcscpy(wide, L"a b"), L" ", &wide_rest), wide_rest);
}

static void checked(void) {
    for (size_t size = 3; size <= 6; size += 3) {
        BOTH("cpy_s", I(strcpy_s)(text, size, "xyz"), I(wcscpy_s)(wide, size, L"xyz"));
        BOTH("cat_s", I(strcat_s)(text, size, "xyz"), I(wcscat_s)(wide, size, L"xyz"));
        BOTH("ncpy_s", I(strncpy_s)(text, size, "wxyz", N(3)), (ERRNO = invalid_parameters = 0, I(wcsncpy_s)(wide, size, L"wxyz", N(-1))));
        BOTH("ncat_s", I(strncat_s)(text, size, "wxyz", N(3)), I(wcsncat_s)(wide, size + 1, L"xyz", N(-1)));
        BOTH("memcpy_s", I(memcpy_s)(text, size, "wxyz", N(4)), I(memmove_s)(wide, N(6), L"xyz", size));
    }
    BOTH("null", I(strcpy_s)(text, N(4), NULL), I(wcscpy_s)(NULL, N(4), L""));
    BOTH("lwr_s", I(_strlwr_s)(text, N(3)), I(_wcslwr_s)(wide, N(3)));
    BOTH("upr_s", I(_strupr_s)(text, N(3)), I(_wcsupr_s)(wide, N(3)));
    if (!ucrt) return;
    reset();
    SHOW("wmemcpy_s", I(wmemcpy_s)(wide, N(2), L"xy", N(2)), I(wmemmove_s)(wide + 1, N(2), wide, N(2)), wide);
    SHOW("counted", I(__strncnt)("abc", N(2)));
}

static void multibyte(void) {
    SHOW("mbs", I(_mbslen)("abc"), S(_mbsinc)("abc"), S(_mbschr)("abc", 'b'), S(_mbsrchr)("abab", 'b'),
         S(_mbsstr)("abc", "bc"), S(_mbspbrk)("abc", "cb"));
    SHOW("mbs spans", I(_mbsspn)("aab", "a"), I(_mbscspn)("aab", "b"), I(_ismbblead)(0x81), I(_getmbcp)() == 932, I(_mbclen)("a"));
    EACH(name, "_mbscmp _mbsicmp _mbsncmp _mbsnbcmp _mbsnicmp _mbsnbicmp") SHOW(name, sign(CALL(int, name)("aB", "ab", N(2))));
    SHOW("mbs copies", S(_mbsnbcpy)(text, "aB", N(3)), S(_mbsupr)(S(_mbsncpy)(text, "cD", N(3))), S(_mbslwr)(S(_mbsdup)("E")), I(_mbsnextc)("a"),
         I(_ismbbtrail)(0x81), I(_setmbcp)(0));
    if (!ucrt) SHOW("old names", S(_mbscat)(S(_mbscpy)(text, "a"), "b"), I(_strcmpi)("a", "A"));
    SHOW("mbs changes", S(_mbsrev)(S(_mbsnbcat)(S(_mbsncat)(strcpy(text, "a"), "bc", N(1)), ",d", N(2))), S(_mbstok)(text, ","));
    char *pair = "ab";
    SHOW("mbsdec", S(_mbsdec)(pair, pair + 1), S(_mbsdec)(pair, pair));
}

static void probe(void) {
    blocks();
    page_end();
    searching();
    in_a_locale();
    changing();
    checked();
    multibyte();
    static const int codes[] = {1, 2, 9, 13, 17, 22, 28, 44, -1};
    for (size_t i = 0; i < COUNT(codes); i++) SHOW("strerror", codes[i], S(strerror)(codes[i]));
    SHOW("messages", W(_wcserror)(2), I(strerror_s)(text, N(8), 2), text, I(_wcserror_s)(wide, N(64), 9), wide);
    SHOW("__wcserror", (ERRNO = 2, W(__wcserror)(L"it")));
    SHOW("_strerror", (ERRNO = 2, S(_strerror)("it")), S(_strerror)(NULL));
    SHOW("list", (ucrt ? CALL(char **, "__sys_errlist")() : (char **)find("_sys_errlist"))[2],
         *(ucrt ? CALL(int *, "__sys_nerr")() : (int *)find("_sys_nerr")));
}
