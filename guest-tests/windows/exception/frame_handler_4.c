// __CxxFrameHandler4, on a function whose compressed tables are written by hand: Clang emits only the older form.
// @targets msvc64
// @sources frame_handler_4.S frame_handler_4.imports.def
#include <stdio.h>

// try { Object one(1); Object *two = new Object(2); funclet-cleaned three; thrower(); } catch (int value) { caught(value); }
int guarded(void (*thrower)(void));
extern const char int_throw_info[];
void _CxxThrowException(void *, const void *);

void destroy(int *object) { printf("destroy %d\n", *object); }
void caught(int value) { printf("caught %d\n", value); }

static void quiet(void) {}
static void loud(void) {
    int value = 99;
    _CxxThrowException(&value, int_throw_info);
}

int main(void) {
    printf("returned %d\n", guarded(quiet));
    printf("returned %d\n", guarded(loud));
    return 0;
}
