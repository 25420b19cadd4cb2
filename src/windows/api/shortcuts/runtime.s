# The fields and flags of `crt::stream::File`.
.set file_count, \WORD
.set file_flags, 3 * \WORD
.set reading, 1
.set writing, 2
.set peb, 12 * \WORD
.if bits == 32
    .set has_had_threads, 0x3c
.else
    .set has_had_threads, 0x70
.endif

# Takes a byte of a stream's buffer and leaves its address in R. Streams need no lock until there is a second thread.
.macro claim_byte file, direction
    mov \R, \TEB:[peb]
    cmp byte ptr [\R + has_had_threads], 0
    jne 9f
    test \file, \file
    jz 9f
    test byte ptr [\file + file_flags], \direction
    jz 9f
    cmp dword ptr [\file + file_count], 0
    jle 9f
    dec dword ptr [\file + file_count]
    mov \R, [\file]
    inc \R
    mov [\file], \R
.endm

shortcut fgetc
    arguments 1
    claim_byte \A, reading
    movzx eax, byte ptr [\R - 1]
    ret
9:

shortcut fputc
    arguments 2
    claim_byte \B, writing
    mov [\R - 1], cl
    movzx eax, cl
    ret
9:

.purgem claim_byte

# ASCII is the same in every locale.
.irp lower, 1, 0
    .if \lower
        shortcut tolower
    .else
        shortcut toupper
    .endif
    arguments 1
    cmp ecx, 0x80
    jae 9f
    lea edx, [\A - (0x61 - 0x20 * \lower)]
    mov eax, ecx
    xor ecx, 0x20
    cmp edx, 26
    cmovb eax, ecx
    ret
9:
.endr

# Adds a bit of `crt::pure::classes` to EAX if the character is in the range.
.macro class_of first, last, bit
    lea edx, [\A - \first]
    cmp edx, \last - \first + 1
    sbb edx, edx
    and edx, \bit
    or eax, edx
.endm

.irp test, isupper, islower, isalpha, isdigit, isalnum, isxdigit, isspace
    shortcut \test
    arguments 1
    cmp ecx, 0x80
    jae 9f
    xor eax, eax
    .irp name, isupper, isalpha, isalnum
        .ifc \test, \name
            class_of 0x41, 0x5a, 1
        .endif
    .endr
    .irp name, islower, isalpha, isalnum
        .ifc \test, \name
            class_of 0x61, 0x7a, 2
        .endif
    .endr
    .irp name, isdigit, isalnum
        .ifc \test, \name
            class_of 0x30, 0x39, 4
        .endif
    .endr
    .ifc \test, isspace
        class_of 9, 13, 8
        class_of 0x20, 0x20, 8
    .endif
    .ifc \test, isxdigit
        class_of 0x30, 0x39, 0x80
        class_of 0x41, 0x46, 0x80
        class_of 0x61, 0x66, 0x80
    .endif
    ret
9:
.endr

.purgem class_of

shortcut strncmp
    with_all_registers
1:  xor eax, eax
    sub \C, 1
    jb 2f
    mov al, [\A]
    cmp al, [\B]
    jne 3f
    inc \A
    inc \B
    test eax, eax
    jnz 1b
2:  restore_and_return
3:  sbb eax, eax
    or eax, 1
    restore_and_return
9:

# A 32-bit caller wants its result on the x87 stack, and a negative operand sets errno.
.if bits == 64
    shortcut sqrt
        xorps xmm1, xmm1
        ucomisd xmm0, xmm1
        jb 9f
        sqrtsd xmm0, xmm0
        ret
    9:
    shortcut floor
        roundsd xmm0, xmm0, 9
        ret
    9:
    shortcut ceil
        roundsd xmm0, xmm0, 10
        ret
    9:
.endif
