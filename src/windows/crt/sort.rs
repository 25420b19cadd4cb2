//! Sorting and searching with the guest's comparison function.

use std::cmp::Ordering;

use super::CRT;
use super::errors::require;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, Result, Task, exports};

pub const FAMILY: Family = exports! { cdecl in CRT:
    qsort = sort<false>;
    qsort_s = sort<true>;
    bsearch = binary_search<false>;
    bsearch_s = binary_search<true>;
    _lfind = linear_search<false, false>;
    _lfind_s = linear_search<false, true>;
    _lsearch = linear_search<true, false>;
    _lsearch_s = linear_search<true, true>;
};

/// Ranges of up to this many elements are sorted by selection.
const SHORT: u64 = 8;
/// Two of the variables of `sort_step`.
const LOW_END: u64 = 11;
const HIGH_END: u64 = 12;

struct Array<'a> {
    task: &'a mut Task,
    base: Ptr,
    size: u64,
    compare: Ptr,
    /// The `_s` variants pass this first.
    context: Option<Ptr>,
}

impl<'a> Array<'a> {
    fn new(task: &'a mut Task, base: Ptr, count: u64, size: u64, compare: Ptr, context: Option<Ptr>) -> Result<Self> {
        require(task, (count == 0 || !base.is_null()) && size > 0 && !compare.is_null())?;
        Ok(Self { task, base, size, compare, context })
    }

    fn element(&self, index: u64) -> Ptr {
        self.base.byte_add(index.wrapping_mul(self.size))
    }

    async fn order_of(&mut self, key: Ptr, index: u64) -> Result<Ordering> {
        let arguments = [self.context.unwrap_or_default(), key, self.element(index)].map(Ptr::address);
        let result = self.task.call(self.compare.address(), &arguments[usize::from(self.context.is_none())..]).await?;
        Ok((result as i32).cmp(&0))
    }

    /// The arguments of a guest routine, which begin with three of its own.
    fn variables(&self, [a, b, c]: [u64; 3]) -> [u64; HIGH_END as usize + 1] {
        let (has_context, context) = (self.context.is_some().into(), self.context.unwrap_or_default().address());
        [0, 0, 0, 0, a, b, c, self.size, self.compare.address(), has_context, context, 0, 0]
    }

    /// Runs `sort_step`, the guest routine after the stub's `ret`. It sorts a short range. A long one it splits, and
    /// then this returns the last index of the lower part and the first of the upper; what lies between is in place.
    async fn step(&mut self, first: u64, last: u64) -> Result<Option<(u64, u64)>> {
        let pivot = (last - first >= SHORT).then(|| self.element(first + (last - first).div_ceil(2)));
        let arguments =
            self.variables([self.element(first), self.element(last), pivot.unwrap_or_default()].map(Ptr::address));
        let (routine, width, mut stack) = (self.task.cpu.rip + 1, self.task.width(), 0);
        self.task.call_with(routine, &arguments, |cpu| stack = cpu.stack_pointer() + width.bytes()).await?;
        let index = |slot: u64| -> Result<u64> {
            let address = self.task.memory().read_word(stack + slot * width.bytes())?;
            Ok(address.saturating_sub(self.base.address()) / self.size)
        };
        // The bounds only matter if the comparison function wrote over them.
        pivot
            .map(|_| Ok((index(HIGH_END)?.clamp(first, last - 1), index(LOW_END)?.clamp(first + 1, last + 1))))
            .transpose()
    }
}

/// Not stable, but it leaves equal elements in the order that Windows does, which shows in programs' output.
async fn sort<const CONTEXT: bool>(
    task: &mut Task,
    base: Ptr,
    count: Word,
    size: Word,
    compare: Ptr,
    context: Ptr,
) -> Result<()> {
    let mut array = Array::new(task, base, count.0, size.0, compare, CONTEXT.then_some(context))?;
    let mut pending = vec![(0, count.0.saturating_sub(1))];
    while let Some((first, last)) = pending.pop() {
        if first >= last {
            continue;
        }
        let Some((lower_last, upper_first)) = array.step(first, last).await? else { continue };
        let mut parts = [(first, lower_last), (upper_first, last)];
        // The smaller part comes next, which bounds the list.
        if lower_last - first < last.saturating_sub(upper_first) {
            parts.reverse();
        }
        pending.extend(parts);
    }
    Ok(())
}

async fn binary_search<const CONTEXT: bool>(
    task: &mut Task,
    key: Ptr,
    base: Ptr,
    count: Word,
    size: Word,
    compare: Ptr,
    context: Ptr,
) -> Result<Ptr> {
    let array = Array::new(task, base, count.0, size.0, compare, CONTEXT.then_some(context))?;
    let arguments = array.variables([base.address(), count.0, key.address()]);
    let search_loop = task.cpu.rip + 1;
    let found = task.call(search_loop, &arguments).await?;
    Ok(Ptr::new(task.width().truncate(found)))
}

async fn linear_search<const APPEND: bool, const CONTEXT: bool>(
    task: &mut Task,
    key: Ptr,
    base: Ptr,
    count: Ptr<u32>,
    size: u32,
    compare: Ptr,
    context: Ptr,
) -> Result<Ptr> {
    let length = count.read(task.memory())?;
    let mut array = Array::new(task, base, length.into(), size.into(), compare, CONTEXT.then_some(context))?;
    for index in 0..length.into() {
        if array.order_of(key, index).await?.is_eq() {
            return Ok(array.element(index));
        }
    }
    if !APPEND {
        return Ok(Ptr::NULL);
    }
    let end = array.element(length.into());
    task.memory().copy(end.address(), key.address(), size.into())?;
    count.write(task.memory(), length.wrapping_add(1))?;
    Ok(end)
}
