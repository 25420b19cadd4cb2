// A DLL without relocations whose base is taken is refused.
// @targets msvc
// @links fixed.c
// @link /fixed /base:0x400000
// @spec premain's exit statuses
// @status 126
// @stderr fixed.dll
// @stderr no relocations
#include "say.h"

IMPORT int fixed_value(void);

int main(void) { return fixed_value(); }
