//! Signal numbers, sets of them, and `siginfo_t`.

use std::ops::{BitAnd, BitOr, Not};

use crate::host::linux::signals::RawInfo;
use crate::linux::abi::{Errno, Width, c};

/// From 1 to 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signal(u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefaultAction {
    Ignore,
    Stop,
    Terminate,
}

impl Signal {
    pub const COUNT: usize = 64;

    /// For the `SIG…` constants.
    pub const fn known(number: u32) -> Self {
        Self(number as u8)
    }

    pub fn new(number: i32) -> Result<Self, Errno> {
        (1..=Self::COUNT as i32).contains(&number).then_some(Self(number as u8)).ok_or(Errno::INVAL)
    }

    pub fn number(self) -> u32 {
        self.0.into()
    }

    pub(super) fn index(self) -> usize {
        usize::from(self.0) - 1
    }

    /// Real-time signals queue up; the others are pending at most once.
    pub(super) fn queues(self) -> bool {
        self.number() >= c::SIGRTMIN
    }

    pub(super) fn default_action(self) -> DefaultAction {
        match self.number() {
            c::SIGCHLD | c::SIGCONT | c::SIGURG | c::SIGWINCH => DefaultAction::Ignore,
            c::SIGSTOP | c::SIGTSTP | c::SIGTTIN | c::SIGTTOU => DefaultAction::Stop,
            _ => DefaultAction::Terminate,
        }
    }
}

/// Bit 0 is signal 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub const UNBLOCKABLE: Self = Self(1 << (c::SIGKILL - 1) | 1 << (c::SIGSTOP - 1));

    pub fn of(signal: Signal) -> Self {
        Self(1 << signal.index())
    }

    pub fn contains(self, signal: Signal) -> bool {
        self.0 & Self::of(signal).0 != 0
    }
}

impl BitOr for SignalSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for SignalSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for SignalSet {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

pub const INFO_SIZE: usize = 128;

/// A signal and its circumstances. Every kind of `siginfo_t` that can arise here is two integers and a word.
#[derive(Clone, Copy, Debug)]
pub struct Info {
    pub signal: Signal,
    pub code: i32,
    /// The sender's process and user, a timer's id and overruns, or the two halves of a faulting address.
    pub source: [u32; 2],
    /// The value that was queued with it, or a child's status.
    pub value: u64,
}

impl Info {
    pub fn from_kernel(signal: Signal) -> Self {
        Self { signal, code: c::SI_KERNEL as i32, source: [0; 2], value: 0 }
    }

    pub fn from_process(signal: Signal, code: i32, pid: i32) -> Self {
        Self { signal, code, source: [pid as u32, rustix::process::getuid().as_raw()], value: 0 }
    }

    pub fn of_fault(signal: u32, code: u32, address: u64) -> Self {
        let source = [address as u32, (address >> 32) as u32];
        Self { signal: Signal::known(signal), code: code as i32, source, value: 0 }
    }

    pub fn from_host([signal, code, source, value]: RawInfo) -> Option<Self> {
        let source = [source as u32, (source >> 32) as u32];
        Some(Self { signal: Signal::new(signal as i32).ok()?, code: code as i32, source, value })
    }

    pub fn to_host(self) -> RawInfo {
        let source = u64::from(self.source[0]) | u64::from(self.source[1]) << 32;
        [self.signal.number().into(), (self.code as u32).into(), source, self.value]
    }

    /// The union starts after three integers, aligned to a word.
    fn union_offset(width: Width) -> usize {
        width.pick(12, 16)
    }

    pub fn encode(&self, width: Width) -> [u8; INFO_SIZE] {
        let mut bytes = [0; INFO_SIZE];
        let header = [self.signal.number(), 0, self.code as u32].map(u32::to_le_bytes);
        bytes[..12].copy_from_slice(header.as_flattened());
        let details = &mut bytes[Self::union_offset(width)..];
        details[..8].copy_from_slice(self.source.map(u32::to_le_bytes).as_flattened());
        details[8..16].copy_from_slice(&width.truncate(self.value).to_le_bytes());
        bytes
    }

    pub fn decode(signal: Signal, bytes: &[u8; INFO_SIZE], width: Width) -> Self {
        let integer = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let at = Self::union_offset(width) / 4;
        let value = width.truncate(u64::from(integer(at + 2)) | u64::from(integer(at + 3)) << 32);
        Self { signal, code: integer(2) as i32, source: [integer(at), integer(at + 1)], value }
    }
}
