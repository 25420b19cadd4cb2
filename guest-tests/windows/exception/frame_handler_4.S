// The function of frame_handler_4.c and its tables. A number below 128 is stored as twice its value.
    .intel_syntax noprefix
    .text
    .globl guarded, int_throw_info
guarded:
    .seh_proc guarded
    .seh_handler __CxxFrameHandler4, @unwind, @except
    sub rsp, 72
    .seh_stackalloc 72
    .seh_endprologue
    mov dword ptr [rsp + 32], 1
    mov dword ptr [rsp + 36], 2
    mov dword ptr [rsp + 40], 3
    lea rax, [rsp + 36]
    mov [rsp + 48], rax
body:
    call rcx
    nop
body_end:
    xor eax, eax
    add rsp, 72
    ret
after_catch:
    mov eax, 1
    add rsp, 72
    ret
    .seh_handlerdata
    .long function@IMGREL
    .text
    .seh_endproc

catch_block:
    .seh_proc catch_block
    sub rsp, 40
    .seh_stackalloc 40
    .seh_endprologue
    mov ecx, [rdx + 56]
    call caught
    xor eax, eax                    // the index of the continuation
    add rsp, 40
    ret
    .seh_endproc

cleanup:
    lea rcx, [rdx + 40]
    jmp destroy

    .section .rdata, "dr"
function:
    .byte 0x38                      // has states and try blocks; synchronous
    .long states@IMGREL, tries@IMGREL, transitions@IMGREL
states:                             // each: (distance to the previous state << 2 | kind), action, offset
    .byte 2 * 5
    .byte 2 * (1 << 2 | 0)          // 0: the try block
    .byte 2 * (1 << 2 | 1); .long destroy@IMGREL; .byte 2 * 32
    .byte 2 * (6 << 2 | 2); .long destroy@IMGREL; .byte 2 * 48
    .byte 2 * (6 << 2 | 3); .long cleanup@IMGREL
    .byte 2 * (19 << 2 | 0)         // 4: the catch block
tries:
    .byte 2 * 1, 2 * 0, 2 * 3, 2 * 4
    .long catches@IMGREL
catches:
    .byte 2 * 1, 0x1e               // has a type, a variable, and one continuation as an RVA
    .long int_type@IMGREL
    .byte 2 * 56
    .long catch_block@IMGREL, after_catch@IMGREL
transitions:                        // each: distance in bytes, state + 1
    .byte 2 * 2, 2 * (body - guarded), 2 * 4, 2 * (body_end - body), 0

    .p2align 3
int_type:
    .quad 0, 0
    .asciz ".H"
    .p2align 2
int_throw_info:
    .long 0, 0, 0, int_catchables@IMGREL
int_catchables:
    .long 1, int_catchable@IMGREL
int_catchable:
    .long 1, int_type@IMGREL, 0, -1, 0, 4, 0
