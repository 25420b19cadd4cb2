//! Why a file is not a loadable image.

/// Each message completes a sentence that begins with the file's name. Offsets are in the file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImageError {
    #[error("is malformed: {structure} at offset {offset:#x}: {problem}")]
    Malformed { structure: &'static str, offset: u64, problem: String },
    #[error("is cut short: {structure} at offset {offset:#x} needs {size} bytes, but the file ends at {file_size:#x}")]
    CutShort { structure: &'static str, offset: u64, size: u64, file_size: u64 },
    #[error("is built for {machine}, not for x86 or x86-64 ({structure} at offset {offset:#x})")]
    OtherArchitecture { machine: String, structure: &'static str, offset: u64 },
    #[error("is a .NET assembly, which needs the .NET runtime (CLR header at offset {offset:#x})")]
    DotNet { offset: u64 },
    #[error("is an object file that is not linked yet (file header at offset 0x0)")]
    ObjectFile,
    #[error("is not a PE or ELF image: it is {looks_like} (signature at offset 0x0)")]
    NotAnImage { looks_like: &'static str },
    /// A sound image that is not a program: a DLL, a driver or a core dump, say.
    #[error("is {kind}, not a program that can be started ({structure} at offset {offset:#x})")]
    NotAProgram { kind: &'static str, structure: &'static str, offset: u64 },
}

impl ImageError {
    pub fn malformed(structure: &'static str, offset: u64, problem: impl Into<String>) -> Self {
        Self::Malformed { structure, offset, problem: problem.into() }
    }
}

/// A structure of a file, for a message about what it asks for.
#[derive(Clone, Copy, Debug)]
pub struct Structure {
    pub name: &'static str,
    pub offset: u64,
}

impl std::fmt::Display for Structure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} at offset {:#x}", self.name, self.offset)
    }
}
