// Sections aligned to 64 KB, at page offsets in the file.
// @targets msvc
// @link /align:65536 /filealign:4096 /driver /dynamicbase:no
#include "alignment.h"
