# A shortcut is written once for both widths. R is the result's register, and A, B and C hold the arguments.
# In a 32-bit guest C belongs to the caller, so `with_all_registers` saves it. Label 9 is the host call.

# `runtime` is 1 for msvcrt's alone, and 2 for the UCRT's.
.macro shortcut name, runtime=0
    .byte bits, \runtime, 99991f - 99990f
    .short 9f - 99991f
99990:
    .ascii "\name"
99991:
.endm

# Loads `count` arguments, up to two.
.macro arguments count
    .if bits == 32
        mov ecx, [esp + 4]
        .if \count > 1
            mov edx, [esp + 8]
        .endif
    .endif
.endm

# Loads three arguments. It must be left through `restore_and_return`.
.macro with_all_registers
    .if bits == 32
        arguments 2
        push ebx
        mov ebx, [esp + 16]
    .endif
.endm

.macro restore_and_return
    .if bits == 32
        pop ebx
    .endif
    ret
.endm

.macro stdcall_return count
    .if bits == 32 && \count > 0
        ret 4 * \count
    .else
        ret
    .endif
.endm

# Up to 128 bytes, everything is loaded before anything is stored, so the blocks may overlap.
.macro copy_ends move, register, size, to, from, count
    \move \register\()0, [\from]
    \move \register\()1, [\from + \count - \size]
    \move [\to], \register\()0
    \move [\to + \count - \size], \register\()1
.endm

# It leaves through `done`. Unless the blocks are known to be `apart` and short, it may leave the rest to the host.
.macro copy to, from, count, done=ret, apart=0
    cmp \count, 16
    ja 3f
    cmp \count, 8
    jb 1f
    copy_ends movq, xmm, 8, \to, \from, \count
    \done
1:  cmp \count, 4
    jb 1f
    copy_ends movd, xmm, 4, \to, \from, \count
    \done
1:  test \count, \count
    jz 2f
    pinsrb xmm0, byte ptr [\from + \count - 1], 0
    cmp \count, 1
    je 1f
    pinsrw xmm1, word ptr [\from], 0
    pextrw word ptr [\to], xmm1, 0
1:  pextrb byte ptr [\to + \count - 1], xmm0, 0
2:  \done
3:  cmp \count, 32
    ja 1f
    copy_ends movups, xmm, 16, \to, \from, \count
    \done
1:  cmp \count, 64
    ja 1f
    copy_ends vmovups, ymm, 32, \to, \from, \count
    vzeroupper
    \done
1:
    .if !\apart
        cmp \count, 2048
        ja 9f
        # The loop goes downwards, which is wrong if the source overlaps the end of the target.
        sub \from, \to
        cmp \from, \count
        lea \from, [\from + \to]
        jb 9f
    .endif
    vmovups ymm2, [\from]
    vmovups ymm3, [\from + 32]
1:  vmovups ymm0, [\from + \count - 32]
    vmovups ymm1, [\from + \count - 64]
    vmovups [\to + \count - 32], ymm0
    vmovups [\to + \count - 64], ymm1
    sub \count, 64
    cmp \count, 64
    ja 1b
    vmovups [\to], ymm2
    vmovups [\to + 32], ymm3
    vzeroupper
    \done
.endm

.macro return_zero
    xor eax, eax
    ret
.endm

.macro return_first
    .if bits == 32
        mov eax, [esp + 4]
    .else
        mov rax, rcx
    .endif
    ret
.endm

# Returns the third argument.
.macro return_count
    .if bits == 32
        mov eax, [esp + 12]
    .else
        mov rax, r8
    .endif
    ret
.endm

.macro fill to, count
    cmp \count, 2048
    ja 9f
    vmovd xmm0, edx
    vpbroadcastb xmm0, xmm0
    cmp \count, 16
    jae 3f
    cmp \count, 8
    jb 1f
    vmovq qword ptr [\to], xmm0
    vmovq qword ptr [\to + \count - 8], xmm0
    ret
1:  cmp \count, 4
    jb 1f
    vmovd dword ptr [\to], xmm0
    vmovd dword ptr [\to + \count - 4], xmm0
    ret
1:  test \count, \count
    jz 2f
    mov [\to], dl
    mov [\to + \count - 1], dl
    shr \count, 1
    mov [\to + \count], dl
2:  ret
3:  cmp \count, 32
    jbe 2f
1:  vmovups [\to + \count - 16], xmm0
    vmovups [\to + \count - 32], xmm0
    sub \count, 32
    cmp \count, 32
    ja 1b
    vmovups [\to + 16], xmm0
    vmovups [\to], xmm0
    ret
2:  vmovups [\to + \count - 16], xmm0
    vmovups [\to], xmm0
    ret
.endm

# A bit in EAX for each byte of the block whose unit equals XMM0's.
.macro equal_units unit, block
    .if \unit == 1
        vpcmpeqb xmm1, xmm0, [\block]
    .else
        vpcmpeqw xmm1, xmm0, [\block]
    .endif
    vpmovmskb eax, xmm1
.endm

# A bit in EAX for each byte of the block that is zero or equals XMM2's.
.macro matches_or_zeros block
    vpxor xmm1, xmm2, [\block]
    vpminub xmm1, xmm1, [\block]
    vpcmpeqb xmm1, xmm1, xmm0
    vpmovmskb eax, xmm1
.endm

# Drops the bits of EAX for the bytes of the first block that come before the pointer in A.
.macro drop_earlier_bytes
    xor ecx, edx
    shr eax, cl
    .if bits == 32
        or ecx, edx
    .else
        or rcx, rdx
    .endif
.endm

# Jumps if a block at A or B may cross into the next page.
.macro unless_blocks_fit label
    mov eax, ecx
    or eax, edx
    and eax, 0xfff
    cmp eax, 0xff0
    ja \label
.endm

# For `sort_step`, whose variables are slots on the stack.
.macro copy_slot A, SP, to, from
    mov \A, [\SP + \from]
    mov [\SP + \to], \A
.endm

.macro compare_slots A, SP, left, right
    mov \A, [\SP + \left]
    cmp \A, [\SP + \right]
.endm

.macro step_slot A, SP, operation, slot
    mov \A, [\SP + element_size]
    \operation [\SP + \slot], \A
.endm

.macro swap R, A, B, SP, left, right
    mov \A, [\SP + \left]
    mov \B, [\SP + \right]
    mov \R, [\SP + element_size]
    call 30f
.endm

# Calls the comparison function on two elements, and sets the flags by its result.
.macro order A, B, SP, left, right
    mov \A, [\SP + \left]
    mov \B, [\SP + \right]
    cmp byte ptr [\SP + has_context], 0
    je 1f
    .if bits == 32
        mov [esp + 8], edx
    .else
        mov r8, rdx
    .endif
    mov \B, \A
    mov \A, [\SP + context]
1:
    .if bits == 32
        mov [esp], ecx
        mov [esp + 4], edx
    .endif
    call [\SP + comparison]
    test eax, eax
.endm
