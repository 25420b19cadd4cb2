//! Write watches. A page counts as written when its contents differ from what they were at the last reset, so
//! watching costs the guest's own code nothing.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use parking_lot::Mutex;

use crate::memory::{PAGE_SIZE, Ptr, Word, pages};
use crate::windows::api::{Family, KERNEL32, Or, Result, exports};
use crate::windows::codes::Error;
use crate::windows::{Process, Thread};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GetWriteWatch = get, partial("misses a write that leaves its page as it was");
    ResetWriteWatch = reset;
};

/// By the start of their allocations.
#[derive(Default)]
struct Watches(Mutex<BTreeMap<u64, Watch>>);

struct Watch {
    end: u64,
    /// The pages that held more than zeros when they were reset.
    fingerprints: BTreeMap<u64, u64>,
}

pub fn start(process: &Process, range: Range<u64>) {
    process.state::<Watches>().0.lock().insert(range.start, Watch { end: range.end, fingerprints: BTreeMap::new() });
}

pub fn end(process: &Process, start: u64) {
    process.state::<Watches>().0.lock().remove(&start);
}

fn fingerprint(page: &[u8]) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    page.iter().any(|&byte| byte != 0).then(|| hasher.write(page)).map(|()| hasher.finish())
}

fn written(thread: &Thread, range: Range<u64>, most: u64, resets: bool) -> Result<Vec<u64>> {
    let (memory, mut watches) = (thread.memory(), thread.process.state::<Watches>().0.lock());
    let watch = watches.range_mut(..=range.start).next_back().map(|(_, watch)| watch);
    let watch = watch.filter(|watch| !range.is_empty() && range.end <= watch.end).ok_or(Error::INVALID_PARAMETER)?;
    let regions = memory.regions_in(range).into_iter().filter(|region| region.committed);
    let mut found = Vec::new();
    for page in regions.flat_map(|region| region.range().step_by(PAGE_SIZE as usize)) {
        thread.machine.check_running()?;
        let mut contents = [0; PAGE_SIZE as usize];
        memory.peek(page, &mut contents);
        let now = fingerprint(&contents);
        if now != watch.fingerprints.get(&page).copied() && (found.len() as u64) < most {
            found.push(page);
            match now {
                _ if !resets => None,
                Some(now) => watch.fingerprints.insert(page, now),
                None => watch.fingerprints.remove(&page),
            };
        }
    }
    Ok(found)
}

fn get(
    thread: &mut Thread,
    flags: u32,
    address: Ptr,
    size: Word,
    list: Ptr<Word>,
    count: Ptr<Word>,
    granularity: Ptr<u32>,
) -> Result<Or<u32, -1>> {
    const RESET: u32 = 1;
    let memory = thread.memory();
    let found = written(thread, pages(address.address(), size.0), count.read(memory)?.0, flags & RESET != 0)?;
    (0..).zip(&found).try_for_each(|(index, &page)| list.at(index, thread.width()).write(memory, Word(page)))?;
    count.write(memory, Word(found.len() as u64))?;
    granularity.write(memory, PAGE_SIZE as u32)?;
    Ok(Or(0))
}

fn reset(thread: &mut Thread, address: Ptr, size: Word) -> Result<Or<u32, -1>> {
    written(thread, pages(address.address(), size.0), u64::MAX, true).map(|_| Or(0))
}
