// Forwarders, ordinals and imported data: GetProcAddress agrees with the import slot.
// @targets mingw
// @sources forwarding.imports.def winsock.imports.def
// @links base.c
// @needs forwarding.c
#include "say.h"

IMPORT int hidden(void), by_name(void), by_ordinal(void), to_system(void), socket_by_ordinal(void), base_number;

static void *find(const char *module, const char *name) { return GetProcAddress(GetModuleHandleA(module), name); }

int main(void) {
    base_number += 2;
    SHOW(hidden());
    SHOW(by_name());
    SHOW(by_ordinal());
    SHOW(find("base", "base_number") == &base_number);
    SHOW(find("forwarding", MAKEINTRESOURCEA(5)) == hidden);
    SHOW(find("forwarding", "by_name") == by_name);
    SHOW(find("base", "base_value") == by_ordinal);
    SHOW(find("kernel32", "GetCurrentProcessId") == to_system);
    SHOW(find("ws2_32", "socket") == socket_by_ordinal);
    SHOW(find("ws2_32", MAKEINTRESOURCEA(23)) == socket_by_ordinal);
    TRY(find("forwarding", "hidden"));
    TRY(find("forwarding", "to_nowhere"));
    TRY(find("kernel32", "MadeUpFunction"));
    TRY(find("kernel32", "getprocaddress"));
    return 0;
}
