//! What the system keeps in the guest's memory: the TEB, the PEB, thread-local storage and the auxiliary vector.

use super::Lines;
use crate::debug::{Console, Error, refuse};
use crate::loader::pe::layout::{Peb, TLS_SLOTS, Teb};
use crate::memory::Ptr;
use crate::trace::Record;

/// The name, address and size of each listed field. A field without a size is a word.
macro_rules! fields {
    ($structure:ident at $address:expr, $width:expr; $($field:ident $(: $size:literal)?),*) => {
        [$((stringify!($field), $structure::$field(Ptr::new($address), $width).address(), None$(.or(Some($size)))?)),*]
    };
}

impl Console {
    fn describe_fields(&self, name: &str, start: u64, fields: &[(&str, u64, Option<usize>)]) -> Lines {
        let line = |&(field, address, size): &(&str, u64, Option<usize>)| {
            let value = self.view().number(address, size.unwrap_or(self.view().word_size()))?;
            Ok(format!("  +{:<#6x} {field:<20} {value:#x}{}", address.wrapping_sub(start), self.label(value)))
        };
        std::iter::once(Ok(format!("{name} at {start:#x}"))).chain(fields.iter().map(line)).collect()
    }

    /// Windows points FS at the TEB in a 32-bit process and GS in a 64-bit one. Linux uses the other.
    fn thread_pointer(&self) -> Result<u64, Error> {
        let cpu = self.cpu()?;
        Ok(if cpu.width.is_64() == self.debugger.is_windows { cpu.gs_base } else { cpu.fs_base })
    }

    fn last_record<T>(&self, missing: &str, pick: impl Fn(&Record) -> Option<T>) -> Result<T, Error> {
        self.debugger.story().iter().rev().find_map(|record| pick(record)).map_or_else(|| refuse(missing), Ok)
    }

    /// Before any thread runs, the one that the loader has made.
    fn teb(&self) -> Result<u64, Error> {
        let made = self.last_record("there is no TEB: Windows makes one for each thread", |record| match record {
            Record::ThreadEnvironment { teb, .. } => Some(teb.0),
            _ => None,
        })?;
        Ok(self.thread_pointer().unwrap_or(made))
    }

    pub(in crate::debug) fn describe_teb(&self) -> Lines {
        let teb = self.teb()?;
        let fields = fields!(Teb at teb, self.view().memory.width();
            exception_list, stack_base, stack_limit, this, process_id, thread_id, static_tls, peb, last_error: 4,
            deallocation_stack);
        self.describe_fields("TEB", teb, &fields)
    }

    pub(in crate::debug) fn describe_peb(&self) -> Lines {
        let peb = self.last_record("there is no PEB: Windows makes one while it loads", |record| match record {
            Record::ProcessEnvironment { peb, .. } => Some(peb.0),
            _ => None,
        })?;
        let fields = fields!(Peb at peb, self.view().memory.width();
            being_debugged: 1, image_base, loader_data, process_parameters, process_heap, processor_count: 4,
            major_version: 4, minor_version: 4, build_number: 2, subsystem: 4);
        self.describe_fields("PEB", peb, &fields)
    }

    pub(in crate::debug) fn describe_auxiliary_vector(&self) -> Lines {
        let line = |&(name, value): &(&str, crate::trace::Hex)| format!("{name:<16} {value}{}", self.label(value.0));
        self.last_record("there is no auxiliary vector: Linux puts one on the stack", |record| match record {
            Record::Arguments { auxiliary, .. } => Some(auxiliary.iter().map(line).collect()),
            _ => None,
        })
    }

    pub(in crate::debug) fn describe_tls(&self) -> Lines {
        let (view, is_windows) = (self.view(), self.debugger.is_windows);
        let (pointer, width) = (if is_windows { self.teb()? } else { self.thread_pointer()? }, view.memory.width());
        let element = |array: u64, index: u64| view.word(array.wrapping_add(index * width.bytes()));
        let mut lines = vec![format!("{} {pointer:#x}", if is_windows { "TEB at" } else { "thread pointer" })];
        for record in self.debugger.story() {
            let Record::TlsRegistered { module, index, template, template_size, size } = &*record else { continue };
            lines.push(format!("{module}: {size} bytes a thread, the first {template_size} from {template}"));
            if let Some(index) = index.filter(|_| is_windows) {
                let blocks = view.word(Teb::static_tls(Ptr::new(pointer), width).address())?;
                let block = element(blocks, index.into());
                lines.extend(block.map(|block| format!("  index {index}; this thread's copy is at {block:#x}")));
            }
        }
        if lines.len() == 1 {
            lines.push("no module has thread-local variables".into());
        }
        for slot in (0..TLS_SLOTS as u64).filter(|_| is_windows) {
            let value = element(Teb::tls_slots(Ptr::new(pointer), width).address(), slot)?;
            lines.extend((value != 0).then(|| format!("TlsAlloc slot {slot} = {value:#x}")));
        }
        Ok(lines)
    }
}
