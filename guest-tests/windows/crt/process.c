// Arguments, the environment, signals, threads, child processes, and every way to exit.
// @targets mingw
#define OWN_MAIN
#include "probe.h"
#include <process.h>
#include <signal.h>

static void first(void) { puts("registered first"), fflush(stdout); }
static void second(void) { puts("registered second"), fflush(stdout); }
static void WINAPI thread_locals(void *module, DWORD reason, void *reserved) { puts("thread locals"), fflush(stdout); }
static int succeeds(void) { return puts("succeeds"), 0; }
static int fails(void) { return puts("fails"), 7; }
static void on_signal(int number) { printf("signal %d\n", number), fflush(stdout); }

static void start_up(void) {
    int count = 0, mode = 0;
    char **arguments, **variables, *path;
    wchar_t **wide_arguments, **wide_variables, *wide_path;
    void *table[] = {succeeds, NULL, fails, succeeds};
    I(_initterm)(table, table + 2);
    SHOW("_initterm_e", I(_initterm_e)(table, table + 4));
    if (ucrt) {
        SHOW("configure", I(_configure_narrow_argv)(1), I(_configure_wide_argv)(1), I(_initialize_narrow_environment)(), I(_initialize_wide_environment)());
        SHOW("initial", P(_get_initial_narrow_environment)(), P(_get_initial_wide_environment)(), S(_get_narrow_winmain_command_line)(),
             W(_get_wide_winmain_command_line)());
        void *handlers[3] = {0};
        SHOW("table", I(_initialize_onexit_table)(handlers), I(_register_onexit_function)(handlers, first), I(_register_onexit_function)(handlers, second),
             I(_execute_onexit_table)(handlers), I(_execute_onexit_table)(handlers));
    } else {
        SHOW("main arguments", I(__getmainargs)(&count, &arguments, &variables, 0, &mode), I(__wgetmainargs)(&count, &wide_arguments, &wide_variables, 0, &mode), count);
        if (sizeof(void *) == 4)
            SHOW("accessors", P(__p__iob)() == find("_iob"), P(__p___initenv)() == find("__initenv"), P(__p___winitenv)() == find("__winitenv"));
        void **begin = P(malloc)(N(8)), **end = begin;
        SHOW("__dllonexit", P(__dllonexit)(first, &begin, &end) == first, (int)(end - begin), begin[0] == first);
    }
    if (ucrt) SHOW("variables", *CALL(int *, "__p___argc")(), strrchr(**CALL(char ***, "__p___argv")(), '.'), wcsrchr(**CALL(wchar_t ***, "__p___wargv")(), '.'),
         !strcmp(*CALL(char **, "__p__acmdln")(), GetCommandLineA()), !wcscmp(*CALL(wchar_t **, "__p__wcmdln")(), GetCommandLineW()), *CALL(int *, "__p__commode")());
    SHOW("program", I(_get_pgmptr)(&path), strrchr(path, '\\'), I(_get_wpgmptr)(&wide_path), wcsrchr(wide_path, '\\'));
    if (ucrt) SHOW("program variables", path == *CALL(char **, "__p__pgmptr")(), wide_path == *CALL(wchar_t **, "__p__wpgmptr")());
    SHOW("errors", I(_set_errno)(5), I(_get_errno)(&count), count, I(_set_doserrno)(6), I(_get_doserrno)(&count), *CALL(int *, "__doserrno")());
    I(perror)("narrow"), I(_wperror)(L"wide");
}

static void environment(void) {
    char text[16], *copy;
    wchar_t wide[16], *wide_copy;
    size_t size = 0;
    SHOW("put", I(_putenv)("Colour=red"), S(getenv)("COLOUR"), W(_wgetenv)(L"colour"), (int)GetEnvironmentVariableA("colour", text, 16), S(getenv)("Colou"));
    SHOW("replace", I(_wputenv)(L"Colour=blue"), S(getenv)("Colour"), I(_putenv_s)("Colour", "green"), W(_wgetenv)(L"Colour"));
    int listed = 0;
    for (char **entry = *(char ***)(ucrt ? P(__p__environ)() : find("_environ")); *entry; entry++) listed += !strcmp(*entry, "Colour=green");
    for (wchar_t **entry = *(wchar_t ***)(ucrt ? P(__p__wenviron)() : find("_wenviron")); *entry; entry++) listed += !wcscmp(*entry, L"Colour=green");
    SHOW("checked", listed, I(getenv_s)(&size, text, N(16), "Colour"), (int)size, text, I(_wgetenv_s)(&size, wide, N(16), L"Colour"), wide);
    if (ucrt) SHOW("copies", I(_dupenv_s)(&copy, &size, "Colour"), copy, I(_wdupenv_s)(&wide_copy, NULL, L"Colour"), wide_copy);
    SHOW("remove", I(_wputenv_s)(L"Colour", L""), S(getenv)("Colour"), I(_putenv)("no equals sign"), ERRNO = 0);
}

static HANDLE finished;
static unsigned __stdcall own_errno(void *code) { return ERRNO = 9, I(_endthreadex)(code), 0; }
static void plain_thread(void *event) { SetEvent(event), I(_endthread)(); }

static void threads_and_signals(void) {
    unsigned id = 0;
    DWORD code = 0;
    HANDLE thread = P(_beginthreadex)(NULL, 0, own_errno, N(5), N(CREATE_SUSPENDED), &id);
    SHOW("thread", id == GetThreadId(thread), (int)ResumeThread(thread), (int)WaitForSingleObject(thread, INFINITE), GetExitCodeThread(thread, &code), (int)code);
    P(_beginthread)(plain_thread, 0, finished = CreateEventA(NULL, 0, 0, NULL));
    SHOW("plain thread", (int)WaitForSingleObject(finished, INFINITE), (DWORD)I(_getpid)() == GetCurrentProcessId(), (DWORD)I(__threadid)() == GetCurrentThreadId());
    SHOW("signal", P(signal)(SIGTERM, on_signal), I(raise)(SIGTERM), P(signal)(SIGTERM, SIG_IGN), I(raise)(SIGTERM), I(signal)(13, SIG_IGN), ERRNO = 0);
    SHOW("error mode", I(_set_error_mode)(1), I(_set_error_mode)(3));
    if (!ucrt) return;
    void *global = P(_get_invalid_parameter_handler)();
    SHOW("thread's handler", P(_set_thread_local_invalid_parameter_handler)(first), P(_get_thread_local_invalid_parameter_handler)() == first,
         I(_close)(99), global == count_invalid_parameter, P(_set_thread_local_invalid_parameter_handler)(NULL));
    SHOW("direct", (I(_invalid_parameter_noinfo)(), 0));
}

// Each child prints its arguments and a variable, and exits with their number.
static void children(void) {
    char *arguments[] = {"process", "\"a b\"", NULL}, *variables[] = {"Given=yes", NULL}, name[32], line[64];
    wchar_t *wide_arguments[] = {L"process", L"w", NULL}, *wide_variables[] = {L"Given=wide", NULL};
    int status = 0;
    EACH(suffix, "v ve vp vpe l le lp lpe") {
        for (int wide = 0; wide < 2; wide++) {
            void **list = wide ? (void **)wide_arguments : (void **)arguments, *given = wide ? (void *)wide_variables : variables;
            sprintf(name, "_%sspawn%s", wide ? "w" : "", suffix);
            // One runtime is enough for the whole family, which is slow.
            if (wide != ucrt) continue;
            fflush(stdout);
            status = *suffix == 'v' ? CALL(int, name)(_P_WAIT, list[0], list, given) : CALL(int, name)(_P_WAIT, list[0], list[0], list[1], NULL, given);
            SHOW(name, status);
        }
    }
    EACH(name, "_execv _execve _execvp _execvpe") SHOW(name, CALL(int, name)("none", arguments, variables));
    EACH(name, "_wexecv _wexecve _wexecvp _wexecvpe") SHOW(name, CALL(int, name)(L"none", wide_arguments, wide_variables));
    EACH(name, "_execl _execle _execlp _execlpe") SHOW(name, CALL(int, name)("none", "none", NULL, variables));
    EACH(name, "_wexecl _wexecle _wexeclp _wexeclpe") SHOW(name, CALL(int, name)(L"none", L"none", NULL, wide_variables));
    fflush(stdout);
    void *child = P(_spawnv)(_P_NOWAIT, "process.exe", arguments), *reaped = P(_cwait)(&status, child, 0);
    SHOW("_cwait", reaped == child, status, I(_spawnv)(_P_WAIT, "none", arguments));
    void *pipe = ucrt ? P(_wpopen)(L"process piped", L"r") : P(_popen)("process piped", "r");
    SHOW("_popen", S(fgets)(line, 64, pipe), I(_pclose)(pipe), ERRNO = 0);
    fflush(stdout);
    status = ucrt ? I(_wsystem)(L"process x y") : I(system)("process x y");
    SHOW("system", status);
    EACH(ending, "exit _exit _cexit _c_exit abort quick_exit _Exit _amsg_exit _assert _wassert") {
        if (ucrt ? !strcmp(ending, "_amsg_exit") : *ending == 'q' || ending[1] == 'E') continue;
        fflush(stdout);
        status = I(_spawnl)(_P_WAIT, "process", "process", ucrt ? "ucrtbase" : "msvcrt", ending, NULL);
        SHOW(ending, status);
    }
}

static void end_by(const char *dll, const char *ending) {
    runtime = LoadLibraryA(dll);
    ucrt = *dll == 'u';
    if (ucrt) I(_crt_atexit)(first), I(_crt_atexit)(second), I(_crt_at_quick_exit)(first), I(_set_abort_behavior)(0, 3);
    else I(atexit)(first), I(_onexit)(second);
    if (ucrt && !strcmp(ending, "exit")) I(_register_thread_local_exe_atexit_callback)(thread_locals);
    I(signal)(SIGABRT, on_signal);
    I(_set_error_mode)(1);
    if (strstr(ending, "assert")) CALL(void, ending)(L"0", L"f", 1);
    CALL(void, ending)(6);
    ExitProcess(8);
}

static void probe(void) {
    start_up();
    environment();
    threads_and_signals();
    children();
}

int main(int argc, char **argv) {
    if (argc == 1) return probe_both_runtimes(), 0;
    if (strstr(argv[1], "crt")) end_by(argv[1], argv[2]);
    return printf("child: %s %s\n", argv[1], getenv("Given")), argc;
}
