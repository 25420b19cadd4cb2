// Clocks, identity, limits, scheduling, /proc and /dev.
// @targets musl
#include "probe.h"
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>

static char text[8192];

static char *contents(const char *path) {
    memset(text, 0, sizeof text);
    read(open(path, O_RDONLY), text, sizeof text - 1);
    return text;
}

static void clocks(void) {
    KernelTime before, after, brief = {0, 2000000};
    const int gettime = BY_WIDTH(265, 228), getres = BY_WIDTH(266, 229), sleep = BY_WIDTH(267, 230);
    syscall(gettime, CLOCK_MONOTONIC, &before), syscall(sleep, CLOCK_MONOTONIC, 0, &brief, NULL);
    syscall(gettime, CLOCK_MONOTONIC, &after);
    SHOW((after.seconds - before.seconds) * 1000000000LL + after.fraction - before.fraction >= brief.fraction);
    SHOW(syscall(gettime, 99, &after)), SHOW(syscall(getres, CLOCK_REALTIME, &after) ?: after.seconds);
    SHOW(syscall(BY_WIDTH(78, 96), &after, NULL) ?: labs(RAW(time, NULL) - after.seconds) < 9);
    SHOW(RAW(times, text) != -1), CALL(getrusage, RUSAGE_SELF, text), CALL(getrusage, 5, text);
#ifdef __i386__
    KernelTime64 wide;
    CALL(clock_gettime64, CLOCK_MONOTONIC, &wide), CALL(clock_nanosleep_time64, CLOCK_MONOTONIC, 1, &wide, NULL);
    CALL(clock_getres_time64, CLOCK_MONOTONIC, &wide);
#endif
}

static void identity(void) {
    unsigned real, effective, saved;
    SHOW(getresuid(&real, &effective, &saved) ?: real == getuid() && effective == geteuid());
    SHOW(getresgid(&real, &effective, &saved) ?: real == getgid() && effective == getegid());
    SHOW(getgroups(0, NULL) >= 0), SHOW(syscall(BY_WIDTH(SYS_setgroups32, SYS_setgroups), 1 << 20, NULL) == -1);
    SHOW(setuid(getuid()) | setgid(getgid()) | setreuid(-1, -1) | setregid(-1, -1));
    SHOW(setresuid(-1, -1, -1) | setresgid(-1, -1, -1));
#ifdef __i386__
    SHOW(RAW(getuid) == getuid() && RAW(geteuid) == geteuid() && RAW(getgid) == getgid() && RAW(getegid) == getegid());
    unsigned segment[4] = {12};
    CALL(get_thread_area, segment), SHOW(segment[3]), CALL(ugetrlimit, 99, text);
#endif
    unsigned long limit[] = {30, 40};
    uint64_t wide[2];
    CALL(setrlimit, RLIMIT_NOFILE, limit), CALL(prlimit64, 0, RLIMIT_NOFILE, NULL, wide), SHOW(wide[0] + wide[1]);
    CALL(dup2, 1, 30), CALL(getrlimit, RLIMIT_NOFILE, limit), SHOW(limit[0]);
    CALL(setpriority, PRIO_PROCESS, 0, 19), CALL(getpriority, PRIO_PROCESS, 0);
}

static void scheduling(void) {
    int priority = 0;
    CALL(sched_setaffinity, 0, RAW(sched_getaffinity, 0, 128, text), text), CALL(getcpu, text, NULL);
    CALL(sched_setscheduler, 0, 0, &priority), CALL(sched_getscheduler, 0), CALL(sched_setparam, 0, &priority);
    CALL(sched_getparam, 0, &priority), CALL(sched_get_priority_min, 1), CALL(sched_get_priority_max, 1);
    CALL(sched_rr_get_interval, 0, text);
    unsigned capabilities[2] = {0};
    CALL(capget, capabilities, NULL), SHOW(*capabilities);
}

int main(int count, char **arguments) {
    clocks(), identity(), scheduling();
    struct utsname name;
    SHOW(uname(&name) ?: strcmp(name.sysname, "Linux")), CALL(sysinfo, text), CALL(getrandom, text, 300, 0);
    SHOW(RAW(personality, 0xffffffff) != -1), CALL(sync), SHOW(syscall(500));
    CALL(prctl, PR_SET_NAME, "renamed"), SHOW(strcmp(contents("/proc/self/comm"), "renamed\n"));
    SHOW(strcmp(contents("/proc/self/cmdline"), arguments[count - 1]));
    SHOW(atoi(contents("/proc/self/stat")) == getpid()), SHOW(!!strstr(contents("/proc/self/status"), "Threads:\t1\n"));
    SHOW(!!strstr(contents("/proc/self/maps"), "[stack]")), SHOW(!!strstr(contents("/proc/cpuinfo"), " sse2 "));
    SHOW(memcmp(contents("/proc/self/exe"), "\177ELF", 4));
    int ends[2];
    pipe(ends), sprintf(text, "/dev/fd/%d", ends[1]);
    SHOW(write(open(text, O_WRONLY), "x", 1)), SHOW(read(ends[0], text, 9));
    SHOW(write(open("/dev/null", O_WRONLY), "x", 1)), SHOW(write(open("/dev/full", O_WRONLY), "x", 1));
    SHOW(read(open("/dev/urandom", O_RDONLY), text, 9)), SHOW(*contents("/dev/zero"));
}
