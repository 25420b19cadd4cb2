// Handlers, masks, alternate stacks, faults, restarts and timers.
// @targets musl dynamic
#include "probe.h"
#include <setjmp.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <ucontext.h>

static volatile sig_atomic_t count;
static char alternate[65536], *volatile page;
static sigjmp_buf escape;
static int ends[2];

static void tally(int signal) { count += signal; }
static void feed(int signal) { write(ends[1], &signal, 1); }

static void describe(int signal, siginfo_t *info, void *context) {
    char local;
    int switched = &local > alternate && &local < alternate + sizeof alternate;
    dprintf(1, "signal %d, code %d, alternate stack %d\n", signal, info->si_code, switched);
    if (info->si_code == SI_QUEUE || info->si_code == SI_TIMER) SHOW(info->si_value.sival_int);
    if (signal == SIGSEGV) SHOW((char *)info->si_addr - page), mprotect(page, 4096, PROT_WRITE);
    if (signal == SIGILL) ((ucontext_t *)context)->uc_mcontext.gregs[BY_WIDTH(REG_EIP, REG_RIP)] += 2;
    if (signal == SIGFPE) siglongjmp(escape, 1);
    __asm__ volatile("xorps %%xmm7, %%xmm7; fninit" ::);
}

static void handle(int signal, void *handler, int flags) {
    sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static void soon(void) { setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 60000}}, NULL); }

static void faults(void) {
    SHOW(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL));
    handle(SIGSEGV, describe, SA_SIGINFO | SA_ONSTACK);
    handle(SIGILL, describe, SA_SIGINFO), handle(SIGFPE, describe, SA_SIGINFO), handle(SIGTRAP, describe, SA_SIGINFO);
    page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((volatile char *)page)[9] = 5;
    SHOW(page[9]);
    int vector, stacked;
    __asm__ volatile("movd %2, %%xmm7; fld1; ud2; movd %%xmm7, %0; fistpl %1" : "=r"(vector), "=m"(stacked) : "r"(77));
    SHOW(vector + stacked);
    __asm__ volatile("int3");
    volatile int zero = 0;
    if (!sigsetjmp(escape, 1)) SHOW(count / zero);
}

static void masks(void) {
    uint64_t set = 1 << (SIGUSR1 - 1) | 1ULL << (40 - 1), pending, none = 0;
    siginfo_t info = {.si_code = SI_QUEUE};
    handle(SIGUSR1, tally, SA_RESETHAND), handle(40, describe, SA_SIGINFO);
    CALL(rt_sigprocmask, SIG_BLOCK, &set, NULL, 8);
    CALL(kill, getpid(), SIGUSR1), CALL(kill, getpid(), SIGUSR1);
    for (int i = 1; i < 3; i++) SHOW(sigqueue(getpid(), 40, (union sigval){.sival_int = i}));
    CALL(rt_sigpending, &pending, 8), SHOW(pending == set);
    CALL(rt_sigsuspend, &none, 8), SHOW(count);
    CALL(tkill, RAW(gettid), SIGUSR1), CALL(rt_sigtimedwait, &set, NULL, NULL, 8);
    SHOW(sigtimedwait((sigset_t *)&(uint64_t[16]){set}, NULL, &(struct timespec){0, 1000}));
    CALL(rt_tgsigqueueinfo, getpid(), RAW(gettid), 40, &info), CALL(tgkill, getpid(), RAW(gettid), SIGUSR1);
    struct signalfd_siginfo records[3];
    int queue = CALL(signalfd4, -1, &set, 8, O_NONBLOCK);
    CALL(signalfd, queue, &set, 8);
    SHOW(read(queue, records, sizeof records)), SHOW(records[1].ssi_signo), SHOW(read(queue, records, sizeof records));
    CALL(rt_sigprocmask, SIG_SETMASK, &none, NULL, 8);
}

static void interruptions(void) {
    char byte;
    pipe(ends);
    handle(SIGALRM, feed, SA_RESTART), soon(), CALL(read, ends[0], &byte, 1);
    handle(SIGALRM, tally, 0), soon(), CALL(read, ends[0], &byte, 1);
    KernelTime left, setting[2];
    soon(), CALL(nanosleep, &(KernelTime){90}, &left), SHOW(left.seconds > 60);
    soon(), CALL(pause);
    CALL(alarm, 500), CALL(getitimer, ITIMER_REAL, setting), SHOW(setting[1].seconds > 400), SHOW(RAW(alarm, 0) > 400);
    for (count = 0, soon(); !count;) {}

    int timer;
    handle(SIGUSR2, describe, SA_SIGINFO);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2, .sigev_value.sival_int = 9};
    KernelTime once[] = {{0, 0}, {0, 60000000}};
    CALL(timer_create, CLOCK_MONOTONIC, &event, &timer);
    BY_WIDTH(syscall(260, timer, 0, once, NULL), RAW(timer_settime, timer, 0, once, NULL)), pause();
    SHOW(syscall(BY_WIDTH(261, 224), timer, setting) ?: setting[1].fraction);
#ifdef __i386__
    KernelTime64 wide[] = {{7, 0}, {900, 0}};
    CALL(timer_settime64, timer, 0, wide, NULL), CALL(timer_gettime64, timer, wide), SHOW(wide[0].seconds);
    CALL(rt_sigtimedwait_time64, &(uint64_t){1}, NULL, &(KernelTime64){0}, 8);
#endif
    CALL(timer_getoverrun, timer), CALL(timer_delete, timer), CALL(timer_delete, timer);
    handle(SIGPIPE, describe, SA_SIGINFO), close(ends[0]), CALL(write, ends[1], "", 1);
}

int main(void) {
    faults();
    masks();
    interruptions();
}
