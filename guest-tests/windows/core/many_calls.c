// A million calls of a cheap function, with tracing off. The tests' time limit catches heavy work in each call.
// @targets msvc
#include "../loader/say.h"

int main(void) {
    DWORD total = 0;
    for (int call = 0; call < 1000000; call++) total += MulDiv(call, 3, 1000);
    say("%lu", total);
    return 0;
}
