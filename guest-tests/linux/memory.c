// The program break, and mappings of every kind.
// @targets musl
#include "probe.h"

#define PAGE 4096L
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define MOVE (MREMAP_MAYMOVE | MREMAP_FIXED)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

// Each round changes a function in another way, after it has run for long enough to count as settled.
static void code_behind_another_view(void) {
    for (int way = 0; way < 10; way++) {
        char name[] = {'a' + way, 0}, changed = 2;
        int file = RAW(memfd_create, name, 0), total = 0;
        ftruncate(file, 2 * PAGE);
        char *view = mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, file, 0);
        memcpy(view + PAGE, "\xb8\1\0\0\0\xc3", 6); // mov eax, 1; ret
        if (way >= 1 && way <= 6) mprotect(view, 2 * PAGE, PROT_READ);
        char *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, PAGE);
        for (int round = 0; round < 40000; round++) total += ((int (*)(void))code)();
        if (way == 0) view[PAGE + 1] = changed;
        if (way == 1) mprotect(view + PAGE, PAGE, READ_WRITE), view[PAGE + 1] = changed;
        if (way == 2) ((char *)mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, file, PAGE))[1] = changed;
        if (way == 3) mprotect(code, PAGE, READ_WRITE | PROT_EXEC), code[1] = changed;
        if (way == 4) pwrite(file, &changed, 1, PAGE + 1);
        if (way == 5) pwrite(fcntl(file, F_DUPFD, 100), &changed, 1, PAGE + 1), close(100);
        if (way == 6) close(file);
        if (way == 6 && !fork()) mprotect(view, 2 * PAGE, READ_WRITE), _exit(view[PAGE + 1] = changed);
        if (way == 7) munmap(view, PAGE), ((char *)mremap(view + PAGE, PAGE, PAGE, MOVE, view))[1] = changed;
        if (way == 8) madvise(view, 2 * PAGE, MADV_DONTNEED), view[PAGE + 1] = changed;
        int ends[2];
        if (way == 9) pipe(ends), write(ends[1], &changed, 1), read(ends[0], view + PAGE + 1, 1);
        if (way == 9) close(ends[0]), close(ends[1]);
        wait(NULL);
        dprintf(1, "way %d: %d, then %d\n", way, total, ((int (*)(void))code)());
        close(file);
    }
}

int main(void) {
    char *end = (char *)RAW(brk, 0);
    SHOW((char *)RAW(brk, end + 3 * PAGE) - end);
    end[2 * PAGE] = 1;
    RAW(brk, end), RAW(brk, end + 3 * PAGE);
    SHOW(end[2 * PAGE]);

    char *pages = mmap(NULL, 4 * PAGE, READ_WRITE, PRIVATE, -1, 0), resident[4];
    strcpy(pages, "kept");
    SHOW(mmap(pages, PAGE, READ_WRITE, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0));
    SHOW(mmap((void *)0x50000000, PAGE, READ_WRITE, PRIVATE | MAP_32BIT, -1, 0) == (void *)0x50000000);
    SHOW(mmap(NULL, 0, READ_WRITE, PRIVATE, -1, 0));
    CALL(munmap, pages + 2 * PAGE, PAGE), CALL(munmap, pages + 1, PAGE);
    CALL(mprotect, pages + 2 * PAGE, PAGE, PROT_READ), CALL(mincore, pages, 4 * PAGE, resident);
    SHOW(mremap(pages, 2 * PAGE, 3 * PAGE, 0) == pages);
    SHOW(mremap(pages, PAGE, 9 * PAGE, 0));
    char *moved = mremap(pages, 2 * PAGE, 900 * PAGE, MREMAP_MAYMOVE);
    SHOW(strcmp(moved, "kept") | moved[899 * PAGE]);
    CALL(msync, pages, PAGE, MS_SYNC), CALL(madvise, moved, PAGE, MADV_DONTNEED), SHOW(*moved);
    CALL(mlock, moved, 1), CALL(mlock2, pages, 1, 0), CALL(munlock, moved, 1);
    CALL(membarrier, 16, 0), CALL(membarrier, 8, 0);

    code_behind_another_view();

    int file = CALL(memfd_create, "shared", 0);
    ftruncate(file, 3 * PAGE), pwrite(file, "z", 1, 2 * PAGE);
    char *shared = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, file, 0);
    char *copy = mmap(NULL, PAGE, READ_WRITE, MAP_PRIVATE, file, 0);
    *copy = 1;
    if (!fork()) _exit(*shared = *copy = 7);
    wait(NULL);
    SHOW(*shared * 10 + *copy);
    SHOW(((char *)mremap(shared, PAGE, 3 * PAGE, MREMAP_MAYMOVE))[2 * PAGE]);
#ifdef __i386__
    long arguments[] = {0, PAGE, PROT_READ, MAP_PRIVATE, file, 2 * PAGE};
    SHOW(*(char *)RAW(mmap, arguments));
#endif

    // Code that is written, run and written again, as a JIT compiler's is.
    unsigned char *code = mmap(NULL, PAGE, READ_WRITE | PROT_EXEC, PRIVATE, -1, 0);
    memcpy(code, "\xb8\0\0\0\0\xc3", 6);
    for (code[1] = 1; code[1] < 4; code[1]++) SHOW(((int (*)(void))code)());
}
