// Checks that code, data and zero-filled data all arrived, whatever the sections' alignment.
#include "say.h"

static const char *volatile text = "relocated";
static volatile char zeros[600];

int main(void) {
    char *base = (char *)GetModuleHandleA(NULL);
    IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    int sum = zeros[0]++;
    for (int index = 0; index < sizeof zeros; index++) sum += zeros[index];
    say("%s, sum %d, alignment %#lx", text, sum, headers->OptionalHeader.SectionAlignment);
    SHOW(headers->OptionalHeader.ImageBase == (ULONG_PTR)base);
    return 0;
}
