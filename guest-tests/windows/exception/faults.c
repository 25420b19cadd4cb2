// The exception that each kind of processor fault becomes, and continuing with a changed context.
// @targets mingw
#include <stdio.h>
#include <windows.h>

#ifdef _WIN64
#define PC Rip
#define AX Rax
#define LOAD_LABEL(label) "lea " label "(%%rip), %0"
#else
#define PC Eip
#define AX Eax
#define LOAD_LABEL(label) "lea " label ", %0"
#endif

static volatile ULONG_PTR start, resume;
static char *volatile page;

static LONG CALLBACK report(EXCEPTION_POINTERS *pointers) {
    EXCEPTION_RECORD *record = pointers->ExceptionRecord;
    CONTEXT *context = pointers->ContextRecord;
    printf("%08lx at +%d, pc +%d", record->ExceptionCode, (int)((ULONG_PTR)record->ExceptionAddress - start),
           (int)(context->PC - start));
    if (record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION || record->ExceptionCode == EXCEPTION_GUARD_PAGE)
        printf(", access %d at page+%d", (int)record->ExceptionInformation[0], (int)((char *)record->ExceptionInformation[1] - page));
    context->PC = resume;
    context->AX = 1234;
    context->EFlags &= ~0x100;
    return EXCEPTION_CONTINUE_EXECUTION;
}

#define TRY(title, setup, instruction) do { \
        ULONG_PTR scratch, result = 0; \
        printf("%s: ", title); \
        __asm__ volatile(LOAD_LABEL("1f") "; mov %0, %2; " LOAD_LABEL("2f") "; mov %0, %3; " setup "; 1: " instruction "; 2:" \
                         : "=&b"(scratch), "+a"(result), "=m"(start), "=m"(resume) : "S"(page) : "ecx", "edx", "memory"); \
        printf(", then %d\n", (int)result); \
    } while (0)

static LONG CALLBACK report_code(EXCEPTION_POINTERS *pointers) {
    printf("%08lx", pointers->ExceptionRecord->ExceptionCode);
    pointers->ContextRecord->PC = resume;
    return EXCEPTION_CONTINUE_EXECUTION;
}

static LONG CALLBACK commit_on_demand(EXCEPTION_POINTERS *pointers) {
    DWORD old;
    printf("%08lx, access %d\n", pointers->ExceptionRecord->ExceptionCode, (int)pointers->ExceptionRecord->ExceptionInformation[0]);
    VirtualProtect(page, 1, PAGE_EXECUTE_READWRITE, &old);
    return EXCEPTION_CONTINUE_EXECUTION;
}

int main(void) {
    DWORD old;
    page = VirtualAlloc(NULL, 4096, MEM_COMMIT, PAGE_NOACCESS);
    void *handler = AddVectoredExceptionHandler(1, report);
    TRY("read", "", "movb 5(%4), %%al");
    TRY("write", "", "movb %%al, 9(%4)");
    VirtualProtect(page, 1, PAGE_READWRITE | PAGE_GUARD, &old);
    TRY("guard", "", "movb 7(%4), %%al");
    TRY("guard again", "", "movb 7(%4), %%al");
    TRY("divide", "xor %%ecx, %%ecx", "div %%ecx");
    TRY("invalid", "", "ud2");
    TRY("privileged", "", "hlt");
    TRY("breakpoint", "", "int3");
    TRY("step", "pushf; pop %0; or $0x100, %0; push %0; popf", "nop");
    RemoveVectoredExceptionHandler(handler);

    handler = AddVectoredExceptionHandler(1, report_code);
    TRY("misaligned", "", "movaps 1(%4), %%xmm0");
    TRY("interrupt", "", "int $0x21");
    RemoveVectoredExceptionHandler(handler);

    AddVectoredExceptionHandler(1, commit_on_demand);
    VirtualProtect(page, 1, PAGE_READONLY, &old);
    strcpy(page, "\xb8\x2a\x01\x01\x01\xc3");
    VirtualProtect(page, 1, PAGE_READWRITE, &old);
    printf("returned %x\n", ((int (*)(void))page)());
    return 0;
}
