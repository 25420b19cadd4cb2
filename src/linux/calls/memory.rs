//! The address space: `brk`, `mmap` and their relatives.

use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::host::MappedFile;
use crate::image::Image;
use crate::linux::abi::{Abort, Errno, Fd, Flags, Outcome, Ptr, c, require};
use crate::linux::files::{Kind, OpenFile};
use crate::linux::task::Task;
use crate::machine::{Event, Module};
use crate::memory::{Backing, Origin, PAGE_SIZE, Place, Protection, Region, RegionKind, page_ceil, page_floor, pages};

calls! {
    brk; mmap(64), partial "`MAP_GROWSDOWN` mappings do not grow; no huge pages."; mmap2, partial "As `mmap`.";
    mmap(32) = old_mmap, partial "As `mmap`.";
    munmap; mprotect; msync;
    mremap, partial "No `MREMAP_DONTUNMAP`, and a size of zero does not duplicate a mapping.";
    madvise, partial "Advice that changes what `fork` copies is refused.";
    mincore, partial "Every mapped page counts as resident.";
    mlock = check_mapped, partial "Checks the range; the host may still page it out.";
    mlock2 = check_mapped, partial "As `mlock`."; munlock = check_mapped;
    membarrier, partial "The private expedited command.";
}

/// Where `MAP_32BIT` mappings go.
const SECOND_GIGABYTE: Range<u64> = 1 << 30..2 << 30;

fn page_range(address: Ptr, len: u64) -> Result<Range<u64>, Errno> {
    require(address.address().is_multiple_of(PAGE_SIZE), Errno::INVAL)?;
    Ok(pages(address.address(), len))
}

/// The regions that make up all of `range`.
fn regions_covering(task: &Task, range: Range<u64>) -> Option<Vec<Region>> {
    let regions = task.memory().regions_in(range.clone());
    (regions.iter().map(Region::size).sum::<u64>() == range.end - range.start).then_some(regions)
}

/// Makes new pages part of the region that they follow, so that growth does not multiply regions.
fn join_previous(task: &Task, added: Range<u64>) -> Outcome<()> {
    let previous = task.memory().region_at(added.start - 1).ok_or(Errno::FAULT)?;
    Ok(task.memory().set_origin(added, previous.origin)?)
}

fn brk(task: &mut Task, wanted: Ptr) -> Outcome {
    let (mut heap, wanted, memory) = (task.space.heap.lock(), wanted.address(), task.memory());
    let (old_end, new_end) = (page_ceil(heap.end), page_ceil(wanted));
    let moved = if wanted < heap.start || wanted - heap.start > task.process.limits.soft(c::RLIMIT_DATA) {
        false
    } else if new_end > old_end {
        let origin = Origin::new(RegionKind::Heap, "heap");
        memory.map(Place::At(old_end), new_end - old_end, Protection::READ_WRITE, Backing::Zeros, origin).is_ok()
            && (old_end == heap.start || join_previous(task, old_end..new_end).is_ok())
    } else {
        new_end == old_end || memory.unmap(new_end..old_end).is_ok()
    };
    if moved {
        heap.end = wanted;
    }
    Ok(heap.end)
}

impl Task {
    fn anywhere(&self) -> Place {
        Place::Highest { within: 0..self.space.mappings_end, alignment: PAGE_SIZE }
    }

    /// The dynamic linker maps a library's whole extent from offset zero first. That is when it becomes a module.
    fn notice_library(&self, file: &OpenFile, path: &std::path::Path, mapped: Range<u64>) -> Option<()> {
        let contents = MappedFile::new(file.as_fd().try_clone_to_owned().ok()?.into()).ok()?;
        let image = Image::parse(Arc::new(contents)).ok()?;
        let module = Some(Arc::new(Module::new(path, image, mapped.start))).filter(|module| {
            self.thread.machine.module_at(self.thread.cpu.rip).is_some()
                && page_ceil(module.size) == mapped.end - mapped.start
        })?;
        self.thread.machine.modules.write().push(module.clone());
        self.thread.machine.emit(|| Event::ModuleMapped { module, reason: None });
        Some(())
    }

    fn forget_modules_in(&self, range: &Range<u64>) {
        let machine = &self.thread.machine;
        let is_gone = |module: &mut Arc<Module>| range.contains(&module.base) && module.base + module.size <= range.end;
        let gone: Vec<_> = machine.modules.write().extract_if(.., is_gone).collect();
        gone.into_iter().for_each(|module| machine.emit(|| Event::ModuleUnmapped { module }));
    }

    fn check_address_space_limit(&self, more: u64) -> Result<(), Errno> {
        let limit = self.process.limits.soft(c::RLIMIT_AS);
        let used = || self.memory().regions().iter().map(Region::size).sum::<u64>();
        require(limit == u64::MAX || used().saturating_add(more) <= limit, Errno::NOMEM)
    }
}

/// Closing a copy of the descriptor would release the guest's record locks, so this looks before one is kept.
fn is_elf(file: &OpenFile) -> bool {
    let mut magic = [0; 4];
    matches!(file.kind(), Kind::Host) && rustix::io::pread(file, &mut magic, 0).is_ok() && magic == object::elf::ELFMAG
}

fn protection_from(flags: Flags) -> Protection {
    Protection::from_bits_truncate((flags.0 & (c::PROT_READ | c::PROT_WRITE | c::PROT_EXEC)) as u8)
}

fn mmap(task: &mut Task, address: Ptr, len: u64, protection: Flags, flags: Flags, fd: Fd, offset: u64) -> Outcome {
    let (address, size, protection) = (address.address(), page_ceil(len), protection_from(protection));
    let is_fixed = flags.has(c::MAP_FIXED | c::MAP_FIXED_NOREPLACE);
    require(offset.is_multiple_of(PAGE_SIZE), Errno::INVAL)?;
    let file = (!flags.has(c::MAP_ANONYMOUS)).then(|| task.file_not_to_write(fd)).transpose()?;
    require(len > 0 && (!is_fixed || address.is_multiple_of(PAGE_SIZE)), Errno::INVAL)?;
    require(matches!(flags.0 & c::MAP_TYPE, c::MAP_SHARED | c::MAP_PRIVATE | c::MAP_SHARED_VALIDATE), Errno::INVAL)?;
    require(!flags.has(c::MAP_HUGETLB), Errno::NOMEM)?;
    require(!is_fixed || address >= task.memory().user_range().start, Errno::PERM)?;
    task.check_address_space_limit(if is_fixed { 0 } else { size })?;

    let (shared, path) =
        (flags.has(c::MAP_SHARED), file.as_ref().and_then(|file| task.name_of(file)).unwrap_or_default());
    if let Some(file) = file.as_ref().filter(|file| shared && !file.came_from_view()) {
        task.memory().set_file_is_own(&path, file.description.is_own.load(SeqCst));
    }
    let (backing, kind) = match &file {
        Some(file) => (Backing::File { file: file.as_fd(), path: &path, offset, shared }, RegionKind::Mapped),
        None if shared => (Backing::SharedZeros, RegionKind::Mapped),
        None => (Backing::Zeros, if flags.has(c::MAP_STACK) { RegionKind::Stack } else { RegionKind::Private }),
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let map = |place| task.memory().map(place, size, protection, backing, Origin::new(kind, &*name));
    let may_be_library = offset == 0 && flags.has(c::MAP_PRIVATE) && !protection.contains(Protection::WRITE);
    let library = file.as_ref().filter(|file| may_be_library && is_elf(file));
    let start = if flags.has(c::MAP_FIXED_NOREPLACE) {
        map(Place::At(address))?
    } else if is_fixed {
        map(Place::Over(address))?
    } else {
        let is_low = flags.has(c::MAP_32BIT) && task.width().is_64();
        let takes_hint = address != 0 && (!is_low || address.saturating_add(size) <= SECOND_GIGABYTE.end);
        let hint = takes_hint.then_some(Place::At(page_floor(address)));
        let libraries = Place::Highest { within: task.space.libraries.clone(), alignment: PAGE_SIZE };
        let area = (library.is_some() && !is_low).then_some(libraries);
        let otherwise =
            if is_low { Place::Lowest { within: SECOND_GIGABYTE, alignment: PAGE_SIZE } } else { task.anywhere() };
        hint.into_iter().chain(area).find_map(|place| map(place).ok()).map_or_else(|| map(otherwise), Ok)?
    };
    if let Some(file) = library {
        task.notice_library(file, &path, start..start + size);
    }
    Ok(start)
}

fn mmap2(task: &mut Task, address: Ptr, len: u64, protection: Flags, flags: Flags, fd: Fd, page: u64) -> Outcome {
    mmap(task, address, len, protection, flags, fd, page * PAGE_SIZE)
}

/// i386's first form has its arguments in memory.
fn old_mmap(task: &mut Task, arguments: Ptr<[u32; 6]>) -> Outcome {
    let [address, len, protection, flags, fd, offset] = task.get(arguments)?;
    mmap(task, Ptr::new(address.into()), len.into(), Flags(protection), Flags(flags), Fd(fd as i32), offset.into())
}

fn munmap(task: &mut Task, address: Ptr, len: u64) -> Outcome<()> {
    let (range, user) = (page_range(address, len)?, task.memory().user_range());
    require(len > 0 && address.address().checked_add(len).is_some(), Errno::INVAL)?;
    let range = range.start.max(user.start)..range.end.min(user.end);
    if !range.is_empty() {
        task.memory().unmap(range.clone())?;
        task.forget_modules_in(&range);
    }
    Ok(())
}

fn mprotect(task: &mut Task, address: Ptr, len: u64, protection: Flags) -> Outcome<()> {
    protection.allow_only(c::PROT_READ | c::PROT_WRITE | c::PROT_EXEC | c::PROT_SEM | c::PROT_GROWSDOWN)?;
    let mut range = page_range(address, len)?;
    require(len == 0 || !range.is_empty(), Errno::NOMEM)?;
    if protection.has(c::PROT_GROWSDOWN) {
        range.start = task.memory().region_at(range.start).ok_or(Errno::NOMEM)?.start;
    }
    if range.is_empty() { Ok(()) } else { Ok(task.memory().commit(range, protection_from(protection))?) }
}

fn mremap(task: &mut Task, address: Ptr, old_len: u64, new_len: u64, flags: Flags, target: Ptr) -> Outcome {
    flags.allow_only(c::MREMAP_MAYMOVE | c::MREMAP_FIXED)?;
    require(old_len > 0 && new_len > 0 && flags.0 != c::MREMAP_FIXED, Errno::INVAL)?;
    let (mut old, size) = (page_range(address, old_len)?, page_ceil(new_len));
    let regions = regions_covering(task, old.clone()).ok_or(Errno::FAULT)?;
    let last = regions.last().ok_or(Errno::FAULT)?;
    if size < old.end - old.start {
        task.memory().unmap(old.start + size..old.end)?;
        old.end = old.start + size;
    }
    let (kept, memory) = (old.end - old.start, task.memory());
    task.check_address_space_limit(size - kept)?;
    let fits = || kept == size || memory.gap_at(old.end).is_some_and(|gap| gap.end - old.end >= size - kept);
    let place = match flags.0 {
        _ if flags.has(c::MREMAP_FIXED) => {
            let new = page_range(target, size)?;
            require(new.end <= old.start || old.end <= new.start, Errno::INVAL)?;
            Place::Over(new.start)
        }
        _ if fits() => {
            extend(task, last, old.end..old.start + size, Place::At)?;
            return Ok(old.start);
        }
        0 => return Err(Errno::NOMEM.into()),
        _ => task.anywhere(),
    };
    let start =
        memory.map(place, size, Protection::empty(), Backing::Reserved, Origin::new(RegionKind::Private, ""))?;
    let added = start + kept..start + size;
    let moved =
        map_continuation(task, last, added.clone(), Place::Over).and_then(|()| Ok(memory.relocate(old, start)?));
    moved.inspect_err(|_| _ = memory.unmap(start..start + size))?;
    if !added.is_empty() {
        join_previous(task, added)?;
    }
    Ok(start)
}

fn extend(task: &Task, last: &Region, added: Range<u64>, place: fn(u64) -> Place) -> Outcome<()> {
    map_continuation(task, last, added.clone(), place)?;
    if added.is_empty() { Ok(()) } else { join_previous(task, added) }
}

/// Maps, at `added`, whatever would come after the region `last`.
fn map_continuation(task: &Task, last: &Region, added: Range<u64>, place: fn(u64) -> Place) -> Outcome<()> {
    let map = |backing| {
        let origin = Origin::clone(&last.origin);
        task.memory().map(place(added.start), added.end - added.start, last.protection, backing, origin).map(drop)
    };
    let shared = last.origin.shared;
    match last.origin.file.as_ref().zip(last.file_offset(last.end)) {
        _ if added.is_empty() => Ok(()),
        None => map(if shared { Backing::SharedZeros } else { Backing::Zeros }).map_err(|_| Abort::from(Errno::NOMEM)),
        Some((origin, offset)) => {
            let file = file_behind(task, &origin.path, shared && last.protection.contains(Protection::WRITE))?;
            Ok(map(Backing::File { file: file.as_fd(), path: &origin.path, offset, shared })?)
        }
    }
}

/// A mapping keeps no descriptor, so to grow it the file is found again: among those that are open, or by name.
fn file_behind(task: &Task, path: &std::path::Path, writable: bool) -> Outcome<Arc<OpenFile>> {
    let mut open = task.process.descriptors.all().into_iter().map(|(_, file)| file);
    if let Some(file) = open.find(|file| task.name_of(file).as_deref() == Some(path)) {
        return Ok(file);
    }
    let access = if writable { crate::fs::OFlags::RDWR } else { crate::fs::OFlags::RDONLY };
    let file =
        task.view().open(path, access | crate::fs::OFlags::NONBLOCK, crate::fs::Mode::empty()).or(Err(Errno::NOMEM))?;
    Ok(Arc::new(OpenFile::from_view(file)?))
}

fn msync(task: &mut Task, address: Ptr, len: u64, flags: Flags) -> Outcome<()> {
    flags.allow_only(c::MS_ASYNC | c::MS_SYNC | c::MS_INVALIDATE)?;
    require(!(flags.has(c::MS_ASYNC) && flags.has(c::MS_SYNC)), Errno::INVAL)?;
    let range = page_range(address, len)?;
    if flags.has(c::MS_SYNC) && len > 0 { Ok(task.memory().flush(range)?) } else { check_mapped(task, address, len) }
}

fn madvise(task: &mut Task, address: Ptr, len: u64, advice: u32) -> Outcome<()> {
    let range = page_range(address, len)?;
    require(address.address().checked_add(len).is_some(), Errno::INVAL)?;
    match advice {
        c::MADV_DONTNEED | c::MADV_FREE if len > 0 => Ok(task.memory().discard(range)?),
        c::MADV_NORMAL..=c::MADV_DONTNEED
        | c::MADV_FREE
        | c::MADV_DOFORK..=c::MADV_DODUMP
        | c::MADV_KEEPONFORK..=c::MADV_POPULATE_WRITE => check_mapped(task, address, len),
        _ => Err(Errno::INVAL.into()),
    }
}

fn check_mapped(task: &mut Task, address: Ptr, len: u64) -> Outcome<()> {
    Ok(require(len == 0 || regions_covering(task, pages(address.address(), len)).is_some(), Errno::NOMEM)?)
}

fn mincore(task: &mut Task, address: Ptr, len: u64, residency: Ptr) -> Outcome<()> {
    page_range(address, len)?;
    check_mapped(task, address, len)?;
    Ok(task.memory().fill(residency.address(), 1, len.div_ceil(PAGE_SIZE))?)
}

fn membarrier(_: &mut Task, command: u32, flags: Flags) -> Outcome {
    use rustix::thread::MembarrierCommand::{PrivateExpedited, RegisterPrivateExpedited};
    flags.allow_only(0)?;
    let offered = [PrivateExpedited, RegisterPrivateExpedited];
    if command == 0 {
        return Ok(
            (u64::from(rustix::thread::membarrier_query().bits())) & offered.iter().map(|&it| it as u64).sum::<u64>()
        );
    }
    rustix::thread::membarrier(offered.into_iter().find(|&it| it as u32 == command).ok_or(Errno::INVAL)?)?;
    Ok(0)
}
