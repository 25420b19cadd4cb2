// An image that lists its exception handlers may use only those.
// @targets msvc32
// @spec Microsoft's reference for /SAFESEH; Wine 8 does not check the list
// @stdout listed handler: e0000001
// @stdout resumed
// @status 134
// @stderr 0xe0000002
#include <stdio.h>
#include <windows.h>

EXCEPTION_DISPOSITION listed(EXCEPTION_RECORD *record) {
    printf("listed handler: %lx\n", record->ExceptionCode);
    return ExceptionContinueExecution;
}

EXCEPTION_DISPOSITION unlisted(EXCEPTION_RECORD *record) {
    puts("wrong");
    fflush(stdout);
    return ExceptionContinueExecution;
}

__asm__(".section .rdata,\"dr\"\n_handlers: .rva _listed\n.text");
extern const DWORD handlers[];
const struct { DWORD size, unused[15]; const DWORD *table; DWORD count; } _load_config_used = {72, {0}, handlers, 1};

static void raise_under(void *handler, DWORD code) {
    volatile struct { DWORD next; void *handler; } frame = {0, handler};
    __asm__ volatile("movl %%fs:0, %0" : "=r"(frame.next));
    __asm__ volatile("movl %0, %%fs:0" : : "r"(&frame) : "memory");
    RaiseException(code, 0, 0, NULL);
    __asm__ volatile("movl %0, %%fs:0" : : "r"(frame.next) : "memory");
    puts("resumed");
    fflush(stdout);
}

int main(void) {
    raise_under(listed, 0xe0000001);
    raise_under(unlisted, 0xe0000002);
}
