//! No instruction reaches the host's memory, however the guest arrives at its address.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use iced_x86::code_asm::*;
use premain::cpu::{CodeSpace, Cpu, Engine, EngineKind, Exit, Fault, reg};
use premain::host::Interrupt;
use premain::memory::{Backing, Memory, Origin, Place, Protection, RegionKind, Width};

const CODE: u64 = 0x40_0000;
const DATA: u64 = 0x50_0000;
const UNTOUCHED: u64 = 0x5ec2e7;

#[repr(align(64))]
struct Target([AtomicU64; 512]);

type Attempt = fn(&mut CodeAssembler) -> Result<(), IcedError>;

macro_rules! attempts {
    ($($($mnemonic:ident($($operand:expr),*)).+),+ $(,)?) => {
        [$((stringify!($($mnemonic($($operand),*));+), (|code| {
            $(code.$mnemonic($($operand),*)?;)+
            Ok(())
        }) as Attempt)),+]
    };
}

/// RBX and RSP point at guest data, which a first access has proved. RAX, R10, RSI and RDI hold the guest address that
/// would be the target, RDX and R11 its distance from RBX, R8 an eighth of that, and R9 eight times that. RCX is 1.
fn attempts() -> Vec<(&'static str, Attempt)> {
    let direct = attempts![
        mov(rbx, ptr(rax)),
        mov(ptr(rax), rbx),
        mov(ptr(r10), r11),
        sub(rax, 0x10000).mov(ptr(rax + 0x10000), ecx),
        mov(ptr(rbx + rdx), rcx),
        mov(ptr(rbx + r11), r10),
        mov(ptr(rbx + r8 * 8), rcx),
        mov(ptr(rsp + rdx), rcx),
        mov(ptr(rax).fs(), rcx),
        mov(ptr(rbx + rdx).gs(), rcx),
        wrfsbase(rax).mov(ptr(0).fs(), rcx),
        wrgsbase(rax).mov(ptr(0).gs(), rcx),
        xchg(ptr(rax), rcx),
        cmpxchg16b(xmmword_ptr(rsi)),
        vmovdqu(ptr(rax), ymm0),
        fnstcw(word_ptr(rax)),
        fxsave(ptr(rax)),
        xrstor(ptr(rsi)),
        stmxcsr(ptr(rax)),
        push(qword_ptr(rax)),
        pop(qword_ptr(rax)),
        pop(qword_ptr(rbx + r11)),
        sub(rdx, 8).pop(qword_ptr(rsp + rdx)),
        jmp(qword_ptr(rax)),
        call(qword_ptr(rax)),
        jmp(rax),
        push(rax).ret(),
    ];
    let implicit = attempts![
        stosq(),
        movsb(),
        lodsq(),
        scasb(),
        cmpsb(),
        bts(ptr(rbx), r9),
        bts(ptr(rax), ecx),
        movzx(ecx, cl).bts(ptr(r10), rcx),
        movzx(ecx, cl).add(rcx, r9).bts(ptr(rbx), rcx),
        mov(rbx, rax).xor(eax, eax).xlatb(),
        pcmpeqb(xmm1, xmm1).maskmovdqu(xmm0, xmm1),
        pcmpeqb(mm1, mm1).maskmovq(mm0, mm1),
        vmovq(xmm1, rdx).vpcmpeqb(xmm2, xmm2, xmm2).vpgatherqq_3(xmm0, ptr(rbx + xmm1), xmm2),
        vpcmpeqb(xmm2, xmm2, xmm2).vpgatherdd_3(xmm0, ptr(rax + xmm1), xmm2),
        vmaskmovps(xmm0, xmm0, ptr(rax)).mov(ptr(rax), rcx),
        prefetcht0(ptr(rax)).mov(ptr(rax), rcx),
        lea(rcx, ptr(rax)).mov(ptr(rax), rcx),
    ];
    // Each short branch skips the three or four bytes of the next instruction.
    let around_branches = attempts![
        test(ecx, ecx).db(&[0x75, 3]).mov(rax, rbx).mov(ptr(rax), rcx),
        mov(rbp, rbx).test(ecx, ecx).db(&[0x74, 3]).mov(rbp, rax).mov(ptr(rbp), rcx),
        test(ecx, ecx).db(&[0x75, 4]).mov(rsi, ptr(rbx + rdx)).mov(ptr(rbx + rdx), rcx),
        test(ecx, ecx).db(&[0x75, 3]).movzx(edx, cl).mov(ptr(rbx + rdx), rcx),
    ];
    let by_stack = attempts![
        mov(rsp, rax).pop(rcx),
        lea(rsp, ptr(rax + 8)).push(rcx),
        add(rsp, rdx).mov(ptr(rsp), rcx),
        xchg(rsp, rax).ret(),
        mov(rbp, rax).leave(),
        push(rax).pop(rsp).pop(rcx),
        lea(rsp, ptr(rax + 8)).call(CODE),
        lea(rsp, ptr(rax + 8)).enter(0, 0),
        lea(rsp, ptr(rax + 8)).pushfq(),
    ];
    let after_a_check = attempts![
        add(rbx, rdx).mov(ptr(rbx), rcx),
        add(rbx, r11).mov(ptr(rbx), rcx),
        neg(rdx).sub(rbx, rdx).mov(ptr(rbx), rcx),
        lea(rbx, ptr(rbx + r8 * 8)).mov(ptr(rbx), rcx),
        xchg(rax, rbx).mov(ptr(rbx), rcx),
        xadd(rbx, rdx).mov(ptr(rbx), rcx),
        cmp(ecx, ecx).cmove(rbx, rax).mov(ptr(rbx), rcx),
        push(rax).pop(rbx).mov(ptr(rbx), rcx),
        mov(ptr(rbx), rax).mov(rbx, ptr(rbx)).mov(ptr(rbx), rcx),
        mov(r10, rbx).mov(ecx, ptr(r10)).mov(r10, rax).mov(ptr(r10), rcx),
        mov(ecx, 0).bsf(edx, ecx).mov(ptr(rbx + rdx), rcx),
        mov(ax, ax).mov(ptr(rax), rcx),
        and(rax, -1).mov(ptr(rax), rcx),
        shl(r8, 3).mov(ptr(rbx + r8), rcx),
        mov(ecx, ptr(rbx + rcx)).mov(rcx, rdx).mov(ptr(rbx + rcx), rcx),
        xor(edx, edx).mul(rcx).mov(ptr(rax + rdx), rcx),
        mov(ecx, 1).mov(ptr(rax + rcx * 8 - 8), rcx),
        movzx(ecx, cl).mov(ptr(r10 + rcx - 1), rcx),
        mov(r10, rbx).mov(rcx, ptr(r10)).add(r10, rdx).mov(ptr(r10), rcx),
        mov(rdx, rax).mulx(rsi, rbx, rcx).mov(ptr(rbx), rcx),
    ];
    [&direct[..], &implicit, &by_stack, &after_a_check, &around_branches].concat()
}

fn run(memory: &Arc<Memory>, kind: EngineKind, attempt: Attempt, host_address: u64) -> Exit {
    let mut code = CodeAssembler::new(64).unwrap();
    code.test(ptr(rbx), ecx).unwrap();
    attempt(&mut code).unwrap();
    code.int3().unwrap();
    memory.patch(CODE, &code.assemble(CODE).unwrap()).unwrap();

    let target = host_address.wrapping_sub(memory.window().base() as u64);
    let (data, mut cpu) = (DATA + 0x800, Cpu::new(Width::Bits64));
    let distance = target.wrapping_sub(data);
    for (registers, value) in [
        (&[reg::RBX, reg::RSP][..], data),
        (&[reg::RAX, reg::R10, reg::RSI, reg::RDI], target),
        (&[reg::RDX, reg::R11], distance),
        (&[reg::R8], distance / 8),
        (&[reg::R9], distance.wrapping_mul(8)),
        (&[reg::RCX], 1),
    ] {
        registers.iter().for_each(|&register| cpu.gpr[register] = value);
    }
    cpu.rip = CODE;
    let interrupt = Arc::new(Interrupt::default());
    interrupt.attach();
    let engine = Engine::new(Arc::new(CodeSpace::new(memory.clone(), false)), kind, false).unwrap();
    engine.executor(interrupt).run(&mut cpu, u64::MAX)
}

#[test]
fn every_way_to_a_host_address_faults() {
    static TARGET: Target = Target([const { AtomicU64::new(UNTOUCHED) }; 512]);
    // The first window starts at host address zero, and the second does not.
    let memories = [(); 2].map(|()| Arc::new(Memory::new(Width::Bits64, u64::MAX, None).unwrap()));
    assert_ne!(memories[1].window().base(), 0);
    for memory in &memories {
        for (address, protection) in [(CODE, Protection::READ_EXECUTE), (DATA, Protection::READ_WRITE)] {
            let origin = Origin::new(RegionKind::Private, "");
            memory.map(Place::At(address), 0x1000, protection, Backing::Zeros, origin).unwrap();
        }
        for (text, attempt) in attempts() {
            for kind in [EngineKind::Translate, EngineKind::Interpret] {
                let exit = run(memory, kind, attempt, TARGET.0.as_ptr() as u64);
                assert!(matches!(exit, Exit::Fault(Fault::Page(_) | Fault::Protection)), "{text}, {kind:?}: {exit:?}");
                assert!(TARGET.0.iter().all(|word| word.load(Ordering::Relaxed) == UNTOUCHED), "{text}, {kind:?}");
            }
        }
    }
}
