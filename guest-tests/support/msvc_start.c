// Start-up code for the msvc targets, in place of the static part of Microsoft's runtime.
// It makes the same calls into the UCRT in the same order. -DSTART_WIDE, -DSTART_GUI and
// -DSTART_DLL choose the entry point.
#include <stddef.h>

typedef void (*Initializer)(void);
typedef int (*CheckedInitializer)(void);
typedef struct { Initializer *first, *last, *end; } ExitTable;

#define IMPORT __declspec(dllimport)
#define IN_SECTION(name) __attribute__((section(name), used))
IMPORT void _initterm(const Initializer *, const Initializer *);
IMPORT int _initterm_e(const CheckedInitializer *, const CheckedInitializer *);

// The linker sorts these sections by name, which puts the program's entries between ours.
IN_SECTION(".CRT$XIA") const CheckedInitializer __xi_a[1] = {0};
IN_SECTION(".CRT$XIZ") const CheckedInitializer __xi_z[1] = {0};
IN_SECTION(".CRT$XCA") const Initializer __xc_a[1] = {0};
IN_SECTION(".CRT$XCZ") const Initializer __xc_z[1] = {0};
IN_SECTION(".CRT$XLA") const Initializer __xl_a[1] = {0};
IN_SECTION(".CRT$XLZ") const Initializer __xl_z[1] = {0};
IN_SECTION(".tls") char _tls_start = 0;
IN_SECTION(".tls$ZZZ") char _tls_end = 0;

unsigned long _tls_index;
const struct {
    void *start, *end, *index;
    const void *callbacks;
    unsigned zero_fill, characteristics;
} _tls_used = {&_tls_start, &_tls_end, &_tls_index, __xl_a + 1, 0, 0};

int _fltused;
const void *type_info_vftable[1] __asm__("??_7type_info@@6B@");
#ifndef _WIN64
__asm__(".globl __tls_array\n.set __tls_array, 0x2c");
#endif

#ifdef START_DLL
IMPORT int _initialize_onexit_table(ExitTable *);
IMPORT int _register_onexit_function(ExitTable *, Initializer);
IMPORT int _execute_onexit_table(ExitTable *);

static ExitTable exit_table;
int atexit(Initializer handler) { return _register_onexit_function(&exit_table, handler); }

int __stdcall DllMain(void *module, unsigned long reason, void *reserved);
int __stdcall DefaultDllMain(void *module, unsigned long reason, void *reserved) { return 1; }
#ifdef _WIN64
#pragma comment(linker, "/alternatename:DllMain=DefaultDllMain")
#else
#pragma comment(linker, "/alternatename:_DllMain@12=_DefaultDllMain@12")
#endif

int __stdcall _DllMainCRTStartup(void *module, unsigned long reason, void *reserved) {
    enum { PROCESS_DETACH, PROCESS_ATTACH };
    if (reason == PROCESS_ATTACH) {
        _initialize_onexit_table(&exit_table);
        if (_initterm_e(__xi_a, __xi_z)) return 0;
        _initterm(__xc_a, __xc_z);
    }
    int result = DllMain(module, reason, reserved);
    if (reason == PROCESS_DETACH) _execute_onexit_table(&exit_table);
    return result;
}

#else
#ifdef START_WIDE
typedef wchar_t Char;
#define BY_WIDTH(narrow, wide) wide
#else
typedef char Char;
#define BY_WIDTH(narrow, wide) narrow
#endif
#define configure_argv BY_WIDTH(_configure_narrow_argv, _configure_wide_argv)
#define initialize_environment BY_WIDTH(_initialize_narrow_environment, _initialize_wide_environment)
#define initial_environment BY_WIDTH(_get_initial_narrow_environment, _get_initial_wide_environment)
#define command_tail BY_WIDTH(_get_narrow_winmain_command_line, _get_wide_winmain_command_line)
#define argv_location BY_WIDTH(__p___argv, __p___wargv)

IMPORT void _set_app_type(int), exit(int);
IMPORT int configure_argv(int), initialize_environment(void), _crt_atexit(Initializer), *__p___argc(void);
IMPORT Char **initial_environment(void), *command_tail(void), ***argv_location(void);

int atexit(Initializer handler) { return _crt_atexit(handler); }

#ifdef START_GUI
#define APP_TYPE 2
#define ENTRY BY_WIDTH(WinMainCRTStartup, wWinMainCRTStartup)
int __stdcall BY_WIDTH(WinMain, wWinMain)(void *, void *, Char *, int);
extern char __ImageBase;
static int invoke_main(void) {
    enum { SW_SHOWDEFAULT = 10 };
    return BY_WIDTH(WinMain, wWinMain)(&__ImageBase, 0, command_tail(), SW_SHOWDEFAULT);
}
#else
#define APP_TYPE 1
#define ENTRY BY_WIDTH(mainCRTStartup, wmainCRTStartup)
int BY_WIDTH(main, wmain)(int, Char **, Char **);
static int invoke_main(void) {
    Char **environment = initial_environment();
    return BY_WIDTH(main, wmain)(*__p___argc(), *argv_location(), environment);
}
#endif

int ENTRY(void) {
    enum { UNEXPANDED_ARGUMENTS = 1 };
    _set_app_type(APP_TYPE);
    configure_argv(UNEXPANDED_ARGUMENTS);
    initialize_environment();
    if (_initterm_e(__xi_a, __xi_z)) return 255;
    _initterm(__xc_a, __xc_z);
    exit(invoke_main());
}
#endif
