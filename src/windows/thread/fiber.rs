//! Fibers: stacks and registers that threads switch between by hand.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::functions::stack_reservation;
use super::{exit_thread, fls};
use crate::cpu::Cpu;
use crate::cpu::reg::{RCX, RSP};
use crate::loader::pe::layout::Teb;
use crate::loader::pe::{Stack, create_stack};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Failure, Family, KERNEL32, Result, Success, Task, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::{Thread, heap, library};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    ConvertFiberToThread = convert_back;
    ConvertThreadToFiber = convert;
    ConvertThreadToFiberEx = convert_ex;
    CreateFiber = create;
    CreateFiberEx = create_ex;
    DeleteFiber = delete;
    IsThreadAFiber = is_fiber;
    SwitchToFiber = switch;
};

const HAS_FIBER_DATA: u16 = 4;
/// A fiber's address is that of a heap block of this size, whose first word is its parameter.
const BLOCK_SIZE: u64 = 0x100;

#[derive(Default)]
struct Fibers(Mutex<FxHashMap<u64, Fiber>>);

#[derive(Default)]
struct Fiber {
    /// `None` for a converted thread, which keeps its own.
    stack: Option<Stack>,
    /// `None` while it runs.
    saved: Option<Box<Saved>>,
}

struct Saved {
    cpu: Cpu,
    /// The values of `switched_fields`.
    teb: [Word; 5],
}

/// The parts of the TEB that belong to the running fiber.
fn switched_fields(thread: &Thread) -> [Ptr<Word>; 5] {
    let fields = [Teb::fls_data, Teb::exception_list, Teb::stack_base, Teb::stack_limit, Teb::deallocation_stack];
    fields.map(|field| field(Ptr::new(thread.teb), thread.width()))
}

fn running(thread: &Thread) -> Result<Option<u64>> {
    let (teb, memory, width) = (Ptr::new(thread.teb), thread.memory(), thread.width());
    let is_fiber = Teb::same_teb_flags(teb, width).read(memory)? & HAS_FIBER_DATA != 0;
    Ok(is_fiber.then_some(Teb::fiber_data(teb, width).read(memory)?.0))
}

fn set_running(thread: &Thread, fiber: Option<u64>) -> Result<()> {
    let (teb, memory, width) = (Ptr::new(thread.teb), thread.memory(), thread.width());
    let flags = Teb::same_teb_flags(teb, width);
    flags.write(memory, flags.read(memory)? & !HAS_FIBER_DATA | fiber.map_or(0, |_| HAS_FIBER_DATA))?;
    Ok(Teb::fiber_data(teb, width).write(memory, Word(fiber.unwrap_or(0)))?)
}

fn register(thread: &Thread, parameter: Word, fiber: Fiber) -> Result<Ptr<Word>> {
    let block = Ptr::new(heap::allocate_zeroed(&thread.process, BLOCK_SIZE)?);
    block.write(thread.memory(), parameter)?;
    thread.process.state::<Fibers>().0.lock().insert(block.address(), fiber);
    Ok(block)
}

fn unregister(thread: &Thread, address: u64) -> Result<Fiber> {
    let fiber = thread.process.state::<Fibers>().0.lock().remove(&address).ok_or(Error::INVALID_PARAMETER)?;
    heap::free(&thread.process, address).map(|()| fiber)
}

fn is_fiber(thread: &mut Thread) -> Result<bool> {
    Ok(running(thread)?.is_some())
}

fn convert(thread: &mut Thread, parameter: Word) -> Result<Ptr<Word>> {
    if is_fiber(thread)? {
        return Err(Error::ALREADY_FIBER.into());
    }
    let fiber = register(thread, parameter, Fiber::default())?;
    set_running(thread, Some(fiber.address())).map(|()| fiber)
}

fn convert_ex(thread: &mut Thread, parameter: Word, _flags: u32) -> Result<Ptr<Word>> {
    convert(thread, parameter)
}

fn convert_back(thread: &mut Thread) -> Result<Success> {
    unregister(thread, running(thread)?.ok_or(Error::ALREADY_THREAD)?)?;
    set_running(thread, None).map(|()| Success)
}

fn create(thread: &mut Thread, stack_size: Word, function: Ptr, parameter: Word) -> Result<Ptr<Word>> {
    create_ex(thread, stack_size, Word(0), 0, function, parameter)
}

/// A fiber may move between threads, so its function is not a call that one of them waits for: it returns into
/// `ExitThread`.
fn create_ex(
    thread: &mut Thread,
    commit: Word,
    reserve: Word,
    _flags: u32,
    function: Ptr,
    parameter: Word,
) -> Result<Ptr<Word>> {
    /// Room for the arguments of the function and of `ExitThread`.
    const FRAME: u64 = 0x40;
    let exit = library::builtin_export(&thread.process, "kernel32", "ExitThread").ok_or(Error::PROC_NOT_FOUND)?;
    let size = stack_reservation(thread, commit.0, reserve.0)?;
    let stack = create_stack(&thread.machine, size).map_err(Status::from)?;
    let (mut cpu, width, arguments) = (thread.cpu.clone(), thread.width(), stack.base - FRAME);
    thread.memory().write_word(arguments - width.bytes(), exit)?;
    thread.memory().write_word(arguments, parameter.0)?;
    (cpu.gpr, cpu.rip) = ([0; 16], function.address());
    (cpu.gpr[RSP], cpu.gpr[RCX]) = (arguments - width.bytes(), parameter.0);
    let teb = [0, width.pick(u64::MAX, 0), stack.base, stack.limit, stack.allocation].map(Word);
    register(thread, parameter, Fiber { stack: Some(stack), saved: Some(Box::new(Saved { cpu, teb })) })
}

fn switch(thread: &mut Thread, target: Ptr) -> Result<()> {
    let (process, from) = (thread.process.clone(), running(thread)?);
    if from == Some(target.address()) {
        return Ok(());
    }
    let mut fibers = process.state::<Fibers>().0.lock();
    let saved = fibers.get_mut(&target.address()).and_then(|fiber| fiber.saved.take());
    let mut saved =
        saved.ok_or_else(|| Failure::unsupported("SwitchToFiber to a fiber that is running or does not exist"))?;
    for (field, value) in switched_fields(thread).into_iter().zip(&mut saved.teb) {
        field.write(thread.memory(), std::mem::replace(value, field.read(thread.memory())?))?;
    }
    set_running(thread, Some(target.address()))?;
    let (cpu, other) = (&mut thread.cpu, &mut saved.cpu);
    // These belong to the thread.
    (other.fs_base, other.gs_base, other.descriptors) = (cpu.fs_base, cpu.gs_base, cpu.descriptors);
    other.instructions = cpu.instructions;
    std::mem::swap(cpu, other);
    if let Some(fiber) = from.and_then(|from| fibers.get_mut(&from)) {
        fiber.saved = Some(saved);
    }
    Err(Failure::Jump)
}

async fn delete(task: &mut Task, fiber: Ptr) -> Result<()> {
    if running(task)? == Some(fiber.address()) {
        return exit_thread(task, 1).await;
    }
    let Fiber { stack, saved } = unregister(task, fiber.address())?;
    if let Some(saved) = saved {
        fls::destroy(task, Ptr::new(saved.teb[0].0)).await?;
    }
    stack.iter().for_each(|stack| stack.release(task.memory()));
    Ok(())
}
