//! Static thread-local storage: the variables that a module declares as `thread_local`.
//!
//! Each such module gets an index, and each thread an array with one pointer for each index. Compiled code finds a
//! variable at `teb.static_tls[index] + offset`. A DLL that is loaded later gets a block in every existing thread.

use std::ops::Range;
use std::sync::Arc;

use super::arena::{Arena, taken_away};
use super::layout::Teb;
use super::{Loader, pe_of_module};
use crate::image::pe::{Directory, TlsDirectory};
use crate::loader::file::{bad_image, no_room};
use crate::machine::{Event, LoadError, Machine, Module};
use crate::memory::{MapError, Ptr, Word};

const FIRST_CAPACITY: usize = 32;
/// No real module comes near this, and every thread gets a copy.
const MAX_BLOCK: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct StaticTls {
    /// By index; `None` is free.
    templates: Vec<Option<Template>>,
    threads: Vec<ThreadBlocks>,
}

struct Template {
    module: Arc<Module>,
    contents: Range<u64>,
    size: u64,
}

struct ThreadBlocks {
    id: u32,
    teb: Ptr<Teb>,
    /// The last is in use. Another thread cannot know when this one has stopped reading an outgrown array.
    arrays: Vec<u64>,
    /// A copy of the array; zero where there is no block.
    blocks: Vec<u64>,
}

impl StaticTls {
    pub fn register(&mut self, machine: &Machine, arena: &mut Arena, module: &Arc<Module>) -> Result<(), LoadError> {
        let pe = pe_of_module(module);
        let Some(rvas) = pe.directory(Directory::Tls) else { return Ok(()) };
        let malformed = |problem| bad_image(&module.path)(pe.malformed("TLS directory", rvas.start, problem));
        let directory = Ptr::<TlsDirectory>::new(module.base + rvas.start).read(&machine.memory);
        let directory = directory.map_err(|_| malformed("it is in no section"))?;
        let contents = directory.template_start.0..directory.template_end.0;
        let length = contents.end.wrapping_sub(contents.start);
        if length > 0
            && !(length <= module.size && module.contains(contents.start) && module.contains(contents.end - 1))
        {
            return Err(malformed("its template lies outside the image"));
        }
        let size = (length + u64::from(directory.zero_fill)).max(directory.alignment());
        if size > MAX_BLOCK {
            return Err(malformed("it asks for an impossible size"));
        }

        let index = self.templates.iter().position(Option::is_none).unwrap_or(self.templates.len());
        if let Some(variable) = directory.index.non_null() {
            let written = machine.memory.patch(variable.address(), &(index as u32).to_le_bytes());
            written.map_err(|_| malformed("its index variable is in no section"))?;
        }
        let template = contents.clone();
        machine.emit(|| Event::TlsRegistered { module: module.clone(), index: index as u32, template, size });
        self.templates.resize_with(self.templates.len().max(index + 1), || None);
        let template = self.templates[index].insert(Template { module: module.clone(), contents, size });
        let copied = self.threads.iter_mut().try_for_each(|thread| thread.copy(machine, arena, index, template));
        copied.map_err(no_room(&module.path, "its thread-local variables"))
    }

    pub fn unregister(&mut self, arena: &mut Arena, base: u64) {
        let is_module = |template: &Option<Template>| template.as_ref().is_some_and(|it| it.module.base == base);
        let Some(index) = self.templates.iter().position(is_module) else { return };
        self.templates[index] = None;
        for block in self.threads.iter_mut().filter_map(|thread| thread.blocks.get_mut(index)) {
            arena.free(std::mem::take(block));
        }
    }

    pub fn add_thread(&mut self, machine: &Machine, arena: &mut Arena, id: u32, teb: Ptr<Teb>) -> Result<(), MapError> {
        let thread = self.threads.push_mut(ThreadBlocks { id, teb, arrays: Vec::new(), blocks: Vec::new() });
        let mut templates = self.templates.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref()?)));
        templates.try_for_each(|(index, template)| thread.copy(machine, arena, index, template))
    }

    pub fn remove_thread(&mut self, arena: &mut Arena, teb: Ptr<Teb>) {
        for thread in self.threads.extract_if(.., |thread| thread.teb == teb) {
            thread.arrays.into_iter().chain(thread.blocks).for_each(|address| arena.free(address));
        }
    }
}

impl ThreadBlocks {
    fn copy(
        &mut self,
        machine: &Machine,
        arena: &mut Arena,
        index: usize,
        template: &Template,
    ) -> Result<(), MapError> {
        let (memory, width, contents) = (&machine.memory, machine.width(), &template.contents);
        let block = arena.allocate(memory, template.size)?;
        if index >= self.blocks.len() {
            let capacity = (index + 1).next_power_of_two().max(FIRST_CAPACITY);
            self.arrays.push(arena.allocate(memory, capacity as u64 * width.bytes())?);
            self.blocks.resize(capacity, 0);
        }
        self.blocks[index] = block;
        let array = Ptr::<Word>::new(self.arrays[self.arrays.len() - 1]);
        let publish = || {
            memory.copy(block, contents.start, contents.end - contents.start)?;
            for (index, &block) in self.blocks.iter().enumerate().filter(|(_, block)| **block != 0) {
                array.at(index as u64, width).write(memory, Word(block))?;
            }
            Teb::static_tls(self.teb, width).write(memory, array)
        };
        publish().map_err(taken_away)?;
        machine.emit(|| Event::TlsCopied { thread: self.id, module: template.module.clone(), address: block });
        Ok(())
    }
}

impl Loader {
    /// Where a module's list of TLS callbacks is. A callback may add to the list, so it is read as it is called.
    pub fn tls_callbacks(&self, module: &Module) -> Option<Ptr<Word>> {
        let directory = Ptr::new(module.base + pe_of_module(module).directory(Directory::Tls)?.start);
        TlsDirectory::callbacks(directory, self.machine.width()).read(&self.machine.memory).ok()?.non_null()
    }
}
