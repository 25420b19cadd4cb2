// Code pages, locales, ordering, messages and the small string functions.
// @targets mingw
#include "show.h"

static char a[200];
static WCHAR w[200];
static BOOL CALLBACK on_id(char *id) { return strcmp(id, "00000409") || !puts(id); }
static BOOL CALLBACK on_wide_id(WCHAR *id) { return wcscmp(id, L"00000409") || !puts("wide id"); }
static BOOL CALLBACK on_name(WCHAR *name, DWORD flags, LPARAM label) { return wcscmp(name, L"en-US") || !puts((char *)label); }

static void code_pages(void) {
    CPINFO info;
    CPINFOEXA narrow;
    CPINFOEXW wide;
    BOOL used;
    SHOW(GetACP()), SHOW(GetOEMCP()), SHOW(IsValidCodePage(850)), SHOW(IsValidCodePage(12345));
    GetCPInfo(932, &info), SHOW(info.MaxCharSize), HEX(info.LeadByte[2]), SHOW(IsDBCSLeadByte(0x90)), SHOW(IsDBCSLeadByteEx(932, 0x90));
    GetCPInfoExA(CP_OEMCP, 0, &narrow), SHOW(narrow.CodePage), GetCPInfoExW(CP_UTF8, 0, &wide), HEX(wide.UnicodeDefaultChar);
    TEXT_OF(MultiByteToWideChar(CP_ACP, 0, "\x80\x81\xe9", -1, w, 200), w);
    TEXT_OF(MultiByteToWideChar(CP_OEMCP, 0, "\x80\xb0", -1, w, 200), w);
    TEXT_OF(MultiByteToWideChar(932, 0, "\x82\xa0z", -1, w, 200), w);
    TEXT_OF(MultiByteToWideChar(CP_UTF8, 0, "\xf0\x9f\x98\x80\xff!", -1, w, 200), w);
    ERR(MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, "\xff", 1, w, 200));
    ERR(MultiByteToWideChar(CP_UTF8, 0, "abc", 3, w, 2)); ERR(MultiByteToWideChar(CP_UTF8, 0, "abc", 0, w, 2));
    ERR(MultiByteToWideChar(12345, 0, "abc", 3, NULL, 0));
    TEXT_OF(WideCharToMultiByte(CP_ACP, 0, L"\x20ac\x101\x3042", -1, a, 200, NULL, &used), a); SHOW(used);
    TEXT_OF(WideCharToMultiByte(CP_ACP, WC_NO_BEST_FIT_CHARS, L"\x101", -1, a, 200, "*", NULL), a);
    TEXT_OF(WideCharToMultiByte(CP_UTF8, 0, L"\xd83d\xde00\xd800", -1, a, 200, NULL, NULL), a);
    TEXT_OF(WideCharToMultiByte(1251, 0, L"\x416", -1, a, 200, NULL, NULL), a);
    ERR(WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, L"\xd800", 1, a, 200, NULL, NULL));
}

static void locales(void) {
    DWORD number, size;
    HEX(GetUserDefaultLCID() & GetSystemDefaultLCID() & GetThreadLocale() & GetUserDefaultLangID() & GetSystemDefaultLangID());
    HEX(GetUserDefaultUILanguage() & GetSystemDefaultUILanguage() & GetThreadUILanguage() & SetThreadUILanguage(0));
    TEXT_OF(GetUserDefaultLocaleName(w, 200), w); TEXT_OF(GetSystemDefaultLocaleName(w, 200), w);
    TEXT_OF(LCIDToLocaleName(0x409, w, 200, 0), w); TEXT_OF(ResolveLocaleName(L"en-US", w, 200), w);
    HEX(ConvertDefaultLocale(LOCALE_USER_DEFAULT)), SHOW(GetUserGeoID(GEOCLASS_NATION));
    HEX(LocaleNameToLCID(L"", 0)), SHOW(IsValidLocale(0x409, LCID_INSTALLED)), SHOW(IsValidLocaleName(L"no-such")), SHOW(SetThreadLocale(0x409));
    BOOL(WINAPI * lists[])(DWORD, ULONG *, WCHAR *, ULONG *) = {GetUserPreferredUILanguages, GetSystemPreferredUILanguages,
                                                               GetThreadPreferredUILanguages, GetProcessPreferredUILanguages};
    for (int index = 0; index < 4; index++) { size = 200; TEXT_OF(lists[index](MUI_LANGUAGE_NAME, &number, w, &size), w); }
    SHOW(SetThreadPreferredUILanguages(MUI_LANGUAGE_NAME, L"en-US\0", NULL));
    for (LCTYPE kind = 1; kind <= 0x5c; kind++)
        if (GetLocaleInfoA(0x409, kind, a, 200) && kind != LOCALE_FONTSIGNATURE && kind != LOCALE_INEGCURR && kind != LOCALE_INEGSIGNPOSN) printf("%lx %s\n", kind, a);
    TEXT_OF(GetLocaleInfoEx(L"", LOCALE_SSHORTDATE, w, 200), w);
    SHOW(GetLocaleInfoW(0x409, LOCALE_IDEFAULTANSICODEPAGE | LOCALE_RETURN_NUMBER, (WCHAR *)&number, 2)), SHOW(number);
    ERR(GetLocaleInfoW(0x409, LOCALE_SNAME, w, 2));
    EnumSystemLocalesA(on_id, LCID_INSTALLED), EnumSystemLocalesW(on_wide_id, LCID_INSTALLED), EnumSystemLocalesEx(on_name, 0, (LPARAM)"name", NULL);

    SYSTEMTIME time = {2024, 2, 0, 9, 15, 4, 5, 0};
    TEXT_OF(GetDateFormatA(0x409, DATE_LONGDATE, &time, NULL, a, 200), a);
    TEXT_OF(GetDateFormatW(0x409, 0, &time, L"ddd dd 'of' MMM yy", w, 200), w);
    TEXT_OF(GetDateFormatEx(NULL, 0, &time, NULL, w, 200, NULL), w);
    TEXT_OF(GetTimeFormatA(0x409, TIME_NOSECONDS, &time, NULL, a, 200), a);
    TEXT_OF(GetTimeFormatW(0x409, TIME_NOTIMEMARKER | TIME_FORCE24HOURFORMAT, &time, NULL, w, 200), w);
    TEXT_OF(GetTimeFormatEx(L"", 0, &time, NULL, w, 200), w);
    time.wDay = 30; ERR(GetDateFormatA(0x409, 0, &time, NULL, a, 200));
}

static void characters(void) {
    static const WCHAR *words[] = {L"", L"_x", L"1", L"10", L"9", L"a", L"A", L"\xe1", L"ab", L"B", L"coop", L"co-op", L"cop"};
    for (int left = 0; left < 13; left++, puts(""))
        for (int right = 0; right < 13; right++) printf("%d", CompareStringW(0x409, 0, words[left], -1, words[right], -1));
    SHOW(CompareStringA(0x409, NORM_IGNORECASE | NORM_IGNORESYMBOLS, "a.B", -1, "Ab", 2));
    SHOW(CompareStringEx(NULL, SORT_DIGITSASNUMBERS, L"x9", -1, L"x10", -1, NULL, NULL, 0));
    SHOW(CompareStringOrdinal(L"a", -1, L"B", -1, FALSE)), SHOW(CompareStringOrdinal(L"\xe9", -1, L"\xc9", -1, TRUE));
    SHOW(FindStringOrdinal(FIND_FROMEND, L"abAB", -1, L"ab", -1, TRUE));
    TEXT_OF(LCMapStringA(0x409, LCMAP_UPPERCASE, "a\xe9\xdf\xff", -1, a, 200), a);
    TEXT_OF(LCMapStringW(0x409, LCMAP_LOWERCASE, L"A\x416", -1, w, 200), w);
    TEXT_OF(LCMapStringEx(L"", LCMAP_UPPERCASE, L"\x131\xb5i", -1, w, 200, NULL, NULL, 0), w);
    WORD types[256];
    for (int unit = 0; unit < 256; unit++) w[0] = unit, GetStringTypeW(CT_CTYPE1, w, 1, types), printf("%x%c", types[0], unit % 32 == 31 ? '\n' : ' ');
    GetStringTypeA(0x409, CT_CTYPE1, "\x8a", 1, types), GetStringTypeExA(0x409, CT_CTYPE1, "7", 1, types + 1);
    GetStringTypeExW(0x409, CT_CTYPE1, L"\x436", 1, types + 2), HEX(types[0]), HEX(types[1]), HEX(types[2]);
}

static void messages(void) {
    enum { FROM_ARRAY = FORMAT_MESSAGE_FROM_STRING | FORMAT_MESSAGE_ARGUMENT_ARRAY };
    DWORD_PTR arguments[] = {(DWORD_PTR) "text", 255, 6, (DWORD_PTR)L"wide"};
    WCHAR *allocated;
    TEXT_OF(FormatMessageA(FROM_ARRAY, "%1|%2!04x!|%2!-5d!|%3!*ls!|%1!.2s!%%%t%n%0 cut", 0, 0, a, 200, (va_list *)arguments), a);
    TEXT_OF(FormatMessageA(FORMAT_MESSAGE_FROM_STRING | FORMAT_MESSAGE_IGNORE_INSERTS | 0xff, "%1\nnext", 0, 0, a, 200, NULL), a);
    TEXT_OF(FormatMessageA(FROM_ARRAY | 11, "one two three four five", 0, 0, a, 200, NULL), a);
    SHOW(FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_ALLOCATE_BUFFER, NULL, 2, 0, (WCHAR *)&allocated, 0, NULL) == wcslen(allocated));
    IS(wcsstr(allocated, L"\r\n")), SHOW(LocalFree(allocated));
    ERR(FormatMessageA(FORMAT_MESSAGE_FROM_SYSTEM, NULL, 0x7654321, 0, a, 200, NULL));
    ERR(FormatMessageA(FORMAT_MESSAGE_FROM_SYSTEM, NULL, 2, 0, a, 3, NULL));
}

static void strings(void) {
    TEXT_OF(lstrlenA(lstrcatA(lstrcpyA(a, "one"), "two")), a); TEXT_OF(lstrlenW(lstrcatW(lstrcpyW(w, L"one"), L"two")), w);
    TEXT_OF(K32(lstrlen)(lstrcpynA(a, "three", 3)), a); TEXT_OF(lstrcpynW(w, L"three", 4) == w, w);
    SHOW(lstrcmpA("a", "B")), SHOW(lstrcmpW(L"A", L"a")), SHOW(lstrcmpiA("a", "A")), SHOW(lstrcmpiW(NULL, L"")), SHOW(lstrlenA(NULL));
    UNICODE_STRING wide, other;
    ANSI_STRING narrow;
    NT(RtlInitString)(&narrow, NULL), SHOW(narrow.MaximumLength), NT(RtlInitAnsiStringEx)(&narrow, "a"), SHOW(narrow.Length);
    NT(RtlInitAnsiString)(&narrow, "caf\xe9"), NT(RtlInitUnicodeStringEx)(&other, L"x"), SHOW(other.MaximumLength);
    NT(RtlInitUnicodeString)(&other, L"CAF\xc9");
    TEXT_OF(NT(RtlAnsiStringToUnicodeString)(&wide, &narrow, TRUE), wide.Buffer);
    TEXT_OF(NT(RtlUnicodeStringToAnsiString)(&narrow, &other, TRUE), narrow.Buffer);
    SHOW(NT(RtlCompareUnicodeString)(&wide, &other, FALSE)), SHOW((BYTE)NT(RtlEqualUnicodeString)(&wide, &other, TRUE));
    NT(RtlFreeUnicodeString)(&wide), NT(RtlFreeAnsiString)(&narrow), SHOW(wide.Length + narrow.Length);
    HEX((WCHAR)NT(RtlUpcaseUnicodeChar)(0x3b1)), HEX((WCHAR)NT(RtlDowncaseUnicodeChar)(0x178));
    NT(RtlZeroMemory)(a, (SIZE_T)9), NT(RtlFillMemory)(a, (SIZE_T)5, '-'), NT(RtlMoveMemory)(a + 2, "ab", (SIZE_T)2);
    TEXT_OF(NT(RtlCompareMemory)(a, "--axy", (SIZE_T)5), a);
}

int main(void) {
    code_pages(), locales(), characters(), messages(), strings();
}
