// Resources, string tables and version data, from the running program and from a copy loaded as data.
// @targets mingw
// @sources resources.rc
// @link -lversion
#include "say.h"

static void show(HMODULE module, HRSRC found) {
    if (!found) return say("error %lu", GetLastError());
    say("%.*s", (int)SizeofResource(module, found), (char *)LockResource(LoadResource(module, found)));
}

static BOOL CALLBACK each_language(HMODULE module, const char *type, const char *name, WORD language, LONG_PTR unused) {
    say("  language %#x", language);
    return TRUE;
}

static BOOL CALLBACK each_name(HMODULE module, const char *type, char *name, LONG_PTR unused) {
    say(IS_INTRESOURCE(name) ? " #%d" : " %s", name);
    return EnumResourceLanguagesA(module, type, name, each_language, 0);
}

static BOOL CALLBACK each_type(HMODULE module, WCHAR *type, LONG_PTR unused) {
    say("type %d", (int)(LONG_PTR)type);
    return EnumResourceNamesA(module, (char *)type, each_name, 0);
}

static void version(void) {
    char block[2048], *narrow;
    WCHAR *wide;
    WORD *translation;
    VS_FIXEDFILEINFO *fixed;
    UINT length;
    TRY(GetFileVersionInfoA("resources.exe", 0, GetFileVersionInfoSizeA("resources.exe", NULL), block));
    TRY(VerQueryValueA(block, "\\", (void **)&fixed, &length));
    say("%08lx %08lx, %u bytes", fixed->dwFileVersionMS, fixed->dwProductVersionLS, length);
    TRY(VerQueryValueA(block, "\\VarFileInfo\\Translation", (void **)&translation, &length));
    say("%04x %04x, %u bytes", translation[0], translation[1], length);
    TRY(VerQueryValueA(block, "\\StringFileInfo\\040904b0\\ProductName", (void **)&narrow, &length));
    say("%s, %u characters", narrow, length);
    TRY(VerQueryValueW(block, L"\\StringFileInfo\\040904b0\\comments", (void **)&wide, &length));
    say("%ls, %u characters", wide, length);
    TRY(VerQueryValueW(block, L"\\StringFileInfo\\040904b0\\Nothing", (void **)&wide, &length));
    SHOW(GetFileVersionInfoSizeW(L"kernel32.dll", NULL) <= sizeof block * 2);
    TRY(GetFileVersionInfoW(L"kernel32.dll", 0, sizeof block, block));
    VerQueryValueW(block, L"\\", (void **)&fixed, &length);
    say("kernel32.dll is of Windows %d", HIWORD(fixed->dwProductVersionMS));
}

int main(void) {
    show(NULL, FindResourceA(NULL, "greeting", RT_RCDATA));
    show(NULL, FindResourceW(NULL, L"#7", (WCHAR *)RT_RCDATA));
    show(NULL, FindResourceExA(NULL, RT_RCDATA, MAKEINTRESOURCEA(7), MAKELANGID(LANG_GERMAN, SUBLANG_GERMAN)));
    show(NULL, FindResourceA(NULL, "absent", RT_RCDATA));
    show(NULL, FindResourceA(NULL, "greeting", RT_ICON));
    TRY(EnumResourceTypesW(NULL, each_type, 0));

    char text[8];
    WCHAR *in_place;
    SHOW(LoadStringA(NULL, 17, text, sizeof text));
    say("%s", text);
    SHOW(LoadStringA(NULL, 2, text, sizeof text));
    SHOW(LoadStringW(NULL, 1, (WCHAR *)&in_place, 0));
    say("%.5ls", in_place);

    CopyFileA("resources.exe", "copy.exe", TRUE);
    HMODULE data = LoadLibraryExA("copy.exe", NULL, LOAD_LIBRARY_AS_DATAFILE);
    show(data, FindResourceA(data, "GREETING", RT_RCDATA));
    TRY(GetModuleHandleA("copy.exe"));
    TRY(FreeLibrary(data));
    version();
    return 0;
}
