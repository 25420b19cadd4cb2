// A static PIE whose segments are aligned to 16 KB.
// @targets muslpie
// @link -Wl,-z,max-page-size=16384
#include "segments.h"
