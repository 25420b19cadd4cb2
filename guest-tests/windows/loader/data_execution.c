// A 32-bit program that does not opt in to data execution prevention can run code from its data.
// @targets msvc32
// @link /nxcompat:no
#include "say.h"

static unsigned char return_42[] = {0xb8, 42, 0, 0, 0, 0xc3};

int main(void) {
    SHOW(((int (*)(void))return_42)());
    return 0;
}
