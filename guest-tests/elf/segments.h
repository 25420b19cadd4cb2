// Checks the auxiliary vector against the program's own headers, and that zero-filled data is zero.
#include <elf.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

extern const ElfW(Ehdr) __ehdr_start;
extern char _start[];

static const char *volatile text = "relocated";
static volatile char zeros[70000];

#define SHOW(value) printf("%s: %ld\n", #value, (long)(value))

int main(int count, char **arguments) {
    unsigned long base = (unsigned long)&__ehdr_start, alignment = 0, sum = 0;
    const ElfW(Phdr) *headers = (void *)getauxval(AT_PHDR);
    for (int index = 0; index < getauxval(AT_PHNUM); index++)
        if (headers[index].p_type == PT_LOAD) alignment = headers[index].p_align;
    for (int index = 0; index < sizeof zeros; index++) sum += zeros[index]++;
    printf("%s, sum %lu, alignment %#lx\n", text, sum, alignment);
    SHOW(getauxval(AT_PHDR) == base + __ehdr_start.e_phoff);
    SHOW(getauxval(AT_PHNUM) == __ehdr_start.e_phnum);
    SHOW(getauxval(AT_PHENT));
    SHOW(getauxval(AT_ENTRY) == (unsigned long)_start);
    SHOW(getauxval(AT_BASE));
    SHOW(getauxval(AT_PAGESZ));
    SHOW(getauxval(AT_SECURE));
    SHOW(getauxval(AT_UID) == getuid());
    SHOW(getauxval(AT_RANDOM) > (unsigned long)arguments);
    SHOW(((unsigned long)arguments - sizeof(long)) % 16);
    SHOW(strcmp((char *)getauxval(AT_EXECFN), arguments[0]));
    printf("%s\n", (char *)getauxval(AT_PLATFORM));
    return 0;
}
