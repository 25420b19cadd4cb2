// A static PIE whose segments are aligned to 64 KB.
// @targets muslpie
// @link -Wl,-z,max-page-size=65536
#include "segments.h"
