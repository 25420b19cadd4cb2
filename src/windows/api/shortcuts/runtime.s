# The fields and flags of `crt::stream::File`.
.set file_count, \WORD
.set file_flags, 3 * \WORD
.set reading, 1
.set writing, 2
.set at_end, 0x10
.set failed, 0x20
.set peb, 12 * \WORD
# Then the size of a `File`, and where `crt::exposed` is.
.if bits == 32
    .set has_had_threads, 0x3c
    .set file_size, 32
    .set per_thread_start, 0x44
    .set per_process_start, 0xc4
.else
    .set has_had_threads, 0x70
    .set file_size, 48
    .set per_thread_start, 0x80
    .set per_process_start, 0x140
.endif

# Leaves for the host unless the stream is being used in that direction. It needs no lock until there is a second thread.
.macro require_stream file, direction
    mov \R, \TEB:[peb]
    cmp byte ptr [\R + has_had_threads], 0
    jne 9f
    test \file, \file
    jz 9f
    test byte ptr [\file + file_flags], \direction
    jz 9f
.endm

# Takes a byte of a stream's buffer, and leaves the address after it in R.
.macro claim_byte file, direction
    require_stream \file, \direction
    cmp dword ptr [\file + file_count], 0
    jle 9f
    dec dword ptr [\file + file_count]
    mov \R, [\file]
    inc \R
    mov [\file], \R
.endm

.macro get_byte
    claim_byte \A, reading
    movzx eax, byte ptr [\R - 1]
    ret
.endm

.macro put_byte
    claim_byte \B, writing
    mov [\R - 1], cl
    movzx eax, cl
    ret
.endm

shortcut fgetc
    arguments 1
    get_byte
9:

shortcut fputc
    arguments 2
    put_byte
9:

# For `fread` and `fwrite`. Leaves the part of the buffer in R, its size in B, and the caller's block in A.
.macro claim_block direction
    .if bits == 32
        mov ecx, [esp + 16]
        claim_part ecx, [esp + 4], [esp + 8], [esp + 12], \direction
        mov ecx, [esp + 4]
    .else
        claim_part r9, rcx, rdx, r8, \direction
    .endif
.endm

.macro claim_part file, block, size, count, direction
    require_stream \file, \direction
    mov \R, \block
    test \R, \R
    jz 9f
    mov \R, \size
    or \R, \count
    cmp \R, 4096
    jae 9f
    mov \R, \size
    imul \R, \count
    test eax, eax
    jz 9f
    cmp eax, [\file + file_count]
    jg 9f
    mov \B, \R
    sub [\file + file_count], eax
    mov \R, [\file]
    add [\file], \B
.endm

shortcut fread
    claim_block reading
    copy \A, \R, \B, return_count, 1
9:

shortcut fwrite
    claim_block writing
    copy \R, \A, \B, return_count, 1
9:

# `X`, whose low half is `X32`, and `Y` are spare registers. The line must end in a whole block of the buffer.
.macro get_line X, X32, Y, to, capacity, file
    mov \Y, \file
    require_stream \Y, reading
    mov eax, [\Y + file_count]
    sub eax, 16
    jl 9f
    mov \X, [\Y]
    lea \Y, [\X + \R]
    mov eax, 10
    vmovd xmm0, eax
    vpbroadcastb xmm0, xmm0
1:  cmp \X, \Y
    ja 9f
    equal_units 1, \X
    add \X, 16
    tzcnt eax, eax
    jc 1b
    lea \X, [\X + \R - 15]
    mov \Y, \file
    sub \X, [\Y]
    cmp \X32, \capacity
    jge 9f
    mov \R, \to
    test \R, \R
    jz 9f
    mov byte ptr [\R + \X], 0
    sub [\Y + file_count], \X32
    add [\Y], \X
    mov \Y, [\Y]
    sub \Y, \X
    copy \R, \Y, \X, return_first, 1
.endm

shortcut fgets
    .if bits == 32
        get_line ecx, ecx, edx, [esp + 4], [esp + 8], [esp + 12]
    .else
        get_line r9, r9d, r10, rcx, edx, r8
    .endif
9:

shortcut fputs
    arguments 2
    require_stream \B, writing
    test \A, \A
    jz 9f
    xor eax, eax
1:  cmp eax, [\B + file_count]
    jge 9f
    inc eax
    cmp byte ptr [\A + \R - 1], 0
    jne 1b
    dec eax
    sub [\B + file_count], eax
    add [\B], \R
    mov \B, [\B]
    sub \B, \R
    copy \B, \A, \R, return_zero, 1
9:

# A field of the process's state, which is zero until the runtime has been set up.
.macro process_field to, field
    mov \to, \TEB:[peb]
    mov \to, [\to + per_process + \field]
    test \to, \to
    jz 9f
.endm

.macro current_locale
    mov \R, \TEB:[per_thread + own_locale]
    test \R, \R
    jnz 1f
    process_field \R, 0
1:
.endm

# msvcrt returns the flag itself.
.macro indicator name, flag, runtime
    shortcut \name, \runtime
        arguments 1
        test \A, \A
        jz 9f
        mov eax, [\A + file_flags]
        and eax, \flag
        .if \runtime == 2
            setnz al
        .endif
        ret
    9:
.endm

# The fields of `PerThread` and `PerProcess`, and of `crt::locale::View`.
.set seed, 8
.set own_locale, 8 + \WORD
.set streams, \WORD
.set longest_character, \WORD
.set code_page, \WORD + 4
.set conventions, 7 * \WORD + 32

.irp runtime, 1, 2
    .set per_thread, per_thread_start + (\runtime - 1) * (8 + 2 * \WORD)
    .set per_process, per_process_start + (\runtime - 1) * 2 * \WORD

    indicator feof, at_end, \runtime
    indicator ferror, failed, \runtime

    shortcut getchar, \runtime
        process_field \A, streams
        get_byte
    9:

    shortcut putchar, \runtime
        arguments 1
        process_field \B, streams
        add \B, file_size
        put_byte
    9:

    .if \runtime == 1
        shortcut __iob_func, 1
            process_field \R, streams
            ret
        9:
    .else
        shortcut __acrt_iob_func, 2
            arguments 1
            cmp ecx, 3
            jae 9f
            process_field \R, streams
            imul ecx, ecx, file_size
            add \R, \A
            ret
        9:
    .endif

    shortcut _errno, \runtime
        mov \R, \TEB:[6 * \WORD]
        add \R, per_thread
        ret
    9:

    shortcut rand, \runtime
        imul eax, dword ptr \TEB:[per_thread + seed], 214013
        add eax, 214013 + 2531011 - 1
        mov \TEB:[per_thread + seed], eax
        inc eax
        shr eax, 16
        and eax, 0x7fff
        ret
    9:

    shortcut localeconv, \runtime
        current_locale
        add \R, conventions
        ret
    9:

    shortcut __pctype_func, \runtime
        current_locale
        mov \R, [\R]
        ret
    9:

    shortcut ___mb_cur_max_func, \runtime
        current_locale
        mov eax, [\R + longest_character]
        ret
    9:

    shortcut ___lc_codepage_func, \runtime
        current_locale
        mov eax, [\R + code_page]
        ret
    9:
.endr

.irp name, require_stream, claim_byte, get_byte, put_byte, claim_block, claim_part, get_line, process_field, current_locale, indicator
    .purgem \name
.endr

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

.irp test, isupper, islower, isalpha, isdigit, isalnum, isxdigit, isspace, ispunct, isprint, iscntrl
    shortcut \test
    arguments 1
    cmp ecx, 0x80
    jae 9f
    xor eax, eax
    .irp name, isupper, isalpha, isalnum, isprint
        .ifc \test, \name
            class_of 0x41, 0x5a, 1
        .endif
    .endr
    .irp name, islower, isalpha, isalnum, isprint
        .ifc \test, \name
            class_of 0x61, 0x7a, 2
        .endif
    .endr
    .irp name, isdigit, isalnum, isprint
        .ifc \test, \name
            class_of 0x30, 0x39, 4
        .endif
    .endr
    .irp name, ispunct, isprint
        .ifc \test, \name
            class_of 0x21, 0x2f, 0x10
            class_of 0x3a, 0x40, 0x10
            class_of 0x5b, 0x60, 0x10
            class_of 0x7b, 0x7e, 0x10
        .endif
    .endr
    .ifc \test, isprint
        class_of 0x20, 0x20, 0x40
    .endif
    .ifc \test, iscntrl
        class_of 0, 0x1f, 0x20
        class_of 0x7f, 0x7f, 0x20
    .endif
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
