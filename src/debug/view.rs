//! The guest at one place in its run, whether that is the present or the past.

use std::sync::Arc;

use super::journal::{Entry, Note, Threads, Time};
use super::{Error, refuse};
use crate::cpu::Cpu;
use crate::machine::{Module, Stop};
use crate::memory::Memory;
use crate::trace::Phase;

/// Its memory holds only until the debugger moves.
#[derive(Clone)]
pub struct View {
    pub time: Time,
    /// Whether the live process has gone further.
    pub is_past: bool,
    pub memory: Arc<Memory>,
    pub modules: Arc<[Arc<Module>]>,
    pub phase: Phase,
    /// Each thread that has run and not ended. One that is in a call to the system is as it went in.
    pub threads: Threads,
    /// The one that runs next, or that the note is about.
    pub thread: Option<u32>,
    /// `None` before an instruction.
    pub note: Option<Note>,
}

impl View {
    pub(super) fn new(time: Time, is_past: bool, entry: &Entry, memory: &Arc<Memory>, threads: &Threads) -> Self {
        Self {
            time,
            is_past,
            memory: memory.clone(),
            modules: entry.scene.modules.clone(),
            phase: entry.scene.phase,
            threads: threads.clone(),
            thread: entry.thread,
            note: entry.note().cloned(),
        }
    }

    pub fn cpu(&self) -> Option<&Cpu> {
        self.threads.get(&self.thread?)
    }

    /// Whether the next thing to happen is the instruction that the registers point to.
    pub fn is_at_instruction(&self) -> bool {
        matches!(self.note, None | Some(Note::Step { at_instruction: true, .. }))
    }

    /// How the program ended, if this is its end.
    pub fn end(&self) -> Option<&Stop> {
        if let Some(Note::End(stop)) = &self.note { Some(stop) } else { None }
    }

    /// Reads a little-endian number of up to eight bytes.
    pub fn number(&self, address: u64, size: usize) -> Result<u64, Error> {
        let mut bytes = [0; 8];
        if self.memory.peek(address, &mut bytes[..size]) < size {
            return refuse(format!("cannot read memory at {address:#x}"));
        }
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn word(&self, address: u64) -> Result<u64, Error> {
        self.number(address, self.word_size())
    }

    pub fn word_size(&self) -> usize {
        self.memory.width().bytes() as usize
    }
}
