//! Fiber-local storage. A fiber, or a thread that is none, gets a block of slots when it first sets one.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use crate::loader::pe::layout::Teb;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, KERNEL32, Or, Result, Success, Task, exports};
use crate::windows::codes::Error;
use crate::windows::{Thread, heap};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    FlsAlloc = allocate;
    FlsFree = free;
    FlsGetValue = get;
    FlsSetValue = set;
};

/// Index 0 is never given out.
const SLOTS: u32 = 4080;

#[derive(Default)]
struct Storage {
    /// The callback of each index in use, or 0.
    callbacks: Mutex<BTreeMap<u32, u64>>,
    blocks: Mutex<BTreeSet<u64>>,
}

/// Where the TEB points to the running fiber's block.
#[inline]
pub(super) fn block_pointer(thread: &Thread) -> Ptr<Ptr<Word>> {
    Teb::fls_data(Ptr::new(thread.teb), thread.width()).cast()
}

#[inline]
fn block_for(thread: &Thread, index: u32) -> Result<Ptr<Word>> {
    if !(1..SLOTS).contains(&index) {
        return Err(Error::INVALID_PARAMETER.into());
    }
    Ok(block_pointer(thread).read(thread.memory())?)
}

fn allocate(thread: &mut Thread, callback: Ptr) -> Result<Or<u32, -1>> {
    let mut callbacks = thread.process.state::<Storage>().callbacks.lock();
    let index = (1..SLOTS).find(|index| !callbacks.contains_key(index)).ok_or(Error::NOT_ENOUGH_MEMORY)?;
    callbacks.insert(index, callback.address());
    Ok(Or(index))
}

fn get(thread: &mut Thread, index: u32) -> Result<Word> {
    let block = block_for(thread, index)?;
    thread.set_last_error(Error::SUCCESS)?;
    Ok(if block.is_null() { Word(0) } else { block.at(index.into(), thread.width()).read(thread.memory())? })
}

fn set(thread: &mut Thread, index: u32, value: Word) -> Result<Success> {
    let mut block = block_for(thread, index)?;
    if block.is_null() {
        block = Ptr::new(heap::allocate_zeroed(&thread.process, u64::from(SLOTS) * thread.width().bytes())?);
        block_pointer(thread).write(thread.memory(), block)?;
        thread.process.state::<Storage>().blocks.lock().insert(block.address());
    }
    block.at(index.into(), thread.width()).write(thread.memory(), value)?;
    Ok(Success)
}

/// Passes a slot's value, if it has one, to the callback, then empties it.
async fn clear(task: &mut Task, block: u64, index: u32, callback: u64) -> Result<()> {
    let slot = Ptr::<Word>::new(block).at(index.into(), task.width());
    let exists = |task: &Task| task.process.state::<Storage>().blocks.lock().contains(&block);
    if !exists(task) {
        return Ok(());
    }
    let value = slot.read(task.memory())?;
    if value.0 != 0 && callback != 0 {
        task.call(callback, &[value.0]).await?;
    }
    if exists(task) {
        slot.write(task.memory(), Word(0))?;
    }
    Ok(())
}

async fn free(task: &mut Task, index: u32) -> Result<Success> {
    let process = task.process.clone();
    let storage = process.state::<Storage>();
    let callback = storage.callbacks.lock().get_mut(&index).map(std::mem::take).ok_or(Error::INVALID_PARAMETER)?;
    let blocks = storage.blocks.lock().clone();
    for block in blocks {
        clear(task, block, index, callback).await?;
    }
    storage.callbacks.lock().remove(&index);
    Ok(Success)
}

/// Runs the callbacks of a block's values, and frees it.
pub(super) async fn destroy(task: &mut Task, block: Ptr<Word>) -> Result<()> {
    run_callbacks_of(task, block).await?;
    release_block(task, block);
    Ok(())
}

async fn run_callbacks_of(task: &mut Task, block: Ptr<Word>) -> Result<()> {
    let process = task.process.clone();
    let after =
        |index: u32| process.state::<Storage>().callbacks.lock().range(index + 1..).next().map(|(&a, &b)| (a, b));
    let mut done = 0;
    while let Some((index, callback)) = after(done) {
        clear(task, block.address(), index, callback).await?;
        done = index;
    }
    Ok(())
}

/// For a thread that is ending. Its block stays until `release`, since DLLs may still use it.
pub(super) async fn run_callbacks(task: &mut Task) -> Result<()> {
    let block = block_pointer(task).read(task.memory())?;
    run_callbacks_of(task, block).await
}

fn release_block(thread: &Thread, block: Ptr<Word>) {
    if thread.process.state::<Storage>().blocks.lock().remove(&block.address()) {
        let _ = heap::free(&thread.process, block.address());
    }
}

pub(super) fn release(thread: &Thread) {
    if let Ok(block) = block_pointer(thread).read(thread.memory()) {
        release_block(thread, block);
    }
}
