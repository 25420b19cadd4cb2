# One step of `qsort`, which calls the comparison function far too often to leave the guest each time. It sorts a short
# range by selection, or splits a long one around the median of its ends and middle.
#
# It drops its return address, so that it has no frame of its own: to an unwinder, the comparison function returns
# straight to the built-in function. Its variables are its arguments, after four slots for the calls that it makes.
.set first, 4 * \WORD
.set last, 5 * \WORD
.set pivot, 6 * \WORD
.set element_size, 7 * \WORD
.set comparison, 8 * \WORD
.set has_context, 9 * \WORD
.set context, 10 * \WORD
.set low_end, 11 * \WORD
.set high_end, 12 * \WORD

shortcut sort_step
    pop \R
    mov \A, [\SP + pivot]
    test \A, \A
    jnz 20f

    # Moves the largest element to the end, again and again.
10: compare_slots \A, \SP, last, first
    jbe 29f
    copy_slot \A, \SP, pivot, first
    copy_slot \A, \SP, low_end, first
11: step_slot \A, \SP, add, low_end
    order \A, \B, \SP, low_end, pivot
    jle 12f
    copy_slot \A, \SP, pivot, low_end
12: compare_slots \A, \SP, low_end, last
    jb 11b
    swap \R, \A, \B, \SP, pivot, last
    step_slot \A, \SP, sub, last
    jmp 10b

20: order \A, \B, \SP, first, pivot
    jle 21f
    swap \R, \A, \B, \SP, first, pivot
21: order \A, \B, \SP, first, last
    jle 21f
    swap \R, \A, \B, \SP, first, last
21: order \A, \B, \SP, pivot, last
    jle 21f
    swap \R, \A, \B, \SP, pivot, last
21: copy_slot \A, \SP, low_end, first
    copy_slot \A, \SP, high_end, last
22: step_slot \A, \SP, add, low_end
    compare_slots \A, \SP, low_end, last
    ja 23f
    cmp \A, [\SP + pivot]
    je 22b
    order \A, \B, \SP, low_end, pivot
    jle 22b
23: step_slot \A, \SP, sub, high_end
    compare_slots \A, \SP, high_end, pivot
    jbe 24f
    order \A, \B, \SP, high_end, pivot
    jg 23b
24: compare_slots \A, \SP, high_end, low_end
    jb 26f
    swap \R, \A, \B, \SP, low_end, high_end
    compare_slots \A, \SP, pivot, high_end
    jne 22b
    copy_slot \A, \SP, pivot, low_end
    jmp 22b

    # What equals the pivot is in its place already.
25: step_slot \A, \SP, sub, high_end
26: compare_slots \A, \SP, high_end, first
    jbe 29f
    cmp \A, [\SP + pivot]
    je 25b
    order \A, \B, \SP, high_end, pivot
    je 25b
    jmp 29f

    # Swaps R bytes at A and B.
30: cmp \R, 4
    jb 31f
    movd xmm0, dword ptr [\A + \R - 4]
    movd xmm1, dword ptr [\B + \R - 4]
    movd dword ptr [\A + \R - 4], xmm1
    movd dword ptr [\B + \R - 4], xmm0
    sub \R, 4
    jnz 30b
    ret
31: pinsrb xmm0, byte ptr [\A + \R - 1], 0
    pinsrb xmm1, byte ptr [\B + \R - 1], 0
    pextrb byte ptr [\A + \R - 1], xmm1, 0
    pextrb byte ptr [\B + \R - 1], xmm0, 0
    dec \R
    jnz 31b
    ret
29:
9:
