//! What a single instruction cannot show: changing code, stopping, threads, and the answers that are premain's own.

use iced_x86::IcedError;
use iced_x86::code_asm::*;
use premain::cpu::reg::{R11, RAX, RBX, RCX, RDI, RDX, RSP};
use premain::cpu::{Cpu, Exit, Fault, flag, host_call_instruction};
use premain::memory::{Access, PAGE_SIZE, Protection, Width};

use crate::guest::Guest;
use crate::state::{CODE, DATA, code_page};

const BREAKPOINT: Exit = Exit::Fault(Fault::Breakpoint);
const EVERY_ACCESS: Protection = Protection::READ_WRITE.union(Protection::EXECUTE);

/// Calls `check` for each width and engine, with the program loaded and registers that are ready to start it.
fn with_program(
    widths: &[Width],
    program: impl Fn(&mut CodeAssembler) -> Result<(), IcedError>,
    check: impl Fn(&mut Guest, &mut Cpu),
) {
    for &width in widths {
        let mut assembler = CodeAssembler::new(width.bits()).unwrap();
        program(&mut assembler).unwrap();
        let code = code_page(0, &assembler.assemble(CODE).unwrap());
        for mut guest in Guest::all(width) {
            println!("{}, {width:?}", guest.name);
            guest.load(&code);
            let mut cpu = Cpu::new(width);
            (cpu.rip, cpu.gpr[RSP]) = (CODE, DATA + PAGE_SIZE);
            check(&mut guest, &mut cpu);
        }
    }
}

const BOTH: &[Width] = &[Width::Bits32, Width::Bits64];

fn make_code_writable(guest: &Guest) {
    guest.memory().protect(CODE..CODE + PAGE_SIZE, EVERY_ACCESS).unwrap();
}

/// Enough rounds for the page to stop being watched, so that both ways of noticing a change are used.
#[test]
fn a_store_into_the_next_instruction_takes_effect() {
    let program = |a: &mut CodeAssembler| {
        const IMMEDIATE: u32 = 10 + 3 + 1;
        let mut again = a.create_label();
        a.mov(ecx, 100)?;
        a.mov(edx, CODE as u32 + IMMEDIATE + u32::from(a.bitness() == 64))?;
        a.set_label(&mut again)?;
        a.nop()?;
        a.mov(dword_ptr(edx), ecx)?;
        a.mov(eax, 0)?;
        a.add(ebx, eax)?;
        a.loop_(again)
    };
    with_program(BOTH, program, |guest, cpu| {
        make_code_writable(guest);
        assert_eq!(guest.resume(cpu, u64::MAX), BREAKPOINT);
        assert_eq!(cpu.gpr[RBX], 5050);
        assert!(!guest.counts || cpu.instructions == 2 + 5 * 100 + 1);
    });
}

#[test]
fn data_can_share_a_page_with_the_code_that_changes_it() {
    const COUNTER: u64 = CODE + 0x800;
    let program = |a: &mut CodeAssembler| {
        let mut again = a.create_label();
        a.mov(ecx, 200_000)?;
        a.mov(dword_ptr(COUNTER), 0)?;
        a.set_label(&mut again)?;
        a.add(dword_ptr(COUNTER), 3)?;
        a.loop_(again)
    };
    with_program(BOTH, program, |guest, cpu| {
        make_code_writable(guest);
        assert_eq!(guest.resume(cpu, u64::MAX), BREAKPOINT);
        assert_eq!(guest.memory().read::<u32>(COUNTER), Ok(600_000));
        assert!(guest.memory().code_epoch() < 100, "each store costs a retranslation");
    });
}

#[test]
fn code_that_is_no_longer_written_is_watched_again() {
    const ROUNDS: u32 = 100_000;
    let program = |a: &mut CodeAssembler| {
        let mut again = a.create_label();
        a.set_label(&mut again)?;
        a.mov(eax, 0)?;
        a.add(ebx, eax)?;
        a.loop_(again)
    };
    with_program(BOTH, program, |guest, cpu| {
        make_code_writable(guest);
        let is_volatile = |guest: &Guest| guest.memory().fetch_code(CODE, &mut [0]).unwrap().volatile;
        let mut run = |guest: &mut Guest, step: u32, rounds: u32| {
            guest.memory().write(CODE + 1, step).unwrap();
            (cpu.rip, cpu.gpr[RBX], cpu.gpr[RCX]) = (CODE, 0, rounds.into());
            assert_eq!((guest.resume(cpu, u64::MAX), cpu.gpr[RBX]), (BREAKPOINT, (step * rounds).into()));
        };
        (1..20).for_each(|step| run(guest, step, 1));
        assert!(is_volatile(guest));
        for step in [20, 21] {
            run(guest, step, ROUNDS);
            assert_eq!(is_volatile(guest), guest.name == "interpreter");
        }
    });
}

#[test]
fn an_instruction_can_cross_into_a_page_that_comes_changes_and_goes() {
    const NEXT_PAGE: u64 = CODE + PAGE_SIZE;
    const START: u64 = NEXT_PAGE - 3;
    with_program(BOTH, CodeAssembler::nop, |guest, cpu| {
        let mut run = |guest: &mut Guest| {
            cpu.rip = START;
            (guest.resume(cpu, u64::MAX), cpu.rip, cpu.gpr[RAX])
        };
        let cannot_fetch = |(exit, rip, _)| {
            let Exit::Fault(Fault::Page(fault)) = exit else { panic!("{exit:?}") };
            assert_eq!((fault.address, fault.access, rip), (NEXT_PAGE, Access::Execute, START + 1));
        };
        // nop; mov eax, imm32
        guest.memory().patch(START, &[0x90, 0xb8, 0x11]).unwrap();
        cannot_fetch(run(guest));
        guest.map(NEXT_PAGE, EVERY_ACCESS);
        for byte in 0..20 {
            guest.memory().write_bytes(NEXT_PAGE, &[byte, 0, 0, 0xcc]).unwrap();
            assert_eq!(run(guest), (BREAKPOINT, NEXT_PAGE + 4, u64::from(byte) << 8 | 0x11));
        }
        guest.memory().protect(NEXT_PAGE..NEXT_PAGE + PAGE_SIZE, Protection::READ).unwrap();
        cannot_fetch(run(guest));
    });
}

fn count_forever(a: &mut CodeAssembler) -> Result<(), IcedError> {
    let mut again = a.create_label();
    a.set_label(&mut again)?;
    a.add(eax, ecx)?;
    a.add(ebx, 1)?;
    a.jmp(again)
}

#[test]
fn a_stop_point_in_code_that_has_run_stops_it_until_removed() {
    with_program(BOTH, count_forever, |guest, cpu| {
        if !guest.counts {
            return;
        }
        assert_eq!(guest.resume(cpu, 300), Exit::Budget);
        guest.code.add_stop_point(CODE + 2);
        for _ in 0..2 {
            assert_eq!((guest.resume(cpu, 600), cpu.rip, cpu.instructions), (Exit::StopPoint, CODE + 2, 301));
        }
        guest.code.remove_stop_point(CODE + 2);
        assert_eq!((guest.resume(cpu, 600), cpu.gpr[RBX]), (Exit::Budget, 200));
    });
}

#[test]
fn an_endless_loop_can_be_interrupted() {
    with_program(BOTH, count_forever, |guest, cpu| {
        let interrupt = guest.interrupt.clone();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(std::time::Duration::from_millis(10));
                interrupt.raise();
            });
            assert_eq!(guest.resume(cpu, u64::MAX), Exit::Interrupted);
        });
    });
}

#[test]
fn a_repeated_instruction_counts_once_and_traps_after_each_element() {
    with_program(
        BOTH,
        |a| a.rep().stosb(),
        |guest, cpu| {
            (cpu.gpr[RDI], cpu.gpr[RCX]) = (DATA, 3);
            cpu.rflags |= flag::TRAP;
            for after in [(CODE, 2, 0), (CODE, 1, 0), (CODE + 2, 0, 1)] {
                assert_eq!(guest.resume(cpu, u64::MAX), Exit::Fault(Fault::SingleStep));
                assert_eq!((cpu.rip, cpu.gpr[RCX], cpu.instructions), after);
            }
        },
    );
}

#[test]
fn calls_to_the_system_exit_after_the_instruction() {
    let program = |a: &mut CodeAssembler| {
        a.db(&host_call_instruction(0x8123_4567))?;
        a.int(0x80)?;
        a.stc()?;
        a.syscall()
    };
    with_program(BOTH, program, |guest, cpu| {
        assert_eq!((guest.resume(cpu, u64::MAX), cpu.rip), (Exit::HostCall(0x8123_4567), CODE + 7));
        assert_eq!((guest.resume(cpu, u64::MAX), cpu.rip), (Exit::SoftwareInterrupt(0x80), CODE + 9));
        let last = cpu.width.pick(
            (Exit::Fault(Fault::InvalidOpcode), CODE + 10, 0, 0),
            (Exit::SystemCall, CODE + 12, CODE + 12, flag::CARRY | flag::ALWAYS_SET | flag::INTERRUPT),
        );
        assert_eq!((guest.resume(cpu, u64::MAX), cpu.rip, cpu.gpr[RCX], cpu.gpr[R11]), last);
    });
}

/// The bits are those that the x86-64 psABI lists for level 3.
#[test]
fn cpuid_and_xgetbv_describe_level_three() {
    let program = |a: &mut CodeAssembler| {
        a.cpuid()?;
        a.int3()?;
        a.xgetbv()
    };
    with_program(BOTH, program, |guest, cpu| {
        let required: [(u64, usize, &[u32]); 4] = [
            (1, RCX, &[0, 9, 12, 13, 19, 20, 22, 23, 27, 28, 29]),
            (1, RDX, &[0, 8, 15, 23, 24, 25, 26]),
            (7, RBX, &[3, 5, 8]),
            (0x8000_0001, RCX, &[0, 5]),
        ];
        for (leaf, register, bits) in required {
            (cpu.rip, cpu.gpr[RAX], cpu.gpr[RCX]) = (CODE, leaf, 0);
            assert_eq!(guest.resume(cpu, u64::MAX), BREAKPOINT);
            assert!(bits.iter().all(|bit| cpu.gpr[register] >> bit & 1 == 1), "leaf {leaf:#x}");
        }
        cpu.gpr[RCX] = 0;
        assert_eq!((guest.resume(cpu, u64::MAX), cpu.gpr[RAX], cpu.gpr[RDX]), (BREAKPOINT, 7, 0));
    });
}

#[test]
fn features_that_only_the_host_has_are_invalid() {
    with_program(
        BOTH,
        |a| a.rdseed(eax),
        |guest, cpu| {
            assert_eq!((guest.resume(cpu, u64::MAX), cpu.rip), (Exit::Fault(Fault::InvalidOpcode), CODE));
        },
    );
}

#[test]
fn time_advances_and_random_numbers_differ() {
    let program = |a: &mut CodeAssembler| {
        a.rdtsc()?;
        a.rdrand(rbx)
    };
    with_program(&[Width::Bits64], program, |guest, cpu| {
        let [first, second] = [(); 2].map(|()| {
            cpu.rip = CODE;
            assert_eq!((guest.resume(cpu, u64::MAX), cpu.rflags & flag::ARITHMETIC), (BREAKPOINT, flag::CARRY));
            (cpu.gpr[RDX] << 32 | cpu.gpr[RAX], cpu.gpr[RBX])
        });
        assert!(second.0 > first.0 && second.1 != first.1);
    });
}

#[test]
fn locked_instructions_are_atomic_across_threads() {
    const ROUNDS: u32 = 20_000;
    const THREADS: u32 = 4;
    let [sum, tickets, pair, lock, guarded] = [0, 8, 16, 24, 32].map(|offset| DATA + offset);
    let program = |a: &mut CodeAssembler| {
        let [mut again, mut retry, mut spin] = [(); 3].map(|()| a.create_label());
        a.mov(esi, ROUNDS)?;
        a.set_label(&mut again)?;
        a.lock().inc(dword_ptr(sum))?;
        a.mov(eax, 1)?;
        a.lock().xadd(dword_ptr(tickets), eax)?;
        a.set_label(&mut retry)?;
        a.lea(ebx, eax + 1)?;
        a.mov(ecx, edx)?;
        a.lock().cmpxchg8b(qword_ptr(pair))?;
        a.jnz(retry)?;
        a.set_label(&mut spin)?;
        a.lock().bts(dword_ptr(lock), 0)?;
        a.jc(spin)?;
        a.inc(dword_ptr(guarded))?;
        a.xor(eax, eax)?;
        a.xchg(dword_ptr(lock), eax)?;
        a.dec(esi)?;
        a.jnz(again)
    };
    with_program(BOTH, program, |guest, cpu| {
        std::thread::scope(|scope| {
            for _ in 0..THREADS {
                let (sibling, mut cpu) = (guest.sibling(), cpu.clone());
                scope.spawn(move || assert_eq!(sibling().resume(&mut cpu, u64::MAX), BREAKPOINT));
            }
        });
        for counter in [sum, tickets, pair, guarded] {
            assert_eq!(guest.memory().read::<u32>(counter), Ok(ROUNDS * THREADS));
        }
    });
}
