//! What the name given to `LoadLibrary` or `GetModuleHandle` means.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::loader;
use crate::loader::pe::Request;
use crate::machine::Module;
use crate::windows::api::Result;
use crate::windows::codes::Error;
use crate::windows::io::path::{self, Form, Target};
use crate::windows::{Process, io};

pub enum DllName {
    /// A file name or a relative path, to be searched for.
    Relative(String),
    /// The name of a file in the system folder.
    InSystemFolder(String),
    Absolute(PathBuf),
}

impl DllName {
    pub fn parse(process: &Process, name: &str) -> Result<Self> {
        if path::form(name) == Form::Relative {
            return Ok(Self::Relative(name.into()));
        }
        match path::target(&Request::file_name(name), &io::current_directory(process)) {
            Ok(Target::File { path, .. }) => Ok(Self::Absolute(process.machine.world.files.match_case(&path))),
            Ok(Target::InSystemFolder(..)) => Ok(Self::InSystemFolder(path::split_name(name).1.into())),
            _ => Err(Error::MOD_NOT_FOUND.into()),
        }
    }

    pub fn request(&self) -> Request<'_> {
        match self {
            Self::Relative(name) | Self::InSystemFolder(name) => Request::Name(name),
            Self::Absolute(path) => Request::Path(path),
        }
    }

    pub fn absolute(&self) -> Option<&Path> {
        if let Self::Absolute(path) = self { Some(path) } else { None }
    }

    /// The module of this name, if it is loaded.
    pub fn loaded(&self, process: &Process) -> Result<Arc<Module>> {
        match self {
            Self::Relative(name) if name.contains(path::is_separator) => {
                let absolute = path::absolute(&Request::file_name(name), &io::current_directory(process));
                Self::parse(process, &absolute)?.loaded(process)
            }
            _ => loader(process).find_loaded(self.request()).ok_or(Error::MOD_NOT_FOUND.into()),
        }
    }
}
