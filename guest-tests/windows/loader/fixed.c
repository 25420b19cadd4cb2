// Has no relocations, and wants the address of fixed_base.exe.
// @output fixed.dll
// @link /fixed /base:0x400000
#include "say.h"

EXPORT int fixed_value(void) { return 1; }
