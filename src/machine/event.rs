//! What happens in a process, as data. Front ends only render these.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::{LoadError, Module, Stop};
use crate::image::Image;
use crate::image::pe::Symbol;
use crate::memory::{Protection, Width};

/// Roughly in the order in which they first happen.
#[derive(Clone, Debug)]
pub enum Event {
    /// Everything above `user` belongs to the system.
    AddressSpaceCreated {
        width: Width,
        user: Range<u64>,
    },
    HeadersRead {
        path: PathBuf,
        image: Image,
    },
    /// `reason` says why the module is not at its preferred base.
    ModuleMapped {
        module: Arc<Module>,
        reason: Option<String>,
    },
    /// A PE section or an ELF segment. `file_size` bytes come from the file, and the rest are zero.
    SectionMapped {
        module: Arc<Module>,
        name: String,
        address: u64,
        size: u64,
        file_offset: u64,
        file_size: u64,
        protection: Protection,
    },
    /// `count` addresses in the module were moved by `delta`, which wraps.
    Relocated {
        module: Arc<Module>,
        count: u64,
        delta: u64,
    },
    /// The search for a library that was not loaded yet. If it was found, the last attempt says where.
    LibrarySearched {
        name: String,
        importer: Option<Arc<Module>>,
        attempts: Vec<Attempt>,
    },
    /// `via` lists the API sets and forwarders between the name that was imported and its provider.
    ImportBound {
        module: Arc<Module>,
        symbol: Symbol,
        provider: Arc<Module>,
        slot: u64,
        address: u64,
        via: Vec<String>,
    },
    /// The loader changed a variable that the module's load configuration names.
    LoadConfigApplied {
        module: Arc<Module>,
        what: &'static str,
        address: u64,
    },
    /// The module has thread-local variables: each thread gets `size` bytes that begin as a copy of `template`.
    TlsRegistered {
        module: Arc<Module>,
        index: u32,
        template: Range<u64>,
        size: u64,
    },
    ProcessEnvironmentCreated {
        peb: u64,
        loader_data: u64,
        parameters: u64,
    },
    StackCreated {
        stack: Range<u64>,
    },
    /// Where a Linux process's `brk` heap begins, or the handle of a Windows process's default heap.
    HeapCreated {
        address: u64,
    },
    /// What a Linux process finds on its stack. The auxiliary vector is (name, value) pairs.
    ArgumentsPlaced {
        stack_pointer: u64,
        arguments: usize,
        variables: usize,
        auxiliary: Vec<(&'static str, u64)>,
    },
    ThreadEnvironmentCreated {
        thread: u32,
        teb: u64,
    },
    /// A thread got its own copy of a module's thread-local variables.
    TlsCopied {
        thread: u32,
        module: Arc<Module>,
        address: u64,
    },
    /// The loader is about to call a TLS callback or a DLL's entry point.
    Initializer {
        kind: InitializerKind,
        module: Arc<Module>,
        address: u64,
        reason: Notification,
        thread: u32,
    },
    /// The loader has finished, and the main thread goes to `address`. On Linux that may be in the dynamic linker.
    EntryPoint {
        module: Arc<Module>,
        address: u64,
    },
    /// A `LoadLibrary` failed. The process goes on.
    LoadFailed {
        error: Arc<LoadError>,
    },
    ModuleUnmapped {
        module: Arc<Module>,
    },
    /// A built-in C runtime wrote out what its streams had buffered, as the process exits.
    StreamsFlushed,
    ProcessEnded {
        stop: Stop,
    },
    /// An API function or system call. `result` is `None` if it did not return, or has not yet.
    Call {
        thread: u32,
        name: &'static str,
        arguments: String,
        result: Option<String>,
    },
}

/// One place where a library was looked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// The name is a contract, which this DLL fulfils.
    ApiSet {
        host: String,
    },
    BuiltIn,
    NotBuiltIn,
    Found(PathBuf),
    Absent(PathBuf),
    /// Skipped, because a process cannot mix widths.
    OtherWidth(PathBuf, Width),
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ApiSet { host } => write!(f, "an API set, provided by {host}"),
            Self::BuiltIn => f.write_str("built in"),
            Self::NotBuiltIn => f.write_str("the built-in system DLLs: not one of them"),
            Self::Found(path) => write!(f, "{}: found", path.display()),
            Self::Absent(path) => write!(f, "{}: no such file", path.display()),
            Self::OtherWidth(path, width) => write!(f, "{}: skipped, it is {}-bit", path.display(), width.bits()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InitializerKind {
    TlsCallback,
    DllMain,
}

impl fmt::Display for InitializerKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::TlsCallback => "TLS callback",
            Self::DllMain => "DllMain",
        })
    }
}

/// Why Windows calls a module, with the values of `DLL_PROCESS_DETACH` and its kin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notification {
    ProcessDetach = 0,
    ProcessAttach = 1,
    ThreadAttach = 2,
    ThreadDetach = 3,
}

impl fmt::Display for Notification {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::ProcessDetach => "process detach",
            Self::ProcessAttach => "process attach",
            Self::ThreadAttach => "thread attach",
            Self::ThreadDetach => "thread detach",
        })
    }
}
