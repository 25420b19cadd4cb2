# The loop of `bsearch`, which is entered and keeps its variables as `sort_step` does. It returns the element or null.
.set search_base, first
.set search_count, last
.set key, pivot
.set middle, low_end

shortcut search_loop
    pop \R
10: mov \R, [\SP + search_count]
    test \R, \R
    jz 19f
    dec \R
    shr \R, 1
    imul \R, [\SP + element_size]
    add \R, [\SP + search_base]
    mov [\SP + middle], \R
    order \A, \B, \SP, key, middle
    mov \R, [\SP + middle]
    mov \A, [\SP + search_count]
    je 19f
    jg 11f
    dec \A
    jmp 12f
11: add \R, [\SP + element_size]
    mov [\SP + search_base], \R
12: shr \A, 1
    mov [\SP + search_count], \A
    jmp 10b
19:
9:
