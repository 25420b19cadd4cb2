//! `setjmp` and `longjmp`. On Windows a jump unwinds, so `__finally` blocks and destructors run.

use super::capture::jump;
use super::link::chain_head;
use super::record::{Record, code};
use super::scopes::{self, ScopeFrame};
use super::{VCRUNTIME, VCRUNTIME_AND_NTDLL, chain, frames};
use crate::cpu::reg::{R12, R13, R14, R15, RAX, RBP, RBX, RDI, RSI, RSP};
use crate::cpu::{Cpu, fpu_image};
use crate::guest_struct;
use crate::memory::{Ptr, Width, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Task, VarArgs, exports};

pub const SETJMP: Family = exports! { cdecl in VCRUNTIME_AND_NTDLL:
    setjmp = set_jump_64, only(Width::Bits64);
    _setjmp = set_jump_64, only(Width::Bits64);
    _setjmpex = set_jump_64, only(Width::Bits64);
    __intrinsic_setjmp = set_jump_64, only(Width::Bits64);
    __intrinsic_setjmpex = set_jump_64, only(Width::Bits64);
    longjmp = long_jump_64, only(Width::Bits64);
    _setjmp = set_jump_32, only(Width::Bits32);
    __intrinsic_setjmp = set_jump_32, only(Width::Bits32);
    _setjmp3 = set_jump_with_unwinder, only(Width::Bits32);
    longjmp = long_jump_32, only(Width::Bits32);
    _longjmpex = long_jump_32, only(Width::Bits32);
};

pub const LONGJMP_UNWIND: Family = exports! { stdcall in VCRUNTIME:
    _seh_longjmp_unwind = unwind_scopes<false>, only(Width::Bits32);
    _seh_longjmp_unwind4 = unwind_scopes<true>, only(Width::Bits32);
};

const SAVED_32: [usize; 5] = [RBP, RBX, RDI, RSI, RSP];
const SAVED_64: [usize; 9] = [RBX, RSP, RBP, RSI, RDI, R12, R13, R14, R15];
const FIRST_SAVED_XMM: usize = 6;

/// Says that a 32-bit buffer has the fields after `cookie`.
const EXTENDED_BUFFER: u32 = u32::from_be_bytes(*b"VC20");

guest_struct! {
    pub struct JumpBuffer32 {
        saved: [u32; SAVED_32.len()],
        eip: u32,
        pub registration: u32,
        pub try_level: i32,
        cookie: u32,
        /// Cleans up within the frame that called `setjmp`.
        unwinder: u32,
        pub unwinder_data: [u32; 6],
    }

    pub struct JumpBuffer64 {
        /// 0 for a jump that does not unwind.
        frame: u64,
        saved: [u64; SAVED_64.len()],
        rip: u64,
        mxcsr: u32,
        x87_control: u16,
        xmm: [u128; 10],
    }
}

impl JumpBuffer64 {
    pub fn restore(&self, cpu: &mut Cpu) {
        SAVED_64.into_iter().zip(self.saved).for_each(|(register, value)| cpu.gpr[register] = value);
        for (vector, xmm) in cpu.vectors[FIRST_SAVED_XMM..].iter_mut().zip(self.xmm) {
            vector[..16].copy_from_slice(&xmm.to_le_bytes());
        }
        (cpu.rip, cpu.mxcsr, cpu.x87.control) = (self.rip, self.mxcsr & fpu_image::MXCSR_MASK, self.x87_control);
    }
}

/// The general registers after the running function has returned, and where it returns to.
fn after_return(thread: &Thread) -> Result<([u64; 16], u64)> {
    let mut gpr = thread.cpu.gpr;
    let rip = thread.memory().read_word(gpr[RSP])?;
    gpr[RSP] += thread.width().bytes();
    Ok((gpr, rip))
}

fn set_jump_64(thread: &mut Thread, buffer: Ptr<JumpBuffer64>, frame: Word) -> Result<i32> {
    let ((gpr, rip), cpu) = (after_return(thread)?, &thread.cpu);
    let xmm =
        |index: usize| u128::from_le_bytes(std::array::from_fn(|byte| cpu.vectors[FIRST_SAVED_XMM + index][byte]));
    let state = JumpBuffer64 {
        frame: frame.0,
        saved: SAVED_64.map(|register| gpr[register]),
        rip,
        mxcsr: cpu.mxcsr,
        x87_control: cpu.x87.control,
        xmm: std::array::from_fn(xmm),
    };
    buffer.write(thread.memory(), state)?;
    Ok(0)
}

async fn long_jump_64(task: &mut Task, buffer: Ptr<JumpBuffer64>, value: u32) -> Result<()> {
    let state = buffer.read(task.memory())?;
    if state.frame != 0 {
        let record = Record::new(code::LONGJUMP, 0, 0, &[buffer.address()]);
        frames::unwind(task, state.frame, state.rip, record, 0).await?;
    }
    state.restore(&mut task.cpu);
    task.cpu.gpr[RAX] = value.max(1).into();
    Err(jump(task))
}

fn capture_32(thread: &Thread) -> Result<JumpBuffer32> {
    let (gpr, eip) = after_return(thread)?;
    let registration = chain_head(thread).read(thread.memory())?.0;
    // Without a word from the compiler, the frame is taken to be a `__try` frame, if there is one.
    let try_level = ScopeFrame::level(Ptr::new(registration), Width::Bits32).read(thread.memory()).unwrap_or(-1);
    Ok(JumpBuffer32 {
        saved: SAVED_32.map(|register| gpr[register] as u32),
        eip: eip as u32,
        registration: registration as u32,
        try_level,
        cookie: EXTENDED_BUFFER,
        unwinder: 0,
        unwinder_data: [0; 6],
    })
}

fn set_jump_32(thread: &mut Thread, buffer: Ptr<JumpBuffer32>) -> Result<i32> {
    buffer.write(thread.memory(), capture_32(thread)?)?;
    Ok(0)
}

fn set_jump_with_unwinder(
    thread: &mut Thread,
    buffer: Ptr<JumpBuffer32>,
    count: u32,
    mut rest: VarArgs,
) -> Result<i32> {
    let mut state = capture_32(thread)?;
    let mut level = state.try_level as u32;
    for field in [&mut state.unwinder, &mut level].into_iter().chain(&mut state.unwinder_data).take(count as usize) {
        *field = rest.0.next(thread.memory())?;
    }
    buffer.write(thread.memory(), JumpBuffer32 { try_level: level as i32, ..state })?;
    Ok(0)
}

async fn long_jump_32(task: &mut Task, buffer: Ptr<JumpBuffer32>, value: u32) -> Result<()> {
    let state = buffer.read(task.memory())?;
    let registration = u64::from(state.registration);
    if registration != chain_head(task).read(task.memory())?.0 {
        chain::unwind(task, registration, Ptr::NULL).await?;
    }
    let frame = Ptr::new(registration);
    if state.cookie == EXTENDED_BUFFER && state.unwinder != 0 {
        task.call(state.unwinder.into(), &[buffer.address()]).await?;
    } else if scopes::is_scope_frame(task, frame) {
        scopes::local_unwind(task, frame, None, state.try_level).await?;
    }
    SAVED_32.into_iter().zip(state.saved).for_each(|(register, value)| task.cpu.gpr[register] = value.into());
    (task.cpu.rip, task.cpu.gpr[RAX]) = (state.eip.into(), value.max(1).into());
    Err(jump(task))
}

async fn unwind_scopes<const ENCODED: bool>(task: &mut Task, buffer: Ptr<JumpBuffer32>) -> Result<()> {
    let state = buffer.read(task.memory())?;
    let cookie = ENCODED.then(|| task.memory().read(state.unwinder_data[0].into())).transpose()?;
    scopes::local_unwind(task, Ptr::new(state.registration.into()), cookie, state.try_level).await
}
