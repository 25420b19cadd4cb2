//! Copying in and out of guest memory on behalf of the guest: its protections apply.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Access, FaultCause, Memory, PAGE_SIZE, PageFault, Protection, Width, page_floor, pages};
use crate::host::access;

impl Memory {
    /// Runs `attempt` on the host address of a range. If the host refuses, handles the fault and tries again.
    #[inline(always)]
    fn access<T>(
        &self,
        address: u64,
        len: u64,
        kind: Access,
        mut attempt: impl FnMut(usize) -> Option<T>,
    ) -> Result<T, PageFault> {
        if self.observer.get().is_none()
            && let Some(result) = self.window.host(address, len).and_then(&mut attempt)
        {
            return Ok(result);
        }
        self.access_slowly(address, len, kind, &mut attempt)
    }

    #[cold]
    fn access_slowly<T>(
        &self,
        address: u64,
        len: u64,
        kind: Access,
        attempt: &mut dyn FnMut(usize) -> Option<T>,
    ) -> Result<T, PageFault> {
        /// Another thread can take the page away again; a page past its file's end never works.
        const ATTEMPTS: usize = 16;
        for _ in 0..ATTEMPTS {
            self.check(address, len, kind)?;
            if let Some(observer) = self.observer.get().filter(|_| kind == Access::Write) {
                observer.before_host_write(address..address + len);
            }
            // An empty range is valid wherever it is.
            if let Some(result) = attempt(self.window.host(address, len).unwrap_or(self.window.base())) {
                return Ok(result);
            }
        }
        Err(PageFault { address, access: kind, cause: FaultCause::Backing })
    }

    #[inline(always)]
    pub fn read<T: FromBytes + IntoBytes>(&self, address: u64) -> Result<T, PageFault> {
        // SAFETY: `access` passes an address in the window.
        self.access(address, size_of::<T>() as u64, Access::Read, |at| unsafe { load(at) })
    }

    #[inline(always)]
    pub fn write<T: IntoBytes + Immutable>(&self, address: u64, value: T) -> Result<(), PageFault> {
        // SAFETY: `access` passes an address in the window.
        self.access(address, size_of::<T>() as u64, Access::Write, |at| unsafe { store(at, &value) })
    }

    /// Reads a pointer-sized value.
    #[inline]
    pub fn read_word(&self, address: u64) -> Result<u64, PageFault> {
        match self.width {
            Width::Bits32 => self.read::<u32>(address).map(u64::from),
            Width::Bits64 => self.read(address),
        }
    }

    #[inline]
    pub fn write_word(&self, address: u64, value: u64) -> Result<(), PageFault> {
        match self.width {
            Width::Bits32 => self.write(address, value as u32),
            Width::Bits64 => self.write(address, value),
        }
    }

    pub fn read_bytes(&self, address: u64, bytes: &mut [u8]) -> Result<(), PageFault> {
        let (to, len) = (bytes.as_mut_ptr() as usize, bytes.len());
        // SAFETY: from the window into a slice of that length.
        self.access(address, len as u64, Access::Read, |at| unsafe { access::copy(to, at, len) }.then_some(()))
    }

    /// On a fault, the bytes before it may have been written.
    pub fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<(), PageFault> {
        let (from, len) = (bytes.as_ptr() as usize, bytes.len());
        // SAFETY: from a slice of that length into the window.
        self.access(address, len as u64, Access::Write, |at| unsafe { access::copy(at, from, len) }.then_some(()))
    }

    /// Reads `count` values. Nothing large is allocated for a range that is not there.
    pub fn read_vec<T: FromBytes + IntoBytes + Clone>(&self, address: u64, count: u64) -> Result<Vec<T>, PageFault> {
        const TRUSTED: u64 = 1 << 20;
        let len = count.saturating_mul(size_of::<T>() as u64);
        if len > TRUSTED {
            self.check(address, len, Access::Read)?;
        }
        let too_large = PageFault { address, access: Access::Read, cause: FaultCause::Backing };
        let mut values = Vec::new();
        values.try_reserve_exact(count as usize).map_err(|_| too_large)?;
        values.resize(count as usize, T::new_zeroed());
        self.read_bytes(address, values.as_mut_bytes())?;
        Ok(values)
    }

    /// Reads bytes or UTF-16 units up to a zero, which is left out, or until there are `limit` of them.
    pub fn read_string<T>(&self, address: u64, limit: u64) -> Result<Vec<T>, PageFault>
    where
        T: FromBytes + IntoBytes + Copy + PartialEq,
    {
        let (unit, zero) = (size_of::<T>() as u64, T::new_zeroed());
        let mut text = Vec::new();
        while (text.len() as u64) < limit {
            let (done, at) = (text.len(), address.wrapping_add(text.len() as u64 * unit));
            let on_this_page = ((PAGE_SIZE - at % PAGE_SIZE) / unit).max(1);
            let count = on_this_page.min(limit - done as u64).min(done.max(64) as u64);
            text.resize(done + count as usize, zero);
            self.read_bytes(at, text[done..].as_mut_bytes())?;
            if let Some(end) = text[done..].iter().position(|&unit| unit == zero) {
                text.truncate(done + end);
                break;
            }
        }
        Ok(text)
    }

    pub fn fill(&self, address: u64, byte: u8, len: u64) -> Result<(), PageFault> {
        // SAFETY: the range is in the window.
        self.access(address, len, Access::Write, |at| unsafe { access::fill(at, byte, len as usize) }.then_some(()))
    }

    /// Copies within the guest, as `memmove` does.
    pub fn copy(&self, to: u64, from: u64, len: u64) -> Result<(), PageFault> {
        if to.abs_diff(from) < len {
            return self.copy_overlapping(to, from, len);
        }
        let attempt = |target| {
            let source = self.window.host(from, len)?;
            // SAFETY: both ranges are in the window.
            unsafe { access::copy(target, source, len as usize) }.then_some(())
        };
        if len == 0 || self.observer.get().is_none() && self.window.host(to, len).and_then(attempt).is_some() {
            return Ok(());
        }
        self.check(from, len, Access::Read)?;
        self.access(to, len, Access::Write, attempt)
    }

    /// Goes through a buffer, since a copy that has overwritten its source cannot be tried again.
    fn copy_overlapping(&self, to: u64, from: u64, len: u64) -> Result<(), PageFault> {
        const STEP: u64 = 2048;
        let mut buffer = [0; STEP as usize];
        for done in (0..len).step_by(STEP as usize) {
            let size = STEP.min(len - done);
            let (offset, part) = (if to < from { done } else { len - done - size }, &mut buffer[..size as usize]);
            self.read_bytes(from.wrapping_add(offset), part)?;
            self.write_bytes(to.wrapping_add(offset), part)?;
        }
        Ok(())
    }

    /// Atomically replaces 1, 2, 4, 8 or 16 (aligned) bytes if they equal `expected`. Returns what was there.
    #[inline]
    pub fn compare_exchange(&self, address: u64, size: usize, expected: u128, new: u128) -> Result<u128, PageFault> {
        // SAFETY: the range is in the window.
        self.access(address, size as u64, Access::Write, |at| unsafe {
            access::compare_exchange(at, size, expected, new)
        })
    }

    /// Writes whatever the pages' protection is, as a loader or a debugger does.
    pub fn patch(&self, address: u64, bytes: &[u8]) -> Result<(), PageFault> {
        let mut locked = self.regions_in(pages(address, bytes.len() as u64));
        locked.retain(|region| region.committed && region.protection - Protection::EXECUTE != Protection::READ_WRITE);
        for region in &locked {
            let _ = self.protect(region.range(), Protection::READ_WRITE | (region.protection & Protection::EXECUTE));
        }
        let result = self.write_bytes(address, bytes);
        for region in &locked {
            let _ = self.protect(region.range(), region.protection);
        }
        result
    }

    /// Lends guest bytes to a host system call that reads them, without copying.
    ///
    /// `call` must only pass the slice to the kernel: another guest thread can unmap it, which the kernel survives.
    pub fn lend<T>(&self, address: u64, len: u64, call: impl FnOnce(&[u8]) -> T) -> Result<T, PageFault> {
        let at = self.prepare_loan(address, len, Access::Read)?;
        // SAFETY: the range is in the window, and only the kernel looks at it.
        Ok(call(unsafe { std::slice::from_raw_parts(at, len as usize) }))
    }

    /// As [`lend`](Self::lend), for a system call that writes.
    pub fn lend_mut<T>(&self, address: u64, len: u64, call: impl FnOnce(&mut [u8]) -> T) -> Result<T, PageFault> {
        if self.observer.get().is_some() {
            return self.lend_copy(address, len, call);
        }
        let at = self.prepare_loan(address, len, Access::Write)?;
        // SAFETY: the range is in the window, and only the kernel looks at it.
        Ok(call(unsafe { std::slice::from_raw_parts_mut(at, len as usize) }))
    }

    /// Lends a copy, so that the observer hears of exactly what was written, and only once the call has returned.
    fn lend_copy<T>(&self, address: u64, len: u64, call: impl FnOnce(&mut [u8]) -> T) -> Result<T, PageFault> {
        self.check(address, len, Access::Write)?;
        let before = self.read_vec::<u8>(address, len)?;
        let mut after = before.clone();
        let result = call(&mut after);
        let differs = |index: &usize| before[*index] != after[*index];
        if let (Some(first), Some(last)) = ((0..after.len()).find(differs), (0..after.len()).rfind(differs)) {
            self.write_bytes(address + first as u64, &after[first..=last])?;
        }
        Ok(result)
    }

    /// Checks regions rather than pages where it can, since buffers are often far larger than what is transferred.
    fn prepare_loan(&self, address: u64, len: u64, kind: Access) -> Result<*mut u8, PageFault> {
        if len == 0 {
            return Ok(std::ptr::dangling_mut());
        }
        let range = page_floor(address)..address.saturating_add(len);
        let state = self.state.lock();
        let plain = state.regions.at(address).is_some_and(|region| {
            let protection = region.protection;
            range.end <= region.end && protection.allows(kind) && Protection::READ_WRITE.contains(protection)
        });
        let in_place = state.deferred_in(range.clone()).next().is_none() && state.code.watched(range).next().is_none();
        let ready = plain && in_place && self.observer.get().is_none();
        drop(state);
        match self.window.host(address, len) {
            Some(at) if ready => Ok(at as _),
            _ => self.access_slowly(address, len, kind, &mut |at| Some(at as _)),
        }
    }
}

/// # Safety
/// `at` is in a window.
#[inline(always)]
pub(super) unsafe fn load<T: FromBytes + IntoBytes>(at: usize) -> Option<T> {
    let (mut value, size) = (T::new_zeroed(), size_of::<T>());
    let bytes = value.as_mut_bytes();
    if matches!(size, 1 | 2 | 4 | 8) {
        // SAFETY: the caller's promise.
        bytes.copy_from_slice(&unsafe { access::load(at, size) }?.to_le_bytes()[..size]);
    // SAFETY: the caller's promise, and `bytes` has that size.
    } else if !unsafe { access::copy(bytes.as_mut_ptr() as usize, at, size) } {
        return None;
    }
    Some(value)
}

/// # Safety
/// `at` is in a window.
#[inline(always)]
pub(super) unsafe fn store<T: IntoBytes + Immutable>(at: usize, value: &T) -> Option<()> {
    let (bytes, size) = (value.as_bytes(), size_of::<T>());
    if matches!(size, 1 | 2 | 4 | 8) {
        let mut word = [0; 8];
        word[..size].copy_from_slice(bytes);
        // SAFETY: the caller's promise.
        unsafe { access::store(at, size, u64::from_le_bytes(word)) }.then_some(())
    } else {
        // SAFETY: the caller's promise, and `bytes` has that size.
        unsafe { access::copy(at, bytes.as_ptr() as usize, size) }.then_some(())
    }
}
