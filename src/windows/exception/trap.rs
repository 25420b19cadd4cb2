//! The kernel's part: which exception each processor fault and software interrupt becomes.

use super::dispatch::dispatch;
use super::record::{Record, code, flag};
use super::stack::{self, GuardHit};
use super::unhandled::crash;
use crate::cpu::{self, Cpu, Fault, reg};
use crate::machine::Trap;
use crate::memory::{Access, FaultCause, Memory, PageFault};
use crate::windows::api::{Failure, Result, Task};
use crate::windows::library;

const FAST_FAIL_INTERRUPT: u8 = 0x29;
const ASSERTION_INTERRUPT: u8 = 0x2c;
const DEBUG_SERVICE_INTERRUPT: u8 = 0x2d;
const INTERRUPT_LENGTH: u64 = 2;

/// An access violation's parameters when a protection fault gives no address.
const NO_ADDRESS: [u64; 2] = [0, u64::MAX];

/// The exception for each flag of the x87 status word and of MXCSR, from bit 0 up.
const FLOAT_CODES: [u32; 6] = [
    code::FLOAT_INVALID_OPERATION,
    code::FLOAT_DENORMAL_OPERAND,
    code::FLOAT_DIVIDE_BY_ZERO,
    code::FLOAT_OVERFLOW,
    code::FLOAT_UNDERFLOW,
    code::FLOAT_INEXACT_RESULT,
];
const X87_STACK_FAULT: u16 = 1 << 6;
const MXCSR_MASKS_SHIFT: u32 = 7;

/// Turns a fault, `int n` or `syscall` into an exception, and returns if a handler continues it.
pub async fn on_trap(task: &mut Task, trap: Trap) -> Result<()> {
    let (record, fault) = match trap {
        Trap::Fault(Fault::Page(fault)) if library::allow_execution(task, fault) => return Ok(()),
        Trap::Fault(fault) => {
            let mut record = fault_record(&mut task.cpu, fault);
            if let Fault::Page(PageFault { cause: FaultCause::Guard, address, .. }) = fault {
                match stack::on_guard_hit(task, address) {
                    Some(GuardHit::Grown) => return Ok(()),
                    Some(GuardHit::Overflow) => record.code = code::STACK_OVERFLOW,
                    None => {}
                }
            }
            (record, Some(fault))
        }
        Trap::SoftwareInterrupt(number) => (interrupt_record(&mut task.cpu, number), None),
        _ => return Err(Failure::unsupported("a system call instruction in a Windows program")),
    };
    if trap == Trap::SoftwareInterrupt(FAST_FAIL_INTERRUPT) {
        return Err(crash(task, task.cpu.clone(), &record, None));
    }
    let origin = task.cpu.clone();
    dispatch(task, origin, record, fault).await
}

/// Also changes the registers as the kernel does before it reports them.
fn fault_record(cpu: &mut Cpu, fault: Fault) -> Record {
    let at = |cpu: &Cpu, code, parameters: &[u64]| Record::new(code, 0, cpu.rip, parameters);
    match fault {
        Fault::Page(PageFault { address, access, cause }) => {
            let code = match cause {
                FaultCause::Guard => code::GUARD_PAGE_VIOLATION,
                FaultCause::Backing => code::IN_PAGE_ERROR,
                _ => code::ACCESS_VIOLATION,
            };
            at(cpu, code, &[access_parameter(access), address])
        }
        Fault::Protection => at(cpu, code::ACCESS_VIOLATION, &NO_ADDRESS),
        Fault::Privileged => at(cpu, code::PRIVILEGED_INSTRUCTION, &[]),
        Fault::DivideByZero => at(cpu, code::INTEGER_DIVIDE_BY_ZERO, &[]),
        Fault::DivideOverflow => at(cpu, code::INTEGER_OVERFLOW, &[]),
        Fault::InvalidOpcode => at(cpu, code::ILLEGAL_INSTRUCTION, &[]),
        Fault::BoundRange => at(cpu, code::ARRAY_BOUNDS_EXCEEDED, &[]),
        Fault::Overflow => Record::new(code::INTEGER_OVERFLOW, 0, cpu.rip.wrapping_sub(1), &[]),
        Fault::Breakpoint => {
            cpu.rip = cpu.rip.wrapping_sub(1);
            at(cpu, code::BREAKPOINT, &[0])
        }
        Fault::SingleStep => {
            cpu.rflags &= !cpu::flag::TRAP;
            at(cpu, code::SINGLE_STEP, &[])
        }
        Fault::X87 => match float_code((cpu.x87.status & !cpu.x87.control).into()) {
            code::FLOAT_INVALID_OPERATION if cpu.x87.status & X87_STACK_FAULT != 0 => {
                at(cpu, code::FLOAT_STACK_CHECK, &[0])
            }
            code => at(cpu, code, &[0]),
        },
        Fault::Simd => {
            let code = float_code(cpu.mxcsr & !(cpu.mxcsr >> MXCSR_MASKS_SHIFT));
            at(cpu, cpu.width.pick(code::FLOAT_MULTIPLE_TRAPS, code), &[0, cpu.mxcsr.into()])
        }
    }
}

fn access_parameter(access: Access) -> u64 {
    match access {
        Access::Read => 0,
        Access::Write => 1,
        Access::Execute => 8,
    }
}

/// The fault behind an access violation that has come back from the guest.
pub fn page_fault_of(memory: &Memory, record: &Record) -> Option<Fault> {
    let address = record.parameter(1).filter(|_| record.code == code::ACCESS_VIOLATION)?;
    let accesses = [Access::Read, Access::Write, Access::Execute];
    let access = accesses.into_iter().find(|&access| record.parameter(0) == Some(access_parameter(access)))?;
    let cause = match memory.region_at(address) {
        None => FaultCause::Unmapped,
        Some(region) if region.committed => FaultCause::Protection,
        Some(_) => FaultCause::Reserved,
    };
    Some(PageFault { address, access, cause }.into())
}

fn float_code(unmasked_flags: u32) -> u32 {
    FLOAT_CODES.get(unmasked_flags.trailing_zeros() as usize).copied().unwrap_or(code::FLOAT_INVALID_OPERATION)
}

fn interrupt_record(cpu: &mut Cpu, number: u8) -> Record {
    if number == DEBUG_SERVICE_INTERRUPT {
        // The service's caller puts an `int3` after it, which is skipped on return.
        let record = Record::new(code::BREAKPOINT, 0, cpu.rip, &[cpu.gpr[reg::RAX]]);
        cpu.rip = cpu.rip.wrapping_add(1);
        return record;
    }
    cpu.rip = cpu.rip.wrapping_sub(INTERRUPT_LENGTH);
    match number {
        FAST_FAIL_INTERRUPT => {
            Record::new(code::STACK_BUFFER_OVERRUN, flag::NONCONTINUABLE, cpu.rip, &[cpu.gpr[reg::RCX]])
        }
        ASSERTION_INTERRUPT => Record::new(code::ASSERTION_FAILURE, 0, cpu.rip, &[]),
        _ => Record::new(code::ACCESS_VIOLATION, 0, cpu.rip, &NO_ADDRESS),
    }
}
