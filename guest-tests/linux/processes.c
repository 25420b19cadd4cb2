// fork, vfork, execve, scripts, wait, process groups and job control.
// @targets musl dynamic
#include "probe.h"
#include <limits.h>
#include <spawn.h>
#include <sys/resource.h>

static char self[PATH_MAX];

static int as_child(char **arguments) {
    dprintf(1, "child: %s %s, WHO=%s\n", arguments[1], arguments[2] ?: "-", getenv("WHO") ?: "-");
    SHOW(fcntl(20, F_GETFD)), SHOW(fcntl(21, F_GETFD));
    return 3;
}

static void programs(void) {
    char *arguments[] = {"name", "child", NULL}, *environment[] = {"WHO=me", NULL};
    dup2(1, 20), dup3(1, 21, O_CLOEXEC);
    pid_t child = RAW(fork);
    if (!child) execve(self, arguments, environment);
    SHOW(status_of(child));
    if (!(child = vfork())) RAW(execveat, open(self, O_PATH), "", arguments, NULL, AT_EMPTY_PATH), _exit(9);
    SHOW(status_of(child));
    SHOW(posix_spawn(&child, "missing", NULL, NULL, arguments, environment));

    symlink(self, "interpreter");
    int script = creat("script", 0644);
    dprintf(script, "#!./interpreter  one option \n"), close(script);
    CALL(execve, "script", arguments, environment), chmod("script", 0755);
    SHOW(posix_spawn(&child, "script", NULL, NULL, arguments, environment) ?: status_of(child));
    truncate("script", 1), CALL(execve, "script", arguments, environment), CALL(execve, ".", arguments, environment);
}

static void jobs(void) {
    int status;
    siginfo_t info;
    pid_t child = fork();
    while (!child) pause();
    CALL(setpgid, child, 0), SHOW(getpgid(child) == child), SHOW(getsid(child) == getsid(0));
    CALL(wait4, -1, &status, WNOHANG, NULL), CALL(kill, -child, SIGSTOP);
    SHOW(waitpid(-child, &status, WUNTRACED) == child), SHOW(status);
    char text[99] = "";
    sprintf(text, "/proc/%d/stat", child), read(open(text, O_RDONLY), text, 98);
    SHOW(!!strstr(text, " (processes) T "));
    int handle = RAW(pidfd_open, child, 0);
    CALL(pidfd_send_signal, handle, SIGCONT, NULL, 0);
    SHOW(waitpid(child, &status, WCONTINUED) == child), SHOW(status), kill(-child, SIGTERM);
    CALL(waitid, 3, handle, &info, WEXITED | WNOWAIT, NULL), SHOW(info.si_code * 100 + info.si_status);
    SHOW(status_of(child)), CALL(wait4, -1, NULL, 0, NULL), CALL(kill, child, 0);
    (void)BY_WIDTH(RAW(waitpid, -1, NULL, 0), 0);

    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGUSR1), sigaddset(&set, SIGCHLD), sigaddset(&set, 64);
    sigprocmask(SIG_BLOCK, &set, NULL);
    if (!(child = fork())) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        SHOW(setsid() == getpid() && RAW(getpgrp) == getpid());
        sigqueue(getppid(), SIGUSR1, (union sigval){.sival_int = 42});
        kill(getppid(), 64);
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
    }
    SHOW(status_of(child) & 0x7f);
    SHOW(sigwaitinfo(&set, &info)), SHOW(info.si_pid == child ? info.si_value.sival_int : 0);
    SHOW(sigwaitinfo(&set, &info)), SHOW(sigwaitinfo(&set, &info)), SHOW(info.si_code);
}

int main(int count, char **arguments) {
    if (count > 1) return as_child(arguments);
    readlink("/proc/self/exe", self, sizeof self);
    programs();
    jobs();
}
