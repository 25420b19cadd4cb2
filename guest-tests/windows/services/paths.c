// The path and string helpers of shlwapi, user32 and PathCch, and splitting a command line.
// @targets mingw
// @link -lshlwapi
#include "show.h"

#include <shlwapi.h>

static const TCHAR *const PATHS[] = {
    T(""), T("C:"), T("C:\\"), T("C:\\a"), T("C:\\a\\b.tar.gz"), T("C:\\a.b\\c\\"), T("\\a"), T("name.txt"), T("a\\b"),
    T("\\\\server\\share\\x"), T("C:\\a\\.\\b\\..\\c"), T("C:\\..\\a"), T("\"a b\""),
};

#define CHANGED(call) (_tcscpy(copy, path), call, printf("|" TEXT_FORMAT, copy))
#define CCH(name, ...) do { \
        HRESULT (WINAPI *function)() = (void *)GetProcAddress(GetModuleHandleA("kernelbase"), #name); \
        HRESULT result = function(__VA_ARGS__); \
        printf(#name " %lx %ls\n", result, wide); \
    } while (0)

static void split(const WCHAR *line) {
    int count;
    WCHAR **arguments = CommandLineToArgvW(line, &count);
    for (int i = 0; i < count; i++) printf("[%ls]", arguments[i]);
    puts("");
    LocalFree(arguments);
}

int main(void) {
    TCHAR copy[MAX_PATH];
    for (unsigned i = 0; i < ARRAYSIZE(PATHS); i++) {
        const TCHAR *path = PATHS[i];
        printf(TEXT_FORMAT ": %d %d " TEXT_FORMAT "|" TEXT_FORMAT, path, PathIsRelative(path), PathIsUNC(path), PathFindFileName(path), PathFindExtension(path));
        CHANGED(PathCanonicalize(copy, path));
        CHANGED(PathCombine(copy, path, T("x\\.\\y")));
        CHANGED(PathAppend(copy, T("\\z")));
        CHANGED(PathAddBackslash(copy));
        CHANGED(PathRemoveBackslash(copy));
        CHANGED(PathRemoveFileSpec(copy));
        CHANGED(PathRemoveExtension(copy));
        CHANGED(PathStripPath(copy));
        CHANGED(PathUnquoteSpaces(copy));
        puts("");
    }
    SHOW_TEXT(PathCombine(copy, T("C:\\a\\b"), T("\\c")));
    SHOW_TEXT(PathCombine(copy, T("C:\\a\\b"), T("D:\\c")));
    SHOW(PathFileExists(T("paths.exe")) + 2 * PathFileExists(T("missing")));
    SHOW(PathIsDirectory(T(".")) + PathIsDirectory(T("paths.exe")));

    WCHAR wide[MAX_PATH], *rest;
    const size_t size = MAX_PATH;
    CCH(PathCchCombine, wide, size, L"C:\\a", L"..\\b");
    CCH(PathCchCombineEx, wide, size, L"C:\\a\\", L"b", 1);
    CCH(PathCchAppend, wide, size, L"c");
    CCH(PathCchAppendEx, wide, size, L"d", 0);
    CCH(PathCchAddBackslash, wide, size);
    CCH(PathCchAddBackslash, wide, size);
    CCH(PathCchRemoveBackslash, wide, size);
    CCH(PathCchRemoveFileSpec, wide, size);
    CCH(PathCchCanonicalize, wide, size, L"\\\\?\\C:\\a\\.\\b");
    wide[0] = 0;
    CCH(PathCchCanonicalizeEx, wide, (size_t)4, L"C:\\too long", 0);
    wcscpy(wide, L"\\\\?\\UNC\\server\\share\\x");
    CCH(PathCchSkipRoot, wide, &rest);
    printf("%ls\n", rest);
    CCH(PathCchStripPrefix, wide, size);
    CCH(PathCchSkipRoot, L"relative", &rest);

    SHOW_TEXT(StrStrI(T("Hello World"), T("WOR")));
    SHOW(StrStr(T("Hello World"), T("WOR")) == NULL);
    SHOW_TEXT(StrChr(T("a=b"), '='));
    SHOW(StrCmpIW(L"apple", L"BANANA"));
    SHOW(StrCmpNI(T("prefix one"), T("PREFIX two"), 6));
    _tcscpy(copy, T("MiXed \xe9"));
    SHOW_HEX((TBYTE)CharUpper(copy)[6]);
    SHOW(CharLowerBuff(copy, 2) + CharUpperBuff(copy + 1, 1));
    printf("%c%c%c %c\n", copy[0], copy[1], copy[2], (int)(LONG_PTR)CharLower((TCHAR *)'Q'));
    SHOW(CharNext(copy) - CharPrev(copy, copy));
    printf("%d %d %d %d\n", !!IsCharAlpha('1'), !!IsCharAlphaNumeric('1'), !!IsCharUpper('A'), !!IsCharLower('A'));
    split(L"\"C:\\Program Files\\a.exe\" one \"two words\" a\\\"b c\\\\\"d e\" \"\"");
    split(L"tool \"a\"\"b c\" trailing  ");
    return 0;
}
