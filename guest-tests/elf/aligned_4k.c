// A static PIE whose segments are aligned to 4 KB.
// @targets muslpie
// @link -Wl,-z,max-page-size=4096
#include "segments.h"
