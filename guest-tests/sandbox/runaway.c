// Runs away in the manner that its arguments name. tests/sandbox stops it, or takes its output away.
// Every manner but "end" first leaves a temporary file, writes "kept" to the file `kept`, buffers
// "buffered" for the file `buffered`, and prints "ready".
// @targets mingw musl
// @args children 2 end
#define __USE_MINGW_ANSI_STDIO 0
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef _WIN32
#include <process.h>
#include <windows.h>
#define TEMPORARY getenv("TEMP")
static void sleep_for_ever(void) { Sleep(INFINITE); }
static DWORD WINAPI sleeper(void *unused) { return sleep_for_ever(), 0; }
static int start_thread(void) { return CreateThread(NULL, 1 << 16, sleeper, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL) != NULL; }
static intptr_t start(char **words) { return _spawnv(_P_NOWAIT, words[0], (const char **)words); }
static void wait_for(intptr_t child) { _cwait(&(int){0}, child, 0); }
#else
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#define TEMPORARY "/tmp"
static void sleep_for_ever(void) { for (;;) pause(); }
static void *sleeper(void *unused) { return sleep_for_ever(), NULL; }
static int start_thread(void) { return !pthread_create(&(pthread_t){0}, NULL, sleeper, NULL); }
static intptr_t start(char **words) {
    pid_t child;
    return posix_spawn(&child, words[0], NULL, NULL, words, NULL) ? -1 : child;
}
static void wait_for(intptr_t child) { waitpid(child, NULL, 0); }
#endif

static void leave_traces(void) {
    char path[600];
    sprintf(path, "%s/runaway", TEMPORARY);
    FILE *temporary = fopen(path, "w"), *kept = fopen("kept", "a");
    if (!temporary || fputs("kept", kept) < 0 || fflush(kept)) exit(2);
    fputs("buffered", fopen("buffered", "w"));
    write(1, "ready", 5);
}

// Writes until that fails, and then adds the error and the number of bytes that were accepted to `kept`.
static int flood(int file) {
    static char block[1000];
    long total = 0, count;
    memset(block, 'x', sizeof block);
    while ((count = write(file, block, sizeof block)) > 0) total += count;
    int error = errno;
    fprintf(fopen("kept", "a"), " %d %ld", error, total);
    return 3;
}

#ifndef _WIN32
// As a shell waits for a job: asleep until the signals come.
static void note(int signal) { write(1, signal == SIGCHLD ? " child" : " user", signal == SIGCHLD ? 6 : 5); }

static int hear_from_child(void) {
    sigset_t all, only;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    signal(SIGCHLD, note), signal(SIGUSR1, note);
    if (!fork()) _exit(kill(getppid(), SIGUSR1));
    only = all, sigdelset(&only, SIGUSR1), sigsuspend(&only);
    only = all, sigdelset(&only, SIGCHLD), sigsuspend(&only);
    int status = -1;
    return waitpid(-1, &status, WNOHANG) > 0 ? status : 4;
}
#endif

int main(int count, char **words) {
    const char *manner = words[1];
    // children DEPTH MANNER: a chain of processes, each waiting for the next. Only the last has the manner.
    if (!strcmp(manner, "children")) {
        char *next[] = {words[0], words[1], words[2], words[3], NULL};
        if (--words[2][0] == '0') next[1] = words[3], next[2] = NULL;
        wait_for(start(next));
        if (strcmp(words[3], "end")) sleep_for_ever();
        return 0;
    }
#ifndef _WIN32
    if (!strcmp(manner, "umask")) umask(0077);
#endif
    if (!strcmp(manner, "end")) return write(1, "end", 3) != 3;
    leave_traces();
    if (!strcmp(manner, "spin")) for (;;) {}
    if (!strcmp(manner, "sleep")) sleep_for_ever();
    if (!strcmp(manner, "read")) return getchar();
    if (!strcmp(manner, "threads")) for (;;) start_thread();
    if (!strcmp(manner, "processes")) for (;;) start((char *[]){words[0], "sleep", NULL});
    if (!strcmp(manner, "output")) return flood(1);
    if (!strcmp(manner, "file")) return getchar(), flood(open(words[2], O_WRONLY | O_CREAT, 0644));
    if (!strcmp(manner, "memory")) for (;;) *(volatile char *)malloc(1 << 20) = 1;
#ifndef _WIN32
    if (!strcmp(manner, "signals")) return hear_from_child();
    if (!strcmp(manner, "umask")) return getchar();
#endif
    return 0;
}
