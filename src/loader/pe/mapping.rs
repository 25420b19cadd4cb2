//! Mapping one image: choose its base, lay out its sections, and relocate it if it had to move.
//!
//! Sections lie closer together in the file than in memory, so most images cannot simply be mapped from their file.
//! Their pages are copied and relocated when they are first touched instead, and a huge program starts at once.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use object::pe::{ImageNtHeaders32, ImageNtHeaders64};

use super::layout::ALLOCATION_GRANULARITY;
use super::{BuiltIn, pe_of};
use crate::image::pe::{Relocations, Section};
use crate::image::{Image, Pe};
use crate::loader::ImageFile;
use crate::loader::file::{asks_too_much, bad_image, no_room, not_loadable};
use crate::machine::{Event, LoadError, Machine, Module};
use crate::memory::{
    Backing, FileOrigin, MapError, Memory, Origin, PAGE_SIZE, PageSource, Place, Protection, RegionKind, page_ceil,
    page_floor,
};

/// Images that must move go up from here, and built-in DLLs down from the other end, much as on 32-bit Windows.
const FIRST_FREE_BASE: u64 = 0x1000_0000;
const BUILT_IN_END: u64 = 0x7800_0000;
/// Below this size, copying a section is cheaper than another host mapping.
const SHARE_WITH_FILE: u64 = 256 << 10;

pub(super) fn map_file(machine: &Machine, file: &ImageFile) -> Result<Arc<Module>, LoadError> {
    let (pe, path, memory) = (pe_of(file)?, &file.path, &machine.memory);
    file.report(machine);
    pe.check_is_native().map_err(bad_image(path))?;
    let (base, reason) = choose_base(machine, path, pe)?;
    let module = Arc::new(Module::new(path, file.image.clone(), base));
    let relocations = if module.delta() == 0 { Ok(Relocations::default()) } else { pe.relocations() };
    let count = relocations.map_err(bad_image(path)).and_then(|relocations| {
        let count = relocations.count;
        fill(memory, &module, pe, relocations).map_err(no_room(path, "its sections"))?;
        share_pages(memory, &module, pe, file).map_err(no_room(path, "its sections"))?;
        protect(memory, &module, pe).map_err(no_room(path, "its sections"))?;
        Ok(count)
    });
    let count = count.inspect_err(|_| unmap(memory, &module))?;
    announce(machine, &module, pe, reason);
    if module.delta() != 0 {
        machine.emit(|| Event::Relocated { module: module.clone(), count, delta: module.delta() });
    }
    Ok(module)
}

/// A built-in DLL has no absolute addresses in it, so any base is as good as its preferred one.
pub(super) fn map_built_in(machine: &Machine, dll: &Arc<dyn BuiltIn>) -> Result<Arc<Module>, LoadError> {
    let (pe, path, memory) = (dll.image(), Path::new(dll.path()), &machine.memory);
    let map = || {
        let base = reserve(memory, Place::Highest { within: 0..BUILT_IN_END, alignment: ALLOCATION_GRANULARITY }, pe)?;
        let module = Module::new(path, Image::Pe(pe.clone()), base);
        let module = Arc::new(Module { name: dll.name().into(), preferred_base: base, built_in: true, ..module });
        let late = dll.late_range();
        let early = Contents { pe: pe.clone(), base, relocations: Relocations::default() };
        memory.defer(base..base + late.start, Arc::new(early))?;
        let start = base + late.start;
        memory.defer(start..base + late.end, Arc::new(LateContents { dll: dll.clone(), start }))?;
        protect(memory, &module, pe).map(|()| module)
    };
    let module = map().map_err(no_room(path, "the image"))?;
    announce(machine, &module, pe, None);
    Ok(module)
}

/// Lays an image of either width out read-only, for its resources. It is not a module of the process.
pub fn map_for_reading(memory: &Memory, file: &ImageFile) -> Result<Module, LoadError> {
    let pe = pe_of(file)?;
    let map = || {
        let base = reserve(memory, Place::anywhere(ALLOCATION_GRANULARITY), pe)?;
        let module = Module::new(&file.path, file.image.clone(), base);
        fill(memory, &module, pe, Relocations::default())?;
        memory.commit(base..base + pe.size, Protection::READ).map(|()| module)
    };
    map().map_err(no_room(&file.path, "the image"))
}

pub fn unmap(memory: &Memory, module: &Module) {
    if let Err(error) = memory.unmap(module.base..module.base + module.size) {
        log::warn!("cannot unmap {}: {error}", module.name);
    }
}

/// Reserves the image's address range. Returns its base, and the reason if that is not the preferred one.
fn choose_base(machine: &Machine, path: &Path, pe: &Pe) -> Result<(u64, Option<String>), LoadError> {
    let (memory, preferred) = (&machine.memory, pe.preferred_base);
    let no_room = asks_too_much(path, "the image", pe.optional_header());
    let reason = if machine.world.settings.force_rebase && pe.is_relocatable() {
        "--force-rebase treats its preferred base as taken".to_owned()
    } else {
        match reserve(memory, Place::At(preferred), pe) {
            Ok(base) => return Ok((base, None)),
            Err(MapError::Occupied) => format!("its preferred base is taken by {}", occupant(machine, pe)),
            Err(MapError::InvalidRange) => "its preferred range is not within user space".to_owned(),
            Err(error) => return Err(no_room(error)),
        }
    };
    if !pe.is_relocatable() {
        return Err(not_loadable(
            path,
            format!("it has no relocations, so it must be at {preferred:#x}, but {reason} ({})", pe.optional_header()),
        ));
    }
    let (elsewhere, alignment) = (preferred.saturating_add(pe.size), ALLOCATION_GRANULARITY);
    let first = if (FIRST_FREE_BASE..BUILT_IN_END / 2).contains(&preferred) { elsewhere } else { FIRST_FREE_BASE };
    let base = reserve(memory, Place::Lowest { within: first..u64::MAX, alignment }, pe)
        .or_else(|_| reserve(memory, Place::anywhere(alignment), pe))
        .map_err(no_room)?;
    Ok((base, (base != preferred).then_some(reason)))
}

fn occupant(machine: &Machine, pe: &Pe) -> String {
    let regions = machine.memory.regions_in(pe.preferred_base..pe.preferred_base.saturating_add(pe.size));
    let name = regions.first().map(|region| match machine.module_at(region.start) {
        Some(module) => module.name.clone(),
        None => region.origin.name.clone(),
    });
    name.filter(|name| !name.is_empty()).unwrap_or_else(|| "allocated memory".into())
}

fn reserve(memory: &Memory, place: Place, pe: &Pe) -> Result<u64, MapError> {
    memory.map(place, pe.size, Protection::empty(), Backing::Reserved, Origin::new(RegionKind::Image, ""))
}

fn fill(memory: &Memory, module: &Module, pe: &Arc<Pe>, relocations: Relocations) -> Result<(), MapError> {
    let contents = Contents { pe: pe.clone(), base: module.base, relocations };
    memory.defer(module.base..module.base + pe.size, Arc::new(contents))
}

/// Where a large section needs no change and happens to be page-aligned in the file, maps the file itself.
fn share_pages(memory: &Memory, module: &Module, pe: &Pe, file: &ImageFile) -> Result<(), MapError> {
    let suitable = |section: &&Section| {
        section.file_size >= SHARE_WITH_FILE && section.file_offset.is_multiple_of(PAGE_SIZE) && module.delta() == 0
    };
    for section in pe.sections.iter().filter(|_| !pe.is_flat()).filter(suitable) {
        let (host, offset) = (file.contents.file().as_fd(), section.file_offset);
        let backing = Backing::File { file: host, path: &file.path, offset, shared: false };
        let (place, size) = (Place::Over(module.base + section.rva), page_floor(section.file_size));
        memory.map(place, size, Protection::READ, backing, Origin::new(RegionKind::Image, ""))?;
    }
    Ok(())
}

/// Gives the headers and each section their name and protection.
fn protect(memory: &Memory, module: &Module, pe: &Pe) -> Result<(), MapError> {
    let apply = |name: &str, rva: u64, size: u64, file_offset: Option<u64>, protection| {
        let (address, path) = (module.base + rva, module.path.clone());
        let origin = Origin {
            base: module.base,
            initial_protection: Protection::READ_WRITE | Protection::EXECUTE,
            file: file_offset.filter(|_| !module.built_in).map(|offset| FileOrigin { path, offset, address }),
            ..Origin::new(RegionKind::Image, format!("{} {name}", module.name))
        };
        memory.set_origin(address..address + size, origin.into())?;
        memory.commit(address..address + size, protection)
    };
    if pe.is_flat() {
        return apply("image", 0, pe.size, Some(0), Protection::READ_WRITE | Protection::EXECUTE);
    }
    apply("headers", 0, page_ceil(pe.header_size.max(1)), Some(0), Protection::READ)?;
    for section in pe.sections.iter().filter(|section| section.size > 0) {
        // A section alignment of more than a page leaves padding, which belongs to the section.
        let next = pe.section_after(section).map_or(pe.size, |next| next.rva);
        let size = section.size.next_multiple_of(pe.section_alignment).min(next - section.rva);
        let file_offset = (section.file_size > 0).then_some(section.file_offset);
        apply(&section.name, section.rva, size, file_offset, section.protection())?;
    }
    Ok(())
}

fn announce(machine: &Machine, module: &Arc<Module>, pe: &Pe, reason: Option<String>) {
    machine.modules.write().push(module.clone());
    machine.emit(|| Event::ModuleMapped { module: module.clone(), reason });
    for section in &pe.sections {
        machine.emit(|| Event::SectionMapped {
            module: module.clone(),
            name: section.name.clone(),
            address: module.base + section.rva,
            size: section.size,
            file_offset: section.file_offset,
            file_size: section.file_size,
            protection: if pe.is_flat() { Protection::READ_WRITE | Protection::EXECUTE } else { section.protection() },
        });
    }
}

/// The bytes of an image at the base that it got.
struct Contents {
    pe: Arc<Pe>,
    base: u64,
    relocations: Relocations,
}

impl PageSource for Contents {
    fn fill(&self, address: u64, bytes: &mut [u8]) {
        let (pe, rva) = (&self.pe, address - self.base);
        for (start, run) in pe.contents(rva..rva + bytes.len() as u64) {
            bytes[(start - rva) as usize..][..run.len()].copy_from_slice(run);
        }
        self.relocations.apply(pe, self.base.wrapping_sub(pe.preferred_base), rva, bytes);

        // The header in memory records where the image really is.
        let field = pe.width.pick(
            std::mem::offset_of!(ImageNtHeaders32, optional_header.image_base),
            std::mem::offset_of!(ImageNtHeaders64, optional_header.image_base),
        );
        let (start, size) = ((pe.header_offset + field as u64).checked_sub(rva), pe.width.bytes() as usize);
        if let Some(image_base) = start.and_then(|start| bytes.get_mut(start as usize..)?.get_mut(..size)) {
            image_base.copy_from_slice(&self.base.to_le_bytes()[..size]);
        }
    }
}

struct LateContents {
    dll: Arc<dyn BuiltIn>,
    start: u64,
}

impl PageSource for LateContents {
    fn fill(&self, address: u64, bytes: &mut [u8]) {
        let rest = self.dll.late_contents().get((address - self.start) as usize..).unwrap_or_default();
        let size = rest.len().min(bytes.len());
        bytes[..size].copy_from_slice(&rest[..size]);
    }
}
