// Threads, futexes, robust and priority-inheriting mutexes, and fork and execve among threads.
// @targets musl dynamic
// @link -lpthread
#include "probe.h"
#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t mutex;
static pthread_barrier_t barrier;
static __thread long own = 5;
static long total;
static int ends[2];
static char self[4096];

static void *add(void *amount) {
    own += (long)amount;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 2000; i++) pthread_mutex_lock(&mutex), total++, pthread_mutex_unlock(&mutex);
    return (void *)own;
}

static void *abandon(void *unused) { return pthread_mutex_lock(&mutex), unused; }
static void *block(void *unused) { return read(ends[0], &total, 1), unused; }
static void *replace(void *unused) { return execl(self, "threads", "again", NULL), unused; }

static void *fork_here(void *unused) {
    pid_t child = fork();
    if (!child) _exit(own);
    return SHOW(status_of(child)), unused;
}

static pthread_t start(void *(*body)(void *), long argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, (void *)argument);
    return thread;
}

static long join(pthread_t thread) {
    void *result;
    pthread_join(thread, &result);
    return (long)result;
}

int main(int count, char **arguments) {
    if (count > 1) return SHOW(RAW(gettid) == getpid()), !*arguments;
    readlink("/proc/self/exe", self, sizeof self);
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_barrier_init(&barrier, NULL, 3);
    for (int protocol = PTHREAD_PRIO_NONE; protocol <= PTHREAD_PRIO_INHERIT; protocol++) {
        pthread_mutexattr_setprotocol(&kind, protocol), pthread_mutex_init(&mutex, &kind);
        pthread_t threads[] = {start(add, 1), start(add, 2), start(add, 3)};
        for (int i = 0; i < 3; i++) SHOW(join(threads[i]));
        SHOW(total);
    }
    pthread_mutexattr_init(&kind), pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &kind), join(start(abandon, 0));
    SHOW(pthread_mutex_lock(&mutex));

    int word = 1, other = 4;
    void *head;
    size_t size;
    CALL(futex, &word, 0, 0, NULL), CALL(futex, &word, 0, 1, &(KernelTime){0, 1000}), CALL(futex, &word, 1, 1);
    CALL(futex, &word, 5, 1, 1, &other, 0x10003000), SHOW(other), CALL(futex, &word, 4, 1, 1, &other, 2);
    (void)BY_WIDTH(CALL(futex_time64, &word, 0, 1, &(KernelTime64){0, 1000}), 0);
    CALL(get_robust_list, 0, &head, &size), SHOW(size), CALL(sched_yield);

    sem_t *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(shared, 1, 0);
    if (!fork()) usleep(10000), _exit(sem_post(shared));
    SHOW(sem_wait(shared)), wait(NULL);

    pipe(ends);
    pthread_t blocked = start(block, 0);
    join(start(fork_here, 0));
    pthread_cancel(blocked), SHOW(join(blocked) == (long)PTHREAD_CANCELED);
    start(block, 0), start(replace, 0);
    pthread_exit(NULL);
}
