// Threads that race, callbacks, files and memory that comes and goes: what the debugger must be able
// to go back through. Arguments set the rounds of each thread and the file, and show how the race came out.
// @targets mingw musl
// @symbols
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#endif

enum { THREADS = 3, BLOCK = 1 << 20 };

volatile unsigned shared;
unsigned rounds = 40000;
int numbers[64];
int comparisons;

__attribute__((noinline)) int compare(const void *a, const void *b) {
    comparisons++;
    return *(const int *)a - *(const int *)b;
}

__attribute__((noinline)) void *race(void *step) {
    for (unsigned round = 0; round < rounds; round++)
        shared = shared * 3 + (unsigned)(size_t)step;
    return NULL;
}

#ifdef _WIN32
typedef HANDLE Thread;
static DWORD WINAPI start(void *step) { return race(step) != NULL; }
static void spawn(Thread *thread, void *step) { *thread = CreateThread(NULL, 0, start, step, 0, NULL); }
static void join(Thread thread) { WaitForSingleObject(thread, INFINITE); }
#else
typedef pthread_t Thread;
static void spawn(Thread *thread, void *step) { pthread_create(thread, NULL, race, step); }
static void join(Thread thread) { pthread_join(thread, NULL); }
#endif

__attribute__((noinline)) int through_a_file(const char *path, int value) {
    char *volatile block = malloc(BLOCK);
    memset(block, value, BLOCK / 8);
    FILE *file = fopen(path, "ab+");
    fwrite(block, 1, 100, file);
    fseek(file, -50, SEEK_END);
    int found = fread(block + BLOCK / 2, 1, 50, file) == 50 ? block[BLOCK / 2] : -1;
    fclose(file);
    free(block);
    return found;
}

int main(int argc, char **argv) {
    Thread threads[THREADS];
    if (argc > 1)
        rounds = atoi(argv[1]);
    for (size_t index = 0; index < THREADS; index++)
        spawn(&threads[index], (void *)(index + 1));
    for (int index = 0; index < THREADS; index++) {
        for (int at = 0; at < 64; at++)
            numbers[at] = (at * 37 + index) % 64;
        qsort(numbers, 64, sizeof *numbers, compare);
        printf("%d %d\n", numbers[63], through_a_file(argc > 2 ? argv[2] : "busy.log", 'a' + index));
        fflush(stdout);
        join(threads[index]);
    }
    if (argc > 1)
        printf("%u\n", shared);
    return 0;
}
