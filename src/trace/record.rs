//! One step of the story, as plain data. A line of `--format jsonl` is one of these.

use std::fmt;

use serde::Serialize;

use super::Phase;

/// Changes when a field is removed or changes its meaning.
pub const FORMAT_VERSION: u32 = 1;

/// An address or offset. JSON's numbers cannot hold 64 bits, so it is written as a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hex(pub u64);

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Serialize for Hex {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// `docs/trace.md` describes the fields.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Record {
    Trace {
        version: u32,
        program: String,
    },
    Phase {
        name: Phase,
        address: Hex,
        instructions: u64,
        location: Option<String>,
    },
    AddressSpace {
        bits: u32,
        user_start: Hex,
        user_end: Hex,
    },
    Headers {
        module: String,
        format: &'static str,
        is_program: bool,
        facts: Vec<String>,
    },
    LibrarySearched {
        name: String,
        importer: Option<String>,
        attempts: Vec<String>,
        api_set_host: Option<String>,
        built_in: bool,
    },
    ModuleMapped {
        module: String,
        path: String,
        base: Hex,
        preferred_base: Hex,
        size: u64,
        file_size: u64,
        built_in: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    SectionMapped {
        module: String,
        name: String,
        address: Hex,
        size: u64,
        file_offset: Hex,
        file_size: u64,
        protection: String,
    },
    Relocated {
        module: String,
        count: u64,
        delta: Hex,
    },
    Relocation {
        module: String,
        kind: &'static str,
        address: Hex,
        old: Hex,
        new: Hex,
    },
    ImportBound(Binding),
    ImportsDeferred {
        module: String,
        count: u64,
    },
    LoadFailed {
        error: String,
    },
    ModuleUnmapped {
        module: String,
        base: Hex,
    },
    LoadConfig {
        module: String,
        what: &'static str,
        address: Hex,
    },
    TlsRegistered {
        module: String,
        index: Option<u32>,
        template: Hex,
        template_size: u64,
        size: u64,
    },
    TlsCopied {
        thread: u32,
        module: String,
        address: Hex,
    },
    ProcessEnvironment {
        peb: Hex,
        loader_data: Hex,
        parameters: Hex,
    },
    ThreadEnvironment {
        thread: u32,
        teb: Hex,
    },
    Stack {
        address: Hex,
        size: u64,
    },
    Heap {
        address: Hex,
    },
    Arguments {
        stack_pointer: Hex,
        arguments: usize,
        variables: usize,
        auxiliary: Vec<(&'static str, Hex)>,
    },
    /// The loader hands over to a dynamic linker.
    Interpreter {
        module: String,
        address: Hex,
    },
    Initializer(Routine),
    Finalizer(Routine),
    /// Something that the C runtime was seen to do.
    Stage {
        name: &'static str,
        evidence: String,
    },
    Runtime {
        name: Option<String>,
        entry: Option<String>,
    },
    MainCalled {
        function: String,
        address: Hex,
        arguments: Vec<String>,
    },
    /// The function that the Rust runtime's `main` calls.
    LanguageMain {
        symbol: String,
        address: Hex,
    },
    NotIdentified {
        what: &'static str,
        reason: &'static str,
    },
    /// A call that starts a thread or a process.
    Spawn(Call),
    Call(Call),
    PageFault {
        address: Hex,
        access: String,
        region: String,
        file: Option<String>,
        file_offset: Option<Hex>,
    },
    Exit {
        code: u32,
        phase: Phase,
        reason: Option<String>,
    },
}

#[derive(Clone, Debug, Serialize)]
pub struct Binding {
    pub module: String,
    pub symbol: String,
    pub provider: String,
    pub slot: Hex,
    pub old: Hex,
    pub address: Hex,
    pub via: Vec<String>,
    /// Bound on its first call.
    pub lazy: bool,
}

/// A function that runs without the program calling it.
#[derive(Clone, Debug, Serialize)]
pub struct Routine {
    pub kind: &'static str,
    pub module: String,
    pub address: Hex,
    pub symbol: Option<String>,
    /// Why Windows calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub thread: u32,
}

#[derive(Clone, Debug, Serialize)]
pub struct Call {
    pub thread: u32,
    pub name: &'static str,
    pub arguments: String,
    pub result: Option<String>,
}
