shortcut memcpy
    .if bits == 32
        mov eax, [esp + 4]
        mov edx, [esp + 8]
        mov ecx, [esp + 12]
        copy eax, edx, ecx
    .else
        mov rax, rcx
        copy rax, rdx, r8
    .endif
9:

shortcut memset
    .if bits == 32
        mov eax, [esp + 4]
        mov edx, [esp + 8]
        mov ecx, [esp + 12]
        fill eax, ecx
    .else
        mov rax, rcx
        fill rax, r8
    .endif
9:

# The searches read aligned blocks of 16 bytes, which never reach into a page that the text does not touch.
.irp unit, 1, 2
    .if \unit == 1
        shortcut strlen
    .else
        shortcut wcslen
    .endif
    arguments 1
    test cl, \unit - 1
    jnz 9f
    mov \B, \A
    and \B, -16
    vpxor xmm0, xmm0, xmm0
    equal_units \unit, \B
    drop_earlier_bytes
    tzcnt eax, eax
    jnc 2f
1:  add \B, 16
    equal_units \unit, \B
    tzcnt eax, eax
    jc 1b
    add \R, \B
    sub \R, \A
2:  shr \R, \unit - 1
    ret
9:
.endr

shortcut strchr
    arguments 2
    vmovd xmm2, edx
    vpbroadcastb xmm2, xmm2
    vpxor xmm0, xmm0, xmm0
    mov \B, \A
    and \B, -16
    matches_or_zeros \B
    drop_earlier_bytes
    tzcnt eax, eax
    jnc 2f
1:  add \B, 16
    matches_or_zeros \B
    tzcnt eax, eax
    jc 1b
    mov \A, \B
2:  add \R, \A
    vmovd edx, xmm2
    xor ecx, ecx
    cmp dl, [\R]
    cmovne \R, \A
    ret
9:

shortcut memchr
    with_all_registers
    test \C, \C
    jz 3f
    vmovd xmm0, edx
    vpbroadcastb xmm0, xmm0
    mov \B, \A
    and \B, -16
    equal_units 1, \B
    drop_earlier_bytes
    tzcnt eax, eax
    jnc 2f
    sub \B, \A
1:  add \B, 16
    cmp \B, \C
    jae 3f
    equal_units 1, \A+\B
    tzcnt eax, eax
    jc 1b
    add \R, \B
2:  cmp \R, \C
    jae 3f
    add \R, \A
    restore_and_return
3:  xor eax, eax
    restore_and_return
9:

# The comparisons go a block at a time while neither block crosses a page, and otherwise a byte at a time.
shortcut memcmp
    with_all_registers
1:  test \C, \C
    jz 4f
    unless_blocks_fit 2f
    vmovdqu xmm0, [\A]
    vpcmpeqb xmm0, xmm0, [\B]
    vpmovmskb eax, xmm0
    not eax
    tzcnt eax, eax
    cmp \R, \C
    jae 4f
    add \A, \R
    add \B, \R
    sub \C, \R
    cmp eax, 16
    je 1b
2:  mov al, [\A]
    cmp al, [\B]
    jne 3f
    inc \A
    inc \B
    dec \C
    jmp 1b
3:  sbb eax, eax
    or eax, 1
    restore_and_return
4:  xor eax, eax
    restore_and_return
9:

shortcut strcmp
    arguments 2
    vpxor xmm2, xmm2, xmm2
1:  unless_blocks_fit 2f
    vmovdqu xmm0, [\A]
    vpcmpeqb xmm1, xmm0, [\B]
    vpand xmm0, xmm0, xmm1
    vpcmpeqb xmm0, xmm0, xmm2
    vpmovmskb eax, xmm0
    tzcnt eax, eax
    jnc 4f
    add \A, 16
    add \B, 16
    jmp 1b
4:  add \A, \R
    add \B, \R
2:  movzx eax, byte ptr [\A]
    cmp al, [\B]
    jne 3f
    inc \A
    inc \B
    test eax, eax
    jnz 1b
    ret
3:  sbb eax, eax
    or eax, 1
    ret
9:

# A long text is left to the host, which starts again.
shortcut strcpy
    arguments 2
    xor eax, eax
1:  pinsrb xmm0, byte ptr [\B + \R], 0
    pextrb byte ptr [\A + \R], xmm0, 0
    cmp byte ptr [\B + \R], 0
    je 2f
    inc eax
    cmp eax, 64
    jb 1b
    jmp 9f
2:  mov \R, \A
    ret
9:

shortcut wcschr
    arguments 2
    mov \R, \A
1:  cmp [\R], dx
    je 2f
    add \R, 2
    cmp word ptr [\R - 2], 0
    jne 1b
    xor eax, eax
2:  ret
9:

shortcut wcscmp
    arguments 2
1:  movzx eax, word ptr [\A]
    cmp ax, [\B]
    jne 2f
    add \A, 2
    add \B, 2
    test eax, eax
    jnz 1b
    ret
2:  sbb eax, eax
    or eax, 1
    ret
9:
