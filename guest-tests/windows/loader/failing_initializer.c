// A C initializer that fails stops start-up: the later ones, the constructors and main never run.
// @targets msvc
// @status 255
#include "say.h"

#define ENTRY(part, function) __attribute__((section(".CRT$" part), used)) static void *const function##_entry = function

static int succeeds(void) { return say("first initializer"), 0; }
static int fails(void) { return say("second initializer"), 1; }
static int later(void) { return say("too late"), 0; }
static void constructor(void) { say("too late"); }

ENTRY("XIB", succeeds);
ENTRY("XIC", fails);
ENTRY("XID", later);
ENTRY("XCU", constructor);

int main(void) { return later(); }
