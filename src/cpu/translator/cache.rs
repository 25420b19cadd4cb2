//! The bookkeeping of translated code: where each trace can be entered, what branches to it, and how to drop it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;

use super::arena::{Arena, CODE, STUBS, Table};
use super::assembler::{Address, Assembler, CAPACITY, GUEST_STACK, JMP, RCX, SCRATCH, frame};
use super::frame::slot;
use super::gate::{Departure, reason};
use super::pad;
use crate::memory::{PAGE_SIZE, Width, page_floor};

const STUB_SIZE: u32 = 16;
/// More code, stubs or marks than one trace has.
const TRACE_ROOM: u32 = CAPACITY as u32;
/// Where a return goes on from if it is not to the pad that was expected.
pub const UNEXPECTED_RETURN: u32 = CODE.start;
/// About as many as starting the C library makes.
const FIRST_ENTRIES: usize = 3500;
const NO_LINK: u32 = u32::MAX;

/// How control gets to an entry, which decides what the code there has to do first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    Jump,
    /// The host's return address has to be recorded, and the guest's stack pointer has not moved yet.
    Call,
    /// From the dispatcher, after a call that had no translation to go to.
    Resumed,
    /// At a landing pad, which checks that it is the one meant.
    IndirectJump,
    IndirectCall,
}

impl Arrival {
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::IndirectCall)
    }

    pub fn table(self) -> Option<Table> {
        match self {
            Self::Jump | Self::Call | Self::Resumed => None,
            Self::IndirectJump => Some(Table::Jumps),
            Self::IndirectCall => Some(Table::Calls),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub guest: u64,
    pub host: u32,
    pub arrival: Arrival,
}

/// A direct branch out of a trace. Until it is linked it leads to its stub, which leaves for the dispatcher.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub target: u64,
    pub site: u32,
    pub arrival: Arrival,
}

/// What the compiler made of a trace, besides its code.
#[derive(Default)]
pub struct Translation {
    /// The guest bytes that it depends on, its own first.
    pub sources: Vec<Range<u64>>,
    pub entries: Vec<Entry>,
    pub branches: Vec<Branch>,
    pub return_pads: Vec<u32>,
    pub marks: Vec<super::arena::Mark>,
}

struct Trace {
    /// Indices into the cache's lists; empty once dropped.
    entries: Range<u32>,
    return_pads: Range<u32>,
    first_incoming: u32,
}

struct Link {
    site: u32,
    /// The next one that leads to the same trace.
    next: u32,
    arrival: Arrival,
    linked: bool,
}

#[derive(Clone, Copy)]
struct Located {
    host: u32,
    trace: u32,
}

#[derive(Default)]
pub struct Cache {
    /// The first free offset.
    pub end: u32,
    pub resets: u64,
    misses: [u32; 2],
    /// The common end of the stubs of calls.
    unlinked_call: u32,
    return_pads: Vec<u32>,
    index: FxHashMap<u64, Located>,
    traces: Vec<Trace>,
    entries: Vec<Entry>,
    links: Vec<Link>,
    /// For each guest page, the traces made from it and their bytes.
    by_page: BTreeMap<u64, Vec<(u32, Range<u64>)>>,
}

fn key(guest: u64, arrival: Arrival) -> u64 {
    guest << 3 | arrival as u64
}

fn stub(link: u32) -> u32 {
    STUBS.start + link * STUB_SIZE
}

pub fn leave(assembler: &mut Assembler, departure: Departure) {
    assembler.load_constant(SCRATCH, departure.0);
    assembler.jump_through(frame(slot!(exit_gate)));
}

impl Cache {
    /// Drops every trace.
    ///
    /// # Safety
    /// No thread is in translated code, or about to enter it.
    pub unsafe fn reset(&mut self, arena: &Arena, assembler: &mut Assembler, width: Width) {
        *self = Self { resets: self.resets + 1, ..Self::default() };
        self.index.reserve(FIRST_ENTRIES);
        arena.clear_marks();
        assembler.restart(UNEXPECTED_RETURN);
        let first_pad = pad::select(assembler, arena, Table::Jumps);
        assembler.jump_through(first_pad);

        let finish_call = |assembler: &mut Assembler| {
            pad::record_return(assembler, RCX, width);
            assembler.lea(width.is_64(), GUEST_STACK, Address::at(GUEST_STACK, -(width.bytes() as i32)));
        };
        self.unlinked_call = assembler.here();
        assembler.store(true, frame(slot!(saved) + pad::pushed(Table::Calls)), RCX);
        finish_call(assembler);
        assembler.load(true, RCX, frame(slot!(saved)));
        assembler.jump_through(frame(slot!(exit_gate)));

        for (table, reason) in [(Table::Jumps, reason::JUMP_MISS), (Table::Calls, reason::CALL_MISS)] {
            self.misses[table as usize] = assembler.here();
            // SAFETY: the caller's promise.
            unsafe { arena.clear_table(table, assembler.here()) };
            assembler.store(true, frame(slot!(argument) + pad::pushed(table)), SCRATCH);
            if table == Table::Calls {
                finish_call(assembler);
            }
            assembler.load(true, RCX, frame(slot!(saved)));
            leave(assembler, Departure::new(reason, 0));
        }
        arena.write(CODE.start, assembler.bytes());
        self.end = assembler.here();
    }

    pub fn is_full(&self, arena: &Arena) -> bool {
        self.end > CODE.end - TRACE_ROOM
            || stub(self.links.len() as u32) > STUBS.end - TRACE_ROOM
            || !arena.has_room_for_marks(CAPACITY)
    }

    pub fn find(&self, guest: u64, arrival: Arrival) -> Option<u32> {
        self.index.get(&key(guest, arrival)).map(|located| located.host)
    }

    /// Makes a trace, whose code is in the assembler, reachable.
    pub fn publish(&mut self, arena: &Arena, assembler: &mut Assembler, translation: &Translation) {
        arena.write(self.end, assembler.bytes());
        arena.add_marks(translation.sources[0].start, self.end, &translation.marks);
        self.end = assembler.here();
        let (trace, first_entry) = (self.traces.len() as u32, self.entries.len() as u32);
        for source in &translation.sources {
            for page in (page_floor(source.start)..source.end).step_by(PAGE_SIZE as usize) {
                self.by_page.entry(page).or_default().push((trace, source.clone()));
            }
        }
        for entry in &translation.entries {
            self.index.entry(key(entry.guest, entry.arrival)).or_insert(Located { host: entry.host, trace });
        }
        self.entries.extend(&translation.entries);
        let return_pads =
            self.return_pads.len() as u32..(self.return_pads.len() + translation.return_pads.len()) as u32;
        self.return_pads.extend(&translation.return_pads);
        self.traces.push(Trace {
            entries: first_entry..self.entries.len() as u32,
            return_pads,
            first_incoming: NO_LINK,
        });
        let first_link = self.links.len() as u32;
        assembler.restart(stub(first_link));
        for (link, &Branch { target, site, arrival }) in (first_link..).zip(&translation.branches) {
            let departure = Departure::new(reason::FIRST_LINK + link, target);
            if arrival == Arrival::Call {
                assembler.load_constant(SCRATCH, departure.0);
                assembler.fixed_jump(self.unlinked_call);
            } else {
                leave(assembler, departure);
            }
            assembler.move_to(stub(link + 1));
            self.links.push(Link { site, next: NO_LINK, arrival, linked: false });
            if !self.link(arena, link, target) {
                arena.patch(site, stub(link));
            }
        }
        arena.write(stub(first_link), assembler.bytes());
        for entry in &translation.entries {
            let Some(table) = entry.arrival.table() else { continue };
            let bucket = arena.bucket(table, entry.guest);
            arena.patch(pad::miss_site(entry.host), first_pad(arena, table, entry.guest));
            bucket.store(arena.address(entry.host), Ordering::Release);
        }
    }

    pub fn arrival_of(&self, link: u32) -> Arrival {
        self.links[link as usize].arrival
    }

    /// Points a branch at its target's translation, if there is one.
    pub fn link(&mut self, arena: &Arena, number: u32, target: u64) -> bool {
        let link = &mut self.links[number as usize];
        let Some(located) = self.index.get(&key(target, link.arrival)) else { return false };
        if !std::mem::replace(&mut link.linked, true) {
            link.next = std::mem::replace(&mut self.traces[located.trace as usize].first_incoming, number);
            arena.patch(link.site, located.host);
        }
        true
    }

    /// Drops the traces made from these guest bytes. No thread may be in translated code.
    pub fn invalidate(&mut self, arena: &Arena, changed: Range<u64>) {
        let mut stale = Vec::new();
        for (_, traces) in self.by_page.range_mut(page_floor(changed.start)..changed.end) {
            let overlapping =
                traces.extract_if(.., |(_, bytes)| bytes.start < changed.end && changed.start < bytes.end);
            stale.extend(overlapping.map(|(trace, _)| trace));
        }
        for number in stale {
            let dropped = Trace { entries: 0..0, return_pads: 0..0, first_incoming: NO_LINK };
            let Trace { entries, return_pads, mut first_incoming } =
                std::mem::replace(&mut self.traces[number as usize], dropped);
            for &pad in &self.return_pads[return_pads.start as usize..return_pads.end as usize] {
                arena.write(pad, &[JMP]);
                arena.patch(pad + 1, UNEXPECTED_RETURN);
            }
            while let Some(link) = self.links.get_mut(first_incoming as usize) {
                arena.patch(link.site, stub(first_incoming));
                link.linked = false;
                first_incoming = link.next;
            }
            for entry in &self.entries[entries.start as usize..entries.end as usize] {
                let key = key(entry.guest, entry.arrival);
                if self.index.get(&key).is_some_and(|located| located.trace == number) {
                    self.index.remove(&key);
                }
                if let Some(table) = entry.arrival.table() {
                    self.unchain(arena, table, entry);
                }
            }
        }
    }

    fn unchain(&self, arena: &Arena, table: Table, entry: &Entry) {
        let after = pad::next(arena, entry.host);
        let mut pad = first_pad(arena, table, entry.guest);
        if pad == entry.host {
            return arena.bucket(table, entry.guest).store(arena.address(after), Ordering::Release);
        }
        while pad != self.misses[table as usize] {
            let next = pad::next(arena, pad);
            if next == entry.host {
                return arena.patch(pad::miss_site(pad), after);
            }
            pad = next;
        }
    }
}

fn first_pad(arena: &Arena, table: Table, guest: u64) -> u32 {
    (arena.bucket(table, guest).load(Ordering::Relaxed) - arena.address(0)) as u32
}
