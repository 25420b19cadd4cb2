//! Reserving, committing, protecting and releasing pages.

use std::ops::Range;

use super::{
    MEM_COMMIT, MEM_RESERVE, PAGE_EXECUTE_WRITECOPY, PAGE_WRITECOPY, page_constant, process_of, protection_from,
    write_watch,
};
use crate::guest_struct;
use crate::loader::pe::layout::ALLOCATION_GRANULARITY;
use crate::memory::{Backing, Memory, Origin, Place, Ptr, Region, RegionKind, Word, page_ceil, page_floor, pages};
use crate::windows::api::{Family, KERNEL32, NTDLL, Result, Success, exports};
use crate::windows::codes::{Error, Status};
use crate::windows::object::Handle;
use crate::windows::{Process, Thread};

const LIMITS: &str = "no large pages or placeholders";

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    DiscardVirtualMemory = discard;
    FlushInstructionCache = flush_instruction_cache;
    OfferVirtualMemory = offer, partial("the pages stay accessible");
    ReclaimVirtualMemory = reclaim;
    PrefetchVirtualMemory = prefetch;
    VirtualAlloc = virtual_alloc, partial(LIMITS);
    VirtualAlloc2 = virtual_alloc_2, partial(LIMITS);
    VirtualAllocEx = virtual_alloc_ex, partial(LIMITS);
    VirtualAllocExNuma = virtual_alloc_ex_numa, partial(LIMITS);
    VirtualFree = virtual_free;
    VirtualFreeEx = virtual_free_ex;
    VirtualLock = check_committed, partial("the host may still page the memory out");
    VirtualProtect = virtual_protect;
    VirtualProtectEx = virtual_protect_ex;
    VirtualUnlock = check_committed, partial("does not check that the pages were locked");
};

pub const NATIVE: Family = exports! { stdcall in NTDLL:
    NtAllocateVirtualMemory = nt_allocate, partial(LIMITS);
    NtAllocateVirtualMemoryEx = nt_allocate_ex, partial(LIMITS);
    NtFreeVirtualMemory = nt_free;
    NtProtectVirtualMemory = nt_protect;
    NtSetInformationVirtualMemory = nt_advise, partial("only takes the hint to prefetch");
};

const MEM_DECOMMIT: u32 = 0x4000;
const MEM_RELEASE: u32 = 0x8000;
const MEM_RESET: u32 = 0x8_0000;
const MEM_TOP_DOWN: u32 = 0x10_0000;
const MEM_WRITE_WATCH: u32 = 0x20_0000;
const MEM_RESET_UNDO: u32 = 0x100_0000;

guest_struct! {
    struct ExtendedParameter { kind: u64, pointer: Ptr<AddressRequirements>, }
    struct AddressRequirements { lowest: Word, highest: Word, alignment: Word }
}

/// Where an allocation without an address may go.
struct Bounds {
    within: Range<u64>,
    alignment: u64,
}

const ANYWHERE: Bounds = Bounds { within: 0..u64::MAX, alignment: ALLOCATION_GRANULARITY };

/// The regions of a range that lies within one allocation.
fn regions_of(memory: &Memory, range: &Range<u64>, otherwise: Status) -> Result<Vec<Region>> {
    let regions = memory.regions_in(range.clone());
    let covered = !range.is_empty() && regions.iter().map(Region::size).sum::<u64>() == range.end - range.start;
    if !covered || regions.iter().any(|region| region.origin.base != regions[0].origin.base) {
        return Err(otherwise.into());
    }
    Ok(regions)
}

/// What a reservation from the top down takes when it is larger than the address space here, but not than Windows'.
///
/// GHC's runtime reserves a terabyte this way, and commits it from the start. Such a reservation gets the upper half of
/// the space, and its rest lies beyond the end, where nothing else can be and nothing can be committed.
fn overhanging(memory: &Memory, size: u64) -> Option<Range<u64>> {
    const WINDOWS_SPACE: u64 = 1 << 47;
    let end = memory.user_range().end;
    (memory.width().is_64() && (end..WINDOWS_SPACE).contains(&size)).then(|| end.next_power_of_two() / 2..end)
}

fn allocate(
    process: &Process,
    address: u64,
    size: u64,
    flags: u32,
    constant: u32,
    bounds: Bounds,
) -> Result<Range<u64>> {
    let memory = &*process.machine.memory;
    if let Some(part) = overhanging(memory, size).filter(|_| address == 0 && flags == MEM_RESERVE | MEM_TOP_DOWN) {
        return allocate(process, part.start, part.end - part.start, flags, constant, bounds);
    }
    let (protection, range) = (protection_from(constant)?, pages(address, size));
    if size == 0 || range.end > memory.user_range().end && address != 0 {
        return Err(Status::INVALID_PARAMETER.into());
    }
    match flags & !MEM_TOP_DOWN {
        // The contents may be lost, but need not be.
        MEM_RESET | MEM_RESET_UNDO => regions_of(memory, &range, Status::CONFLICTING_ADDRESSES).map(|_| range),
        MEM_COMMIT if address != 0 => {
            regions_of(memory, &range, Status::CONFLICTING_ADDRESSES)?;
            memory.commit(range.clone(), protection).map_err(Status::from)?;
            Ok(range)
        }
        _ if constant & (PAGE_WRITECOPY | PAGE_EXECUTE_WRITECOPY) != 0 => Err(Status::INVALID_PAGE_PROTECTION.into()),
        kind if kind != 0
            && kind & !(MEM_COMMIT | MEM_RESERVE)
                == if kind & MEM_RESERVE != 0 { kind & MEM_WRITE_WATCH } else { 0 } =>
        {
            let (start, Bounds { within, alignment }) = (address & !(ALLOCATION_GRANULARITY - 1), bounds);
            let place = match address {
                0 if flags & MEM_TOP_DOWN != 0 => Place::Highest { within, alignment },
                0 => Place::Lowest { within, alignment },
                _ => Place::At(start),
            };
            let (size, origin) = (range.end - start, Origin::new(RegionKind::Private, ""));
            let backing = if kind & MEM_COMMIT != 0 { Backing::Zeros } else { Backing::Reserved };
            let start = memory.map(place, size, protection, backing, origin).map_err(Status::from)?;
            if kind & MEM_WRITE_WATCH != 0 {
                write_watch::start(process, start..start + size);
            }
            Ok(start..start + size)
        }
        _ => Err(Status::INVALID_PARAMETER.into()),
    }
}

fn free(process: &Process, address: u64, size: u64, flags: u32) -> Result<Range<u64>> {
    let memory = &process.machine.memory;
    if flags != MEM_DECOMMIT && flags != MEM_RELEASE {
        return Err(Status::INVALID_PARAMETER.into());
    }
    let first = memory.region_at(address).ok_or(Status::MEMORY_NOT_ALLOCATED)?;
    if matches!(first.origin.kind, RegionKind::Image | RegionKind::Mapped | RegionKind::System) {
        return Err(Status::UNABLE_TO_DELETE_SECTION.into());
    }
    let (base, mut range) = (first.origin.base, pages(address, size));
    if size != 0 {
        regions_of(memory, &range, Status::UNABLE_TO_FREE_VM)?;
    } else if page_floor(address) == base {
        let next = |region: &Region| memory.region_at(region.end).filter(|next| next.origin.base == base);
        range.end = std::iter::successors(Some(first), next).last().map_or(base, |last| last.end);
    } else {
        return Err(Status::FREE_VM_NOT_AT_BASE.into());
    }
    if flags == MEM_RELEASE {
        write_watch::end(process, range.start);
    }
    if flags == MEM_RELEASE { memory.unmap(range.clone()) } else { memory.decommit(range.clone()) }
        .map_err(Status::from)?;
    Ok(range)
}

/// Also returns the first page's protection before.
fn protect(memory: &Memory, address: u64, size: u64, constant: u32) -> Result<(Range<u64>, u32)> {
    let (protection, range) = (protection_from(constant)?, pages(address, size.max(1)));
    let before = regions_of(memory, &range, Status::CONFLICTING_ADDRESSES)?[0].protection;
    memory.protect(range.clone(), protection).map_err(Status::from)?;
    Ok((range, page_constant(before)))
}

fn read_bounds(memory: &Memory, parameters: Ptr<ExtendedParameter>, count: u32) -> Result<Bounds> {
    const ADDRESS_REQUIREMENTS: u8 = 1;
    let mut bounds = ANYWHERE;
    for index in 0..count {
        let parameter = parameters.at(index.into(), memory.width()).read(memory)?;
        if parameter.kind as u8 == ADDRESS_REQUIREMENTS {
            let AddressRequirements { lowest, highest, alignment } = parameter.pointer.read(memory)?;
            bounds.within = lowest.0..if highest.0 == 0 { u64::MAX } else { page_ceil(highest.0) };
            bounds.alignment = alignment.0.max(ALLOCATION_GRANULARITY);
        }
    }
    Ok(Some(bounds).filter(|bounds| bounds.alignment.is_power_of_two()).ok_or(Status::INVALID_PARAMETER)?)
}

fn virtual_alloc(thread: &mut Thread, address: Ptr, size: Word, flags: u32, protection: u32) -> Result<Ptr> {
    Ok(Ptr::new(allocate(&thread.process, address.address(), size.0, flags, protection, ANYWHERE)?.start))
}

fn virtual_alloc_ex(
    thread: &mut Thread,
    process: Handle,
    address: Ptr,
    size: Word,
    flags: u32,
    protection: u32,
) -> Result<Ptr> {
    virtual_alloc_2(thread, process, address, size, flags, protection, Ptr::NULL, 0)
}

fn virtual_alloc_ex_numa(
    thread: &mut Thread,
    process: Handle,
    address: Ptr,
    size: Word,
    flags: u32,
    protection: u32,
    _node: u32,
) -> Result<Ptr> {
    virtual_alloc_ex(thread, process, address, size, flags, protection)
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn virtual_alloc_2(
    thread: &mut Thread,
    process: Handle,
    address: Ptr,
    size: Word,
    flags: u32,
    protection: u32,
    parameters: Ptr<ExtendedParameter>,
    count: u32,
) -> Result<Ptr> {
    let process = process_of(thread, if process.is_null() { Handle::CURRENT_PROCESS } else { process })?;
    let bounds = read_bounds(thread.memory(), parameters, count)?;
    Ok(Ptr::new(allocate(&process, address.address(), size.0, flags, protection, bounds)?.start))
}

fn virtual_free(thread: &mut Thread, address: Ptr, size: Word, flags: u32) -> Result<Success> {
    virtual_free_ex(thread, Handle::CURRENT_PROCESS, address, size, flags)
}

fn virtual_free_ex(thread: &mut Thread, process: Handle, address: Ptr, size: Word, flags: u32) -> Result<Success> {
    if flags == MEM_RELEASE && size.0 != 0 {
        return Err(Status::INVALID_PARAMETER.into());
    }
    free(&*process_of(thread, process)?, address.address(), size.0, flags).map(|_| Success)
}

fn virtual_protect(thread: &mut Thread, address: Ptr, size: Word, new: u32, old: Ptr<u32>) -> Result<Success> {
    virtual_protect_ex(thread, Handle::CURRENT_PROCESS, address, size, new, old)
}

fn virtual_protect_ex(
    thread: &mut Thread,
    process: Handle,
    address: Ptr,
    size: Word,
    new: u32,
    old: Ptr<u32>,
) -> Result<Success> {
    old.write(thread.memory(), 0).map_err(|_| Status::ACCESS_VIOLATION)?;
    let (_, before) = protect(&process_of(thread, process)?.machine.memory, address.address(), size.0, new)?;
    // `old` may lie in the pages that have just become read-only.
    let _ = old.write(thread.memory(), before);
    Ok(Success)
}

/// The Nt functions take an address and a size by pointer, and write back the pages that they acted on.
fn on_range(
    thread: &Thread,
    process: Handle,
    [address, size]: [Ptr<Word>; 2],
    action: impl FnOnce(&Process, u64, u64) -> Result<Range<u64>>,
) -> Result<Status> {
    let own = thread.memory();
    let range = action(&*process_of(thread, process)?, address.read(own)?.0, size.read(own)?.0)?;
    address.write(own, Word(range.start))?;
    size.write(own, Word(range.end - range.start))?;
    Ok(Status::SUCCESS)
}

fn nt_allocate(
    thread: &mut Thread,
    process: Handle,
    address: Ptr<Word>,
    zero_bits: Word,
    size: Ptr<Word>,
    flags: u32,
    protection: u32,
) -> Result<Status> {
    // A small number counts the high bits of a 32-bit address that must be zero; a large one is a mask.
    let end = match zero_bits.0 {
        0 => u64::MAX,
        bits @ ..32 => 1 << (32 - bits),
        mask => mask.saturating_add(1),
    };
    let bounds = Bounds { within: 0..end, ..ANYWHERE };
    on_range(thread, process, [address, size], |owner, at, size| allocate(owner, at, size, flags, protection, bounds))
}

#[expect(clippy::too_many_arguments, reason = "the signature is the ABI")]
fn nt_allocate_ex(
    thread: &mut Thread,
    process: Handle,
    address: Ptr<Word>,
    size: Ptr<Word>,
    flags: u32,
    protection: u32,
    parameters: Ptr<ExtendedParameter>,
    count: u32,
) -> Result<Status> {
    let bounds = read_bounds(thread.memory(), parameters, count)?;
    on_range(thread, process, [address, size], |owner, at, size| allocate(owner, at, size, flags, protection, bounds))
}

fn nt_free(thread: &mut Thread, process: Handle, address: Ptr<Word>, size: Ptr<Word>, flags: u32) -> Result<Status> {
    on_range(thread, process, [address, size], |owner, at, size| free(owner, at, size, flags))
}

fn nt_protect(
    thread: &mut Thread,
    process: Handle,
    address: Ptr<Word>,
    size: Ptr<Word>,
    new: u32,
    old: Ptr<u32>,
) -> Result<Status> {
    on_range(thread, process, [address, size], |owner, at, size| {
        let (range, before) = protect(&owner.machine.memory, at, size, new)?;
        old.write(thread.memory(), before).map_err(|_| Status::ACCESS_VIOLATION)?;
        Ok(range)
    })
}

fn check_committed(thread: &mut Thread, address: Ptr, size: Word) -> Result<Success> {
    let regions = regions_of(thread.memory(), &pages(address.address(), size.0), Status::ACCESS_VIOLATION)?;
    Ok(regions.iter().all(|region| region.committed).then_some(Success).ok_or(Status::ACCESS_VIOLATION)?)
}

fn discard(thread: &mut Thread, address: Ptr, size: Word) -> Result<Error> {
    check_committed(thread, address, size)?;
    thread.memory().discard(address.address()..address.address().saturating_add(size.0)).map_err(Status::from)?;
    Ok(Error::SUCCESS)
}

/// The system may take the contents of offered pages, and never does.
fn offer(thread: &mut Thread, address: Ptr, size: Word, _priority: u32) -> Result<Error> {
    reclaim(thread, address, size)
}

fn reclaim(thread: &mut Thread, address: Ptr, size: Word) -> Result<Error> {
    check_committed(thread, address, size).map(|_| Error::SUCCESS)
}

fn nt_advise(
    thread: &mut Thread,
    process: Handle,
    class: u32,
    count: Word,
    ranges: Ptr,
    _: Ptr,
    _: u32,
) -> Result<Status> {
    const PREFETCH: u32 = 0;
    prefetch(thread, process, count, ranges, 0)?;
    Ok(if class == PREFETCH { Status::SUCCESS } else { Status::INVALID_PARAMETER_2 })
}

/// It is only a hint.
fn prefetch(thread: &mut Thread, process: Handle, _count: Word, _ranges: Ptr, _flags: u32) -> Result<Success> {
    process_of(thread, process).map(|_| Success)
}

/// Code that is written through another view of its pages is only noticed here.
fn flush_instruction_cache(thread: &mut Thread, process: Handle, address: Ptr, size: Word) -> Result<Success> {
    let memory = &process_of(thread, process)?.machine.memory;
    for region in memory.regions_in(pages(address.address(), size.0)).iter().filter(|region| region.origin.shared) {
        memory.invalidate_code(region.range());
    }
    Ok(Success)
}
