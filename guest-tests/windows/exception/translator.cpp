// _set_se_translator turns a fault into a C++ exception, in code that was compiled with /EHa.
// @targets msvc
#include <stdio.h>
#include <windows.h>

typedef void (*Translator)(unsigned, EXCEPTION_POINTERS *);
extern "C" Translator _set_se_translator(Translator);
extern "C" IMAGE_DOS_HEADER __ImageBase;

// Clang has no /EHa. The tables' version before this one lacks the flag that rules such exceptions out.
static void allow_asynchronous_exceptions() {
    static volatile DWORD older_version = 0x19930521;
    auto headers = (IMAGE_NT_HEADERS *)((char *)&__ImageBase + __ImageBase.e_lfanew);
    IMAGE_SECTION_HEADER *constants = IMAGE_FIRST_SECTION(headers) + 1;
    DWORD *words = (DWORD *)((char *)&__ImageBase + constants->VirtualAddress), before;
    VirtualProtect(words, constants->Misc.VirtualSize, PAGE_READWRITE, &before);
    for (DWORD index = 0; index < constants->Misc.VirtualSize / 4; index++)
        if (words[index] == older_version + 1) words[index] = older_version;
}

struct Fault { unsigned code; };
struct Loud { ~Loud() { puts("destroyed"); } };

static void translate(unsigned code, EXCEPTION_POINTERS *pointers) {
    printf("translating %x, as in its record %d\n", code, pointers->ExceptionRecord->ExceptionCode == code);
    throw Fault{code};
}

static void (*volatile store)(int *) = [](int *place) { *place = 1; };

__declspec(noinline) static void fault() {
    Loud loud;
    store(nullptr);
}

int main() {
    allow_asynchronous_exceptions();
    printf("none before %d\n", _set_se_translator(translate) == nullptr);
    for (int round = 0; round < 2; round++)
        try { fault(); } catch (int) { puts("wrong"); } catch (Fault &caught) { printf("caught %x\n", caught.code); }
    printf("restored %d\n", _set_se_translator(nullptr) == translate);
}
