// The allocator, sorting and searching.
// @targets mingw
#include "probe.h"

static int by_value(const int *a, const int *b) { return (*a > *b) - (*a < *b); }
static int by_direction(int *direction, const int *a, const int *b) { return *direction * by_value(a, b); }
static int by_initial(const char *a, const char *b) { return *a - *b; }

static void allocation(void) {
    size_t alignment = 2 * sizeof(void *);
    char *block = P(malloc)(N(10)), *zeros = P(calloc)(N(100), N(3));
    SHOW("malloc", (size_t)block % alignment == 0, I(_msize)(block), zeros[299], P(malloc)(N(0)), P(_get_heap_handle)());
    SHOW("realloc", block = P(realloc)(strcpy(block, "kept"), N(100000)), I(_msize)(block), P(realloc)(block, N(0)), P(realloc)(NULL, N(1)));
    SHOW("too much", P(malloc)(N(-100)), P(calloc)(N(-1), N(16)), P(realloc)(zeros, N(-100)));
    SHOW("_expand", P(_expand)(zeros, N(200)) == zeros, I(_msize)(zeros));
    I(_heapmin)();
    I(free)(zeros), I(free)(NULL);
    block = P(_aligned_malloc)(N(10), N(256));
    SHOW("aligned", (size_t)block % 256 == 0, block = P(_aligned_realloc)(strcpy(block, "kept"), N(9000), N(256)), (size_t)block % 256 == 0);
    I(_aligned_free)(block), I(_aligned_free)(NULL);
    block = P(_aligned_offset_malloc)(N(40), N(64), N(5));
    SHOW("offset", ((size_t)block + 5) % 64 == 0, block = P(_aligned_offset_realloc)(strcpy(block, "kept"), N(900), N(64), N(5)), ((size_t)block + 5) % 64 == 0);
    SHOW("bad alignment", P(_aligned_malloc)(N(1), N(3)), invalid_parameters = 0);
    if (!ucrt) {
        int wide = sizeof(void *) == 8;
        SHOW("new", (void *)(block = CALL(void *, wide ? "??2@YAPEAX_K@Z" : "??2@YAPAXI@Z")(N(8))), I(_msize)(block));
        CALL(void, wide ? "??3@YAXPEAX@Z" : "??3@YAXPAX@Z")(block);
        SHOW("new[]", (void *)(block = CALL(void *, wide ? "??_U@YAPEAX_K@Z" : "??_U@YAPAXI@Z")(N(9))), I(_msize)(block));
        CALL(void, wide ? "??_V@YAXPEAX@Z" : "??_V@YAXPAX@Z")(block);
        return;
    }
    block = P(_recalloc)(memset(P(_malloc_base)(N(4)), 'a', 4), N(100), N(2));
    SHOW("base", block, block[199], block = P(_realloc_base)(block, N(5)), S(_calloc_base)(N(1), N(1)));
    I(_free_base)(block);
    SHOW("aligned size", I(_aligned_msize)(P(_aligned_malloc)(N(48), N(32)), N(32), N(0)));
    SHOW("new mode", I(_set_new_mode)(1), I(_query_new_mode)(), I(_set_new_mode)(0));
}

static void sorting(void) {
    static int numbers[1000];
    int direction = -1, key = 777, ordered = 1;
    for (int i = 0; i < 1000; i++) numbers[i] = i * 617 % 1000;
    I(qsort)(numbers, N(1000), sizeof(int), by_value);
    for (int i = 0; i < 1000; i++) ordered &= numbers[i] == i;
    SHOW("qsort", ordered, *(int *)P(bsearch)(&key, numbers, N(1000), sizeof(int), by_value), P(bsearch)(&key, numbers, N(10), sizeof(int), by_value));
    I(qsort_s)(numbers, N(1000), sizeof(int), by_direction, &direction);
    SHOW("qsort_s", numbers[0], numbers[999], (int *)P(bsearch_s)(&key, numbers, N(1000), sizeof(int), by_direction, &direction) - numbers);
    // Programs come to depend on the order in which equal elements end up.
    char pairs[] = "b1 a2 c3 b4 a5 c6 a7 b8 c9 aA bB cC aD aE cF bG aH bI cJ aK ";
    I(qsort)(pairs, N(5), N(3), by_initial);
    SHOW("few equals", pairs);
    I(qsort)(pairs, N(20), N(3), by_initial);
    SHOW("many equals", pairs, S(bsearch)("b", pairs, N(20), N(3), by_initial));
    unsigned count = 3;
    SHOW("linear", P(_lfind)(&key, numbers, &count, sizeof(int), by_value), *(int *)P(_lsearch)(&key, numbers, &count, sizeof(int), by_value),
         count, (int *)P(_lfind)(&key, numbers, &count, sizeof(int), by_value) - numbers);
}

static void probe(void) {
    allocation();
    sorting();
}
