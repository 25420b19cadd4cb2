// Shared by the Linux guests: each call is made directly, and its result printed for comparison with the kernel's.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// Calls that are newer than some C libraries. Their numbers are the same in both ABIs.
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

static inline long report(const char *what, long result) {
    if (result == -1) dprintf(1, "%s: error %d\n", what, errno);
    else dprintf(1, "%s: %ld\n", what, result);
    return result;
}

#define SHOW(expression) report(#expression, (long)(expression))
#define RAW(name, ...) syscall(SYS_##name, ##__VA_ARGS__)
#define CALL(name, ...) report(#name "(" #__VA_ARGS__ ")", syscall(SYS_##name, ##__VA_ARGS__))

// The kernel's own layouts, where musl's differ on i386.
typedef struct { long seconds, fraction; } KernelTime;
typedef struct { int64_t seconds, nanoseconds; } KernelTime64;

#ifdef __i386__
#define OFFSET(value) value, 0
#define BY_WIDTH(narrow, wide) narrow
#else
#define OFFSET(value) (long)value
#define BY_WIDTH(narrow, wide) wide
#endif

static inline int status_of(pid_t child) {
    int status = -2;
    while (waitpid(child, &status, 0) == -1 && errno == EINTR) {}
    return status;
}
