// Sections aligned to less than a page: the file is mapped as it lies.
// @targets msvc
// @link /align:512 /filealign:512 /driver /dynamicbase:no
// @options --force-rebase
#include "alignment.h"
