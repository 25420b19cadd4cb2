//! What the compiler says about a function's states, `try` blocks and catch clauses, and the original form of its
//! tables, which `__CxxFrameHandler3` and its predecessors read.

use super::rtti::TypeDescriptor;
use super::{Base, compressed};
use crate::guest_struct;
use crate::memory::{Memory, PageFault, Ptr};

/// The state in which nothing needs cleaning up.
pub const NO_STATE: i32 = -1;

/// The first version of the tables that has flags.
const VERSION_WITH_FLAGS: u32 = 0x1993_0522;
const VERSION_MASK: u32 = 0x1fff_ffff;
const SYNCHRONOUS: u32 = 1;
const NOEXCEPT: u32 = 4;

pub mod adjective {
    /// `const`, `volatile` and `__unaligned`, as in a thrown pointer's attributes.
    pub const QUALIFIERS: u32 = 7;
    pub const REFERENCE: u32 = 8;
    /// A `catch (...)` that takes C++ exceptions only.
    pub const STANDARD_ELLIPSIS: u32 = 0x40;
}

#[derive(Default)]
pub struct Function {
    /// Indexed by state.
    pub states: Vec<State>,
    /// Inner ones first.
    pub tries: Vec<Try>,
    /// 64-bit code only: the addresses at which the state changes, in order.
    pub transitions: Vec<(u64, i32)>,
    /// Compiled with /EHs: other exceptions than C++ ones pass it by.
    pub synchronous: bool,
    pub noexcept: bool,
    /// If these are a catch block's own tables, where its frame has the address of the function's.
    pub parent_slot: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    pub previous: i32,
    pub cleanup: Option<Cleanup>,
}

/// Offsets are from the function's frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cleanup {
    Funclet(u64),
    Destroy { destructor: u64, offset: u32 },
    DestroyThroughPointer { destructor: u64, offset: u32 },
}

#[derive(Clone, Copy)]
pub struct Try {
    /// The body has the states from `low` to `high`, and the catch blocks those from there to `catch_high`.
    pub low: i32,
    pub high: i32,
    pub catch_high: i32,
    pub clauses: Clauses,
}

/// Where a `try` block's catch clauses are.
#[derive(Clone, Copy)]
pub enum Clauses {
    Plain { base: Base, address: u64, count: u32 },
    Compressed { base: Base, address: u64, function: u64 },
}

#[derive(Clone, Default)]
pub struct Catch {
    pub adjectives: u32,
    /// Null for `catch (...)`.
    pub caught: Ptr<TypeDescriptor>,
    /// Of the clause's variable in the function's frame; 0 if it has none.
    pub offset: i32,
    pub block: u64,
    /// Where the block's frame has the address of the function's.
    pub parent_slot: u32,
    /// If there are any, the block returns an index into these instead of an address.
    pub continuations: Vec<u64>,
}

guest_struct! {
    /// `FuncInfo`, as far as both widths agree.
    pub struct Header {
        version: u32,
        state_count: u32,
        states: u32,
        try_count: u32,
        tries: u32,
        transition_count: u32,
        transitions: u32,
    }
}

impl Function {
    pub fn read(memory: &Memory, base: Base, at: Ptr<Header>) -> Result<Self, PageFault> {
        let header = at.read(memory)?;
        let flags_offset = memory.width().pick(32, 36);
        let has_flags = header.version & VERSION_MASK >= VERSION_WITH_FLAGS;
        let flags: u32 = if has_flags { memory.read(at.byte_add(flags_offset).address())? } else { 0 };
        let pairs = |table, count: u32| memory.read_vec::<[u32; 2]>(base.address(table), count.into());
        let state = |[previous, funclet]: [u32; 2]| State {
            previous: previous as i32,
            cleanup: (funclet != 0).then(|| Cleanup::Funclet(base.address(funclet))),
        };
        let try_block = |[low, high, catch_high, count, clauses]: [u32; 5]| Try {
            low: low as i32,
            high: high as i32,
            catch_high: catch_high as i32,
            clauses: Clauses::Plain { base, address: base.address(clauses), count },
        };
        let transitions = pairs(header.transitions, memory.width().pick(0, header.transition_count))?;
        Ok(Self {
            states: pairs(header.states, header.state_count)?.into_iter().map(state).collect(),
            tries: memory
                .read_vec(base.address(header.tries), header.try_count.into())?
                .into_iter()
                .map(try_block)
                .collect(),
            transitions: transitions.into_iter().map(|[at, state]| (base.address(at), state as i32)).collect(),
            synchronous: flags & SYNCHRONOUS != 0,
            noexcept: flags & NOEXCEPT != 0,
            parent_slot: None,
        })
    }

    pub fn state_at(&self, pc: u64) -> i32 {
        self.transitions.iter().take_while(|&&(start, _)| start <= pc).last().map_or(NO_STATE, |&(_, state)| state)
    }
}

impl Try {
    pub fn catches(&self, memory: &Memory) -> Result<Vec<Catch>, PageFault> {
        let (base, address, count) = match self.clauses {
            Clauses::Plain { base, address, count } => (base, address, count),
            Clauses::Compressed { base, address, function } => {
                return compressed::catches(memory, base, address, function);
            }
        };
        let stride = memory.width().pick(4, 5);
        let fields: Vec<u32> = memory.read_vec(address, u64::from(count) * stride as u64)?;
        let catch = |fields: &[u32]| Catch {
            adjectives: fields[0],
            caught: base.pointer(fields[1]),
            offset: fields[2] as i32,
            block: base.address(fields[3]),
            parent_slot: fields.get(4).copied().unwrap_or(0),
            continuations: Vec::new(),
        };
        Ok(fields.chunks_exact(stride).map(catch).collect())
    }
}
