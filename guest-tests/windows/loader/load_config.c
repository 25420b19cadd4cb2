// The loader replaces the default security cookie, and leaves the Control Flow Guard check callable.
// @targets msvc
#include "say.h"

#define DEFAULT_COOKIE (ULONG_PTR)(sizeof(void *) == 8 ? 0x2b992ddfa232 : 0xbb40e64e)

static void __fastcall no_check(void *target) {}

volatile ULONG_PTR cookie = DEFAULT_COOKIE;
void(__fastcall *volatile check_call)(void *) = no_check;

const struct {
    DWORD size, version_and_flags[5];
    ULONG_PTR heap_settings[6];
    DWORD heap_flags, service_pack;
    volatile void *edit_list, *cookie, *handlers, *handler_count, *check_call;
} _load_config_used = {sizeof _load_config_used, .cookie = &cookie, .check_call = &check_call};

int main(void) {
    SHOW(cookie != DEFAULT_COOKIE && cookie != 0);
    SHOW((ULONGLONG)cookie >> 48);
    check_call(main);
    say("the check returned");
    return 0;
}
