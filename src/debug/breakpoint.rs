//! What the user wants to stop at.

use std::fmt;
use std::sync::Arc;

use crate::machine::Module;
use crate::symbols::Symbols;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    Address(u64),
    /// A function or API, in one module or in any. If no module has it, the system call of that name.
    Symbol {
        module: Option<String>,
        name: String,
    },
    Line {
        file: String,
        line: u32,
    },
    /// By name, or any.
    SystemCall(Option<String>),
    /// The mapping of a module with this name, or of any.
    Load(Option<String>),
    /// A change to these bytes.
    Watch {
        address: u64,
        len: usize,
    },
}

#[derive(Clone, Debug)]
pub struct Breakpoint {
    pub number: u32,
    pub trigger: Trigger,
}

/// Whether `name` is the module's file name, in any letter case and with or without its suffixes.
pub fn names_module(name: &str, file_name: &str) -> bool {
    let (name, file_name) = (name.to_lowercase(), file_name.to_lowercase());
    file_name.strip_prefix(&name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Trigger {
    /// From `NAME` or `MODULE!NAME`.
    pub fn symbol(text: &str) -> Self {
        let (module, name) = text.split_once('!').map_or((None, text), |(module, name)| (Some(module.into()), name));
        Self::Symbol { module, name: name.into() }
    }

    /// The instructions to stop before, while these modules are loaded.
    pub fn addresses(&self, symbols: &Symbols, modules: &[Arc<Module>]) -> Vec<u64> {
        match self {
            &Self::Address(address) => vec![address],
            Self::Symbol { module: wanted, name } => modules
                .iter()
                .filter(|module| wanted.as_ref().is_none_or(|wanted| names_module(wanted, &module.name)))
                .filter_map(|module| symbols.address_of(module, name))
                .collect(),
            Self::Line { file, line } => {
                modules.iter().filter_map(|module| symbols.address_of_line(module, file, *line)).collect()
            }
            Self::SystemCall(_) | Self::Load(_) | Self::Watch { .. } => Vec::new(),
        }
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Address(address) => write!(f, "*{address:#x}"),
            Self::Symbol { module: Some(module), name } => write!(f, "{module}!{name}"),
            Self::Symbol { module: None, name } => f.write_str(name),
            Self::Line { file, line } => write!(f, "{file}:{line}"),
            Self::SystemCall(Some(name)) => write!(f, "system call {name}"),
            Self::SystemCall(None) => f.write_str("any system call"),
            Self::Load(name) => write!(f, "the loading of {}", name.as_deref().unwrap_or("any module")),
            Self::Watch { address, len } => write!(f, "{len} bytes at {address:#x}"),
        }
    }
}
