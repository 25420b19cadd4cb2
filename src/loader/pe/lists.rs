//! The three lists of modules that hang from the PEB.
//!
//! They are for the guest to read. The loader keeps its own record, and writes the links anew from that, so a guest
//! that scribbles on them cannot mislead it.

use super::arena::{Arena, taken_away};
use super::layout::{ListEntry, LoaderData, LoaderEntry, UnicodeString};
use super::pe_of_module;
use crate::loader::file::no_room;
use crate::machine::{LoadError, Module};
use crate::memory::{MapError, Memory, PageFault, Ptr, Value, Word};

const IMAGE_IS_DLL: u32 = 0x4;
/// What Windows 8 and later show for every module that is loaded.
const LOAD_COUNT: u16 = 0xffff;

pub(super) struct Lists {
    pub data: Ptr<LoaderData>,
    loaded: Vec<Ptr<LoaderEntry>>,
    initialized: Vec<Ptr<LoaderEntry>>,
    turns: u64,
}

impl Lists {
    pub fn new(memory: &Memory, arena: &mut Arena) -> Result<Self, MapError> {
        let length = LoaderData::size(memory.width());
        let data = Ptr::new(arena.allocate(memory, length)?);
        let contents = LoaderData { length: length as u32, initialized: 1, ..LoaderData::default() };
        data.write(memory, contents).map_err(taken_away)?;
        Ok(Self { data, loaded: Vec::new(), initialized: Vec::new(), turns: 0 })
    }

    /// `path` is the module's, as the guest spells it.
    pub fn add(
        &mut self,
        memory: &Memory,
        arena: &mut Arena,
        module: &Module,
        path: &[u16],
    ) -> Result<Ptr<LoaderEntry>, LoadError> {
        let entry = create_entry(memory, arena, module, path).map_err(no_room(&module.path, "its loader entry"))?;
        self.loaded.push(entry);
        self.link(memory);
        Ok(entry)
    }

    /// Returns a number that is higher each time.
    pub fn note_initialized(&mut self, memory: &Memory, entry: Ptr<LoaderEntry>, listed: bool) -> u64 {
        self.initialized.extend(listed.then_some(entry));
        self.link(memory);
        self.turns += 1;
        self.turns
    }

    pub fn remove(&mut self, memory: &Memory, arena: &mut Arena, entry: Ptr<LoaderEntry>) {
        self.loaded.retain(|&other| other != entry);
        self.initialized.retain(|&other| other != entry);
        self.link(memory);
        arena.free(entry.address());
    }

    fn link(&self, memory: &Memory) {
        let (data, width) = (self.data, memory.width());
        let ring = |head, entries: &[Ptr<LoaderEntry>], link: fn(_, _) -> _| {
            write_ring(memory, head, entries.iter().map(|&entry| link(entry, width)))
        };
        // Despite its name, the memory order is the load order.
        let linked = ring(LoaderData::load_order(data, width), &self.loaded, LoaderEntry::load_order)
            .and(ring(LoaderData::memory_order(data, width), &self.loaded, LoaderEntry::memory_order))
            .and(ring(
                LoaderData::initialization_order(data, width),
                &self.initialized,
                LoaderEntry::initialization_order,
            ));
        if let Err(fault) = linked {
            log::warn!("the guest has taken away the loader's lists: {fault}");
        }
    }
}

fn write_ring(
    memory: &Memory,
    head: Ptr<ListEntry>,
    links: impl Iterator<Item = Ptr<ListEntry>>,
) -> Result<(), PageFault> {
    let mut previous = head;
    for link in links.chain([head]) {
        ListEntry::next(previous, memory.width()).write(memory, link)?;
        ListEntry::previous(link, memory.width()).write(memory, previous)?;
        previous = link;
    }
    Ok(())
}

fn create_entry(
    memory: &Memory,
    arena: &mut Arena,
    module: &Module,
    path: &[u16],
) -> Result<Ptr<LoaderEntry>, MapError> {
    // Real entries go on with undocumented fields, which read as zero here.
    const FULL_SIZE: u64 = 0x120;
    let (pe, width) = (pe_of_module(module), memory.width());
    let entry = Ptr::new(arena.allocate(memory, FULL_SIZE + 2 * (path.len() as u64 + 1))?);
    let text = entry.byte_add(FULL_SIZE).cast();
    let name_start = path.iter().rposition(|&unit| unit == u16::from(b'\\')).map_or(0, |slash| slash + 1);
    let hash_links = LoaderEntry::hash_links(entry, width);
    let contents = LoaderEntry {
        base: Word(module.base),
        entry_point: Word(module.entry.unwrap_or(0)),
        size: module.size as u32,
        path: UnicodeString::store(memory, text, path).map_err(taken_away)?,
        name: UnicodeString::describe(text.at(name_start as u64, width), path.len() - name_start),
        flags: if pe.is_dll() { IMAGE_IS_DLL } else { 0 },
        load_count: LOAD_COUNT,
        hash_links: ListEntry { next: hash_links, previous: hash_links },
        timestamp: pe.timestamp,
        ..LoaderEntry::default()
    };
    entry.write(memory, contents).map(|()| entry).map_err(taken_away)
}
