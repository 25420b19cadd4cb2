//! Step 1: read the headers of the program, and of the interpreter that it names.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use crate::fs::FileView;
use crate::image::{Elf, Image};
use crate::loader::ImageFile;
use crate::loader::file::not_loadable;
use crate::machine::{Attempt, LoadError, Missing};
use crate::memory::Width;

/// The files of a Linux program. Until it has these, `execve` can still fail and return to its caller.
#[derive(Clone, Debug)]
pub struct Program {
    pub(super) executable: ElfFile,
    pub(super) interpreter: Option<ElfFile>,
}

#[derive(Clone, Debug)]
pub(super) struct ElfFile {
    pub file: ImageFile,
    pub elf: Arc<Elf>,
}

impl Program {
    /// A relative interpreter path starts at `current_folder`.
    pub fn read(files: &FileView, executable: ImageFile, current_folder: &Path) -> Result<Self, LoadError> {
        let executable = ElfFile::new(executable)?;
        let path = executable.elf.interpreter.as_ref().map(|path| current_folder.join(OsStr::from_bytes(path)));
        let interpreter = path.map(|path| read_interpreter(files, &executable, &path)).transpose()?;
        Ok(Self { executable, interpreter })
    }

    pub fn width(&self) -> Width {
        self.executable.elf.width
    }
}

impl ElfFile {
    fn new(file: ImageFile) -> Result<Self, LoadError> {
        match &file.image {
            Image::Elf(elf) => Ok(Self { elf: elf.clone(), file }),
            Image::Pe(_) => Err(not_loadable(&file.path, "a Windows image cannot be part of a Linux process")),
        }
    }
}

fn read_interpreter(files: &FileView, executable: &ElfFile, path: &Path) -> Result<ElfFile, LoadError> {
    let program = &executable.file.path;
    let interpreter = ElfFile::new(ImageFile::open(files, path).map_err(|error| match error {
        LoadError::Unreadable { error, .. } if error.kind() == ErrorKind::NotFound => {
            let missing = Missing {
                library: path.display().to_string(),
                symbol: None,
                importers: program.file_name().iter().map(|name| name.display().to_string()).collect(),
                attempts: vec![Attempt::Absent(path.into())],
                hint: Some("it is the program's dynamic linker: --sysroot DIR supplies the system it was built for"),
            };
            LoadError::Missing { path: program.clone(), missing: vec![missing] }
        }
        other => other,
    })?)?;
    if interpreter.elf.width != executable.elf.width {
        return Err(not_loadable(path, format!("this dynamic linker is not of the width of {}", program.display())));
    }
    Ok(interpreter)
}
