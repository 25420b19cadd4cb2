// A million calls of a cheap function, with tracing off. The time limit fails the test if each call does heavy work.
// @targets msvc
// @options --timeout 60
#include "../loader/say.h"

int main(void) {
    DWORD total = 0;
    for (int call = 0; call < 1000000; call++) total += MulDiv(call, 3, 1000);
    say("%lu", total);
    return 0;
}
