//! Step 2: choose a base for a file, and map its loadable segments there.
//!
//! Nothing is read now. The pages are the file's own, copy-on-write, and arrive when they are first touched.

use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;

use object::elf::PT_GNU_STACK;

use super::program::ElfFile;
use crate::image::elf::Segment;
use crate::loader::file::asks_too_much;
use crate::machine::{Event, LoadError, Machine, Module};
use crate::memory::{Backing, MapError, Memory, Origin, PAGE_SIZE, Place, Protection, RegionKind, page_ceil, pages};

/// Low enough that translated code reaches a program's data with 32-bit displacements, and high enough to leave the
/// usual fixed addresses free for a program that this one loads.
const PROGRAM_BASE: u64 = 0x1000_0000;

/// A 64-bit program's libraries are low for the same reason, but no lower than they must be: what a program puts just
/// after one then has an address that needs more than 31 bits, as it expects.
pub(super) const LOW_LIBRARIES: Range<u64> = 0x6000_0000..0x8000_0000;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Executable,
    Interpreter { below: u64 },
}

pub(super) fn map(machine: &Machine, source: &ElfFile, role: Role) -> Result<Arc<Module>, LoadError> {
    let ElfFile { file, elf } = source;
    file.report(machine);
    let no_room = |what| asks_too_much(&file.path, what, elf.program_headers());
    let base = choose_base(&machine.memory, source, role).map_err(no_room("its address range"))?;
    let module = Arc::new(Module::new(&file.path, file.image.clone(), base));
    machine.modules.write().push(module.clone());
    let reason = || (module.delta() != 0).then(|| "it is position-independent, so the system chooses".to_owned());
    machine.emit(|| Event::ModuleMapped { module: module.clone(), reason: reason() });

    for segment in elf.loadable() {
        let address = segment.address.wrapping_add(module.delta());
        let protection = segment.protection | implied_protection(source);
        map_segment(&machine.memory, source, segment, address, protection).map_err(no_room("a segment"))?;
        machine.emit(|| Event::SectionMapped {
            module: module.clone(),
            name: purpose(segment).into(),
            address,
            size: segment.memory_size,
            file_offset: segment.offset,
            file_size: segment.file_size,
            protection,
        });
    }
    Ok(module)
}

/// Programs from before the no-execute bit do not say what they need, so all their memory is executable.
pub(super) fn implied_protection(ElfFile { elf, .. }: &ElfFile) -> Protection {
    let legacy = !elf.width.is_64() && elf.segment(PT_GNU_STACK).is_none();
    if legacy { Protection::EXECUTE } else { Protection::empty() }
}

/// Finds room for all the segments together, since their distances are fixed. The gaps between them stay free.
fn choose_base(memory: &Memory, ElfFile { elf, .. }: &ElfFile, role: Role) -> Result<u64, MapError> {
    let (extent, alignment) = (elf.extent(), elf.alignment());
    let (skew, size) = (if elf.position_independent { extent.start % alignment } else { 0 }, extent.end - extent.start);
    let place = match role {
        _ if !elf.position_independent => Place::At(extent.start),
        Role::Executable => Place::Lowest { within: PROGRAM_BASE..u64::MAX, alignment },
        Role::Interpreter { below } => Place::Highest { within: 0..below, alignment },
    };
    Ok(memory.find_room(place, skew + size)? + skew)
}

fn map_segment(
    memory: &Memory,
    ElfFile { file, .. }: &ElfFile,
    segment: &Segment,
    address: u64,
    protection: Protection,
) -> Result<(), MapError> {
    let name = file.path.file_name().unwrap_or_default().display();
    let origin = |purpose| Origin::new(RegionKind::Image, format!("{name} {purpose}"));
    let mut zeros = pages(address, segment.memory_size);
    if segment.file_size > 0 {
        let (start, data_end) = (zeros.start, address + segment.file_size);
        zeros.start = page_ceil(data_end);
        let offset = segment.offset - address % PAGE_SIZE;
        let backing = Backing::File { file: file.contents.file().as_fd(), path: &file.path, offset, shared: false };
        memory.map(Place::Over(start), zeros.start - start, protection, backing, origin(purpose(segment)))?;
        if segment.memory_size > segment.file_size {
            // The zero-filled data begins within the last page, where the file goes on with something else.
            let tail = &[0; PAGE_SIZE as usize][..(zeros.start - data_end) as usize];
            memory.patch(data_end, tail).map_err(|_| MapError::OutOfMemory)?;
        }
    }
    if !zeros.is_empty() {
        memory.map(Place::Over(zeros.start), zeros.end - zeros.start, protection, Backing::Zeros, origin("bss"))?;
    }
    Ok(())
}

/// Segments have no names, so they are called by what their protection suggests.
fn purpose(segment: &Segment) -> &'static str {
    match segment.protection {
        protection if protection.contains(Protection::EXECUTE) => "text",
        protection if protection.contains(Protection::WRITE) => "data",
        _ => "rodata",
    }
}
