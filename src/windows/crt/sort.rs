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
    _lfind = linear_search<false>;
    _lsearch = linear_search<true>;
};

/// Ranges of up to this many elements are sorted by selection.
const SHORT: u64 = 8;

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

    async fn greater(&mut self, left: u64, right: u64) -> Result<bool> {
        Ok(self.order_of(self.element(left), right).await?.is_gt())
    }

    fn swap(&self, left: u64, right: u64) -> Result<()> {
        const STEP: u64 = 64;
        let (memory, mut buffers) = (self.task.memory(), [[0; STEP as usize]; 2]);
        for offset in (0..if left == right { 0 } else { self.size }).step_by(STEP as usize) {
            let size = STEP.min(self.size - offset) as usize;
            let [left, right] = [left, right].map(|index| self.element(index).byte_add(offset).address());
            memory.read_bytes(left, &mut buffers[0][..size])?;
            memory.read_bytes(right, &mut buffers[1][..size])?;
            memory.write_bytes(left, &buffers[1][..size])?;
            memory.write_bytes(right, &buffers[0][..size])?;
        }
        Ok(())
    }

    async fn select(&mut self, first: u64, last: u64) -> Result<()> {
        for end in (first + 1..=last).rev() {
            let mut largest = first;
            for candidate in first + 1..=end {
                if self.greater(candidate, largest).await? {
                    largest = candidate;
                }
            }
            self.swap(largest, end)?;
        }
        Ok(())
    }

    /// Splits a range around the median of its ends and middle. Returns the last index of the lower part and the
    /// first of the upper; what lies between equals the pivot.
    async fn partition(&mut self, first: u64, last: u64) -> Result<(u64, u64)> {
        let mut pivot = first + (last - first).div_ceil(2);
        for (left, right) in [(first, pivot), (first, last), (pivot, last)] {
            if self.greater(left, right).await? {
                self.swap(left, right)?;
            }
        }
        let (mut low, mut high) = (first, last);
        loop {
            low += 1;
            while low <= last && (low == pivot || !self.greater(low, pivot).await?) {
                low += 1;
            }
            high -= 1;
            while high > pivot && self.greater(high, pivot).await? {
                high -= 1;
            }
            if high < low {
                break;
            }
            self.swap(low, high)?;
            if pivot == high {
                pivot = low;
            }
        }
        while high > first && (high == pivot || self.order_of(self.element(high), pivot).await?.is_eq()) {
            high -= 1;
        }
        Ok((high, low))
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
        if last.saturating_sub(first) < SHORT {
            array.select(first, last).await?;
            continue;
        }
        let (lower_last, upper_first) = array.partition(first, last).await?;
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
    let mut array = Array::new(task, base, count.0, size.0, compare, CONTEXT.then_some(context))?;
    let (mut start, mut end) = (0, count.0);
    while start < end {
        let middle = start + (end - start - 1) / 2;
        match array.order_of(key, middle).await? {
            Ordering::Less => end = middle,
            Ordering::Equal => return Ok(array.element(middle)),
            Ordering::Greater => start = middle + 1,
        }
    }
    Ok(Ptr::NULL)
}

async fn linear_search<const APPEND: bool>(
    task: &mut Task,
    key: Ptr,
    base: Ptr,
    count: Ptr<u32>,
    size: u32,
    compare: Ptr,
) -> Result<Ptr> {
    let length = count.read(task.memory())?;
    let mut array = Array::new(task, base, length.into(), size.into(), compare, None)?;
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
