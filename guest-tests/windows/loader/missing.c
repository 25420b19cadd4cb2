// Every missing library and symbol is reported at once, with the chain of importers.
// @targets msvc
// @links orphan.c outdated.c
// @spec premain's exit statuses
// @status 127
// @stderr absent.dll
// @stderr orphan.dll
// @stderr MadeUpFunction
#include "say.h"

IMPORT int orphan_value(void), outdated_value(void);

int main(void) { return orphan_value() + outdated_value(); }
