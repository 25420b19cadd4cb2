// The program break, and mappings of every kind.
// @targets musl
#include "probe.h"

#define PAGE 4096L
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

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
