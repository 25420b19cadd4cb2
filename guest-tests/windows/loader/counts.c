// LoadLibrary and FreeLibrary count references, and a failed load leaves nothing behind.
// @targets msvc
// @needs middle.c refusing.c orphan.c
#include "say.h"

static void loaded(void) {
    say("loaded: base %d, middle %d", !!GetModuleHandleA("base"), !!GetModuleHandleW(L"MIDDLE.DLL"));
}

int main(void) {
    HMODULE middle = LoadLibraryA("middle"), same;
    SHOW(middle == LoadLibraryW(L".\\Middle.dll"));
    FARPROC function = GetProcAddress(middle, "middle_value");
    SHOW(function());
    TRY(GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (char *)function, &same));
    SHOW(same == middle);
    for (int count = 0; count < 3; count++) {
        loaded();
        TRY(FreeLibrary(middle));
    }
    loaded();
    TRY(FreeLibrary(middle));
    TRY(GetModuleHandleA("middle"));

    TRY(LoadLibraryA("absent.dll"));
    TRY(LoadLibraryA("orphan.dll"));
    TRY(GetModuleHandleA("orphan.dll"));
    TRY(LoadLibraryA("refusing.dll"));
    TRY(GetModuleHandleA("refusing.dll"));

    TRY(same = LoadLibraryExA("orphan.dll", NULL, DONT_RESOLVE_DLL_REFERENCES));
    TRY(GetProcAddress(same, "orphan_value"));
    TRY(FreeLibrary(same));

    middle = LoadLibraryA("middle.dll");
    TRY(GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN, "middle.dll", &same));
    FreeLibrary(middle);
    FreeLibrary(middle);
    loaded();
    return 0;
}
