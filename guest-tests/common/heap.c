// Blocks of many sizes keep their contents through allocation, growth and release of others.
// @targets mingw ucrt musl
// @large glibc
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 128, ROUNDS = 3000, LARGE = 8 << 20 };

static unsigned next_random(void) {
    static unsigned state = 1;
    state = state * 1664525 + 1013904223;
    return state >> 8;
}

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

int main(void) {
    static unsigned char *blocks[SLOTS];
    static int sizes[SLOTS];
    int damaged = 0, misaligned = 0;
    for (int round = 0; round < ROUNDS; round++) {
        int slot = next_random() % SLOTS, size = 1 + next_random() % (round % 50 ? 200 : 70000);
        int kept = size < sizes[slot] ? size : sizes[slot];
        if (round % 7 == 0) {
            free(blocks[slot]);
            blocks[slot] = NULL;
            kept = 0;
        }
        blocks[slot] = realloc(blocks[slot], size);
        misaligned += (size_t)blocks[slot] % (2 * sizeof(void *)) != 0;
        for (int i = 0; i < kept; i++) damaged += blocks[slot][i] != slot;
        memset(blocks[slot], slot, sizes[slot] = size);
    }
    qsort(sizes, SLOTS, sizeof *sizes, ascending);
    printf("damaged %d, misaligned %d, median size %d\n", damaged, misaligned, sizes[SLOTS / 2]);

    volatile char *large = calloc(LARGE, 1);
    large[LARGE / 2] = 1;
    printf("large block %d %d %d\n", large[0], large[LARGE / 2], large[LARGE - 1]);
    volatile size_t too_much = (size_t)-4096;
    printf("impossible size refused %d\n", malloc(too_much) == NULL);
    return 0;
}
