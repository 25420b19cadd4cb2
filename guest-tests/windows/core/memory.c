// Heaps, the Local and Global functions, and virtual memory.
// @targets mingw
#include "show.h"

static void heaps(void) {
    HANDLE heap = HeapCreate(0, 0, 0), small = HeapCreate(0, 0, 0x10000), all[64];
    char *block = HeapAlloc(heap, HEAP_ZERO_MEMORY, 100);
    ULONG mode = 2;
    SHOW(HeapSize(heap, 0, block)), SHOW(block[99]), strcpy(block, "kept");
    block = HeapReAlloc(heap, HEAP_ZERO_MEMORY, block, 3 << 20), puts(block), SHOW(block[(3 << 20) - 1]);
    SHOW(HeapSize(heap, 0, block)), block = HeapReAlloc(heap, 0, block, 40), puts(block);
    IS(HeapReAlloc(heap, HEAP_REALLOC_IN_PLACE_ONLY, block, 8) == block), SHOW(HeapSize(heap, 0, block));
    SHOW(HeapValidate(heap, 0, block)), SHOW(HeapValidate(small, 0, block));
    SHOW(HeapFree(heap, 0, block)), SHOW(HeapFree(heap, 0, NULL)), SHOW(HeapSize(heap, 0, HeapAlloc(heap, 0, 0)));
    SHOW(HeapAlloc(heap, 0, -100)), SHOW(HeapAlloc(small, 0, 0x20000));
    SHOW(HeapLock(heap) && HeapUnlock(heap)), HeapCompact(heap, 0);
    SHOW(HeapSetInformation(heap, HeapCompatibilityInformation, &mode, sizeof mode));
    SHOW(HeapQueryInformation(heap, HeapCompatibilityInformation, &mode, sizeof mode, NULL));
    IS(GetProcessHeaps(64, all) >= 3 && all[0] == GetProcessHeap()), SHOW(HeapDestroy(heap));

    heap = (HANDLE)NT(RtlCreateHeap)(HEAP_GROWABLE, NULL, NULL, NULL, NULL, NULL);
    block = (char *)NT(RtlReAllocateHeap)(heap, 0, NT(RtlAllocateHeap)(heap, 0, (SIZE_T)5), (SIZE_T)500);
    SHOW(NT(RtlSizeHeap)(heap, 0, block)), SHOW((BYTE)NT(RtlFreeHeap)(heap, 0, block)), SHOW(NT(RtlDestroyHeap)(heap));
}

static void movable_blocks(void) {
    HLOCAL local = LocalAlloc(LPTR, 10);
    IS(LocalLock(local) == local), ERR(LocalUnlock(local)), SHOW(LocalFlags(local));
    local = LocalReAlloc(local, 5000, LMEM_MOVEABLE), SHOW(LocalSize(local)), SHOW(LocalFree(local));
    HGLOBAL global = GlobalAlloc(GHND, 10);
    strcpy(GlobalLock(global), "moved"), IS(GlobalLock(global) != global), SHOW(GlobalFlags(global));
    ERR(GlobalUnlock(global)); ERR(GlobalUnlock(global)); ERR(GlobalUnlock(global));
    IS(GlobalReAlloc(global, 5000, GMEM_MOVEABLE) == global), SHOW(GlobalSize(global));
    puts(GlobalLock(global)), GlobalUnlock(global), SHOW(GlobalFree(global));
}

static void describe(char *base, int offset) {
    MEMORY_BASIC_INFORMATION info;
    VirtualQuery(base + offset, &info, sizeof info);
    printf("%#x: start %#x size %#x state %#lx protection %#lx, allocated as %#lx type %#lx\n", offset,
           (int)((char *)info.BaseAddress - base), (int)info.RegionSize, info.State, info.Protect, info.AllocationProtect, info.Type);
}

static void pages(void) {
    char *base = VirtualAlloc(NULL, 0x8000, MEM_RESERVE, PAGE_READWRITE);
    MEMORY_BASIC_INFORMATION info;
    DWORD old;
    SHOW((UINT_PTR)base & 0xffff), SHOW((char *)VirtualAlloc(base + 0x1800, 0x1000, MEM_COMMIT, PAGE_READWRITE) - base);
    describe(base, 0), describe(base, 0x1001), describe(base, 0x3000);
    ERR(VirtualAlloc(base, 0x1000, MEM_RESERVE, PAGE_READWRITE)); ERR(VirtualAlloc(NULL, 0, MEM_COMMIT, PAGE_READWRITE));
    ERR(VirtualAlloc(NULL, 1, MEM_COMMIT, 3)); ERR(VirtualProtect(base, 0x2000, PAGE_READONLY, &old));
    base[0x2000] = 7, VirtualProtect(base + 0x1000, 1, PAGE_READONLY, &old), HEX(old), describe(base, 0x1000);
    SHOW(IsBadReadPtr(base, 1)), SHOW(IsBadReadPtr(base + 0x1000, 1)), SHOW(IsBadWritePtr(base + 0x1000, 1));
    SHOW(IsBadCodePtr(NULL)), SHOW(IsBadStringPtrA(base, 9)), SHOW(IsBadStringPtrW(L"fine", 9));
    VirtualProtectEx(SELF, base + 0x1000, 1, PAGE_READWRITE | PAGE_GUARD, &old), describe(base, 0x1000);
    SHOW(VirtualLock(base + 0x2000, 1) && VirtualUnlock(base + 0x2000, 1));
    SHOW(VirtualFree(base + 0x2000, 1, MEM_DECOMMIT)), VirtualAlloc(base + 0x2000, 1, MEM_COMMIT, PAGE_READWRITE), SHOW(base[0x2000]);
    IS(VirtualAlloc(base + 0x2000, 0x1000, MEM_RESET, PAGE_READWRITE));
    WIN32_MEMORY_RANGE_ENTRY range = {base + 0x2000, 0x1000};
    SHOW(PrefetchVirtualMemory(SELF, 1, &range, 0));
    ERR(VirtualFree(base, 1, MEM_RELEASE)); ERR(VirtualFree(base + 0x1000, 0, MEM_RELEASE));
    SHOW(VirtualFreeEx(SELF, base, 0, MEM_RELEASE)), VirtualQueryEx(SELF, base, &info, sizeof info), HEX(info.State);
    VirtualQuery(pages, &info, sizeof info), HEX(info.Type), HEX(info.Protect), IS(info.AllocationBase == GetModuleHandleA(NULL));

    int (*code)(void) = VirtualAllocEx(SELF, NULL, 1, MEM_COMMIT, PAGE_EXECUTE_READ);
    for (BYTE value = 1, copy; value < 3; value++) {
        BYTE move_and_return[] = {0xb8, value, 0, 0, 0, 0xc3};
        VirtualProtect(code, 1, PAGE_EXECUTE_READWRITE, &old), WriteProcessMemory(SELF, code, move_and_return, 6, NULL);
        FlushInstructionCache(SELF, code, 6), ReadProcessMemory(SELF, (char *)code + 1, &copy, 1, NULL), SHOW(copy), SHOW(code());
    }
    IS(VirtualAllocExNuma(SELF, NULL, 1, MEM_COMMIT, PAGE_READWRITE, 0));
    struct { void *lowest, *highest; SIZE_T alignment; } aligned = {NULL, NULL, 1 << 22};
    struct { ULONG64 kind, pointer; } parameter = {1, (UINT_PTR)&aligned};
    IS(BASE(VirtualAlloc2)(SELF, NULL, (SIZE_T)0x10000, MEM_RESERVE, PAGE_READWRITE, &parameter, 1));
}

static void native_pages(void) {
    char *base = NULL, *at, byte = 5;
    SIZE_T size = 0x1801;
    MEMORY_BASIC_INFORMATION info;
    DWORD old;
    HEX(NT(NtAllocateVirtualMemory)(SELF, &base, NULL, &size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)), HEX(size);
    NT(NtWriteVirtualMemory)(SELF, base, &byte, (SIZE_T)1, NULL), NT(NtReadVirtualMemory)(SELF, base, base + 1, (SIZE_T)1, NULL), SHOW(base[1]);
    at = base + 0x1010, size = 1;
    NT(NtProtectVirtualMemory)(SELF, &at, &size, PAGE_NOACCESS, &old), HEX(at - base), HEX(size);
    NT(NtQueryVirtualMemory)(SELF, at, 0, &info, sizeof info, NULL), HEX(info.Protect);
    size = 0, HEX(NT(NtFreeVirtualMemory)(SELF, &base, &size, MEM_RELEASE)), HEX(size);
    HEX(NT(NtAllocateVirtualMemoryEx)(SELF, &base, &size, MEM_RESERVE, PAGE_READWRITE, NULL, 0));
}

int main(void) {
    heaps(), movable_blocks(), pages(), native_pages();
}
