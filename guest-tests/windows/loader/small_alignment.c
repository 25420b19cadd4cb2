// Sections aligned to less than a page: the file is mapped as it lies.
// @targets msvc
// @flags -fno-zero-initialized-in-bss
// @link /align:512 /filealign:512 /driver /dynamicbase:no
// @options --force-rebase
#include "alignment.h"
