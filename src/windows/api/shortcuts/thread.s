# Offsets in the TEB.
.set thread_id, 9 * \WORD
.set last_error, 13 * \WORD
.if bits == 32
    .set tls_slots, 0xe10
    .set fls_block, 0xfb4
.else
    .set tls_slots, 0x1480
    .set fls_block, 0x17c8
.endif

shortcut GetLastError
    mov eax, \TEB:[last_error]
    ret
9:

shortcut SetLastError
    arguments 1
    mov \TEB:[last_error], ecx
    stdcall_return 1
9:

shortcut GetCurrentThreadId
    mov eax, \TEB:[thread_id]
    ret
9:

shortcut GetProcessHeap
    mov \R, \TEB:[peb]
    mov \R, [\R + 6 * \WORD]
    ret
9:

shortcut TlsSetValue
    arguments 2
    cmp ecx, 64
    jae 9f
    mov ecx, ecx
    mov \TEB:[tls_slots + \A * \WORD], \B
    mov eax, 1
    stdcall_return 2
9:

shortcut TlsGetValue
    arguments 1
    cmp ecx, 64
    jae 9f
    mov ecx, ecx
    mov \R, \TEB:[tls_slots + \A * \WORD]
    mov dword ptr \TEB:[last_error], 0
    stdcall_return 1
9:

shortcut FlsGetValue
    arguments 1
    lea edx, [\A - 1]
    cmp edx, 128
    jae 9f
    mov \R, \TEB:[fls_block]
    test \R, \R
    jz 9f
    mov \R, [\R + \B * \WORD + \WORD]
    mov dword ptr \TEB:[last_error], 0
    stdcall_return 1
9:

# The fields and states of `sync::critical_section`.
.set lock_count, \WORD
.set depth, \WORD + 4
.set owner, \WORD + 8
.set section_free, -1
.set section_held, -2

shortcut EnterCriticalSection
    arguments 1
    mov eax, section_free
    mov edx, section_held
    lock cmpxchg [\A + lock_count], edx
    mov \B, \TEB:[thread_id]
    je 1f
    cmp [\A + owner], \B
    jne 9f
1:  mov [\A + owner], \B
    inc dword ptr [\A + depth]
    xor eax, eax
    stdcall_return 1
9:

shortcut LeaveCriticalSection
    arguments 1
    cmp dword ptr [\A + depth], 1
    jb 9f
    dec dword ptr [\A + depth]
    jnz 1f
    mov dword ptr [\A + owner], 0
    mov eax, section_held
    mov edx, section_free
    lock cmpxchg [\A + lock_count], edx
    jne 2f
1:  xor eax, eax
    stdcall_return 1
2:  inc dword ptr [\A + depth]
9:

# The states of `sync::slim`: 0 is free, and 1 a writer with nobody waiting.
.irp taken, 1, 0
    .if \taken
        shortcut AcquireSRWLockExclusive
    .else
        shortcut ReleaseSRWLockExclusive
    .endif
    arguments 1
    mov eax, 1 - \taken
    mov edx, \taken
    lock cmpxchg [\A], edx
    jne 9f
    stdcall_return 1
9:
.endr

# Each reader adds 4. The low bits say that there is a writer, or a waiter to be woken.
.irp change, 4, -4
    .if \change > 0
        shortcut AcquireSRWLockShared
    .else
        shortcut ReleaseSRWLockShared
    .endif
    arguments 1
    mov eax, [\A]
    test al, 3
    jnz 9f
    mov edx, eax
    add edx, \change
    js 9f
    lock cmpxchg [\A], edx
    jne 9f
    stdcall_return 1
9:
.endr
