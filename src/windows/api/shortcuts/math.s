# A 32-bit caller passes a double on the stack, and wants the result on the x87 stack.
.macro double_operand
    .if bits == 32
        movsd xmm0, qword ptr [esp + 4]
    .endif
.endm

.macro return_double
    .if bits == 32
        movsd qword ptr [esp + 4], xmm0
        fld qword ptr [esp + 4]
    .endif
    ret
.endm

.macro rounding name, single, mode
    shortcut \name
        double_operand
        roundsd xmm0, xmm0, \mode
        return_double
    9:
    .if bits == 64
        shortcut \single
            roundss xmm0, xmm0, \mode
            ret
        9:
    .endif
.endm

rounding floor, floorf, 9
rounding ceil, ceilf, 10
rounding trunc, truncf, 11

# A negative operand sets errno.
shortcut sqrt
    double_operand
    xorps xmm1, xmm1
    ucomisd xmm0, xmm1
    jb 9f
    sqrtsd xmm0, xmm0
    return_double
9:

.if bits == 64
    shortcut sqrtf
        xorps xmm1, xmm1
        ucomiss xmm0, xmm1
        jb 9f
        sqrtss xmm0, xmm0
        ret
    9:
.endif

.purgem double_operand
.purgem return_double
.purgem rounding
