//! The phases of a process's life.

use std::fmt;
use std::str::FromStr;

/// In the order in which they happen. A program leaves out those that it does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Load,
    ModuleInit,
    Entry,
    CrtInit,
    Constructors,
    Main,
    ExitHandlers,
    Exit,
}

impl Phase {
    pub const ALL: [Self; 8] = [
        Self::Load,
        Self::ModuleInit,
        Self::Entry,
        Self::CrtInit,
        Self::Constructors,
        Self::Main,
        Self::ExitHandlers,
        Self::Exit,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::ModuleInit => "module-init",
            Self::Entry => "entry",
            Self::CrtInit => "crt-init",
            Self::Constructors => "constructors",
            Self::Main => "main",
            Self::ExitHandlers => "exit-handlers",
            Self::Exit => "exit",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Load => "the program and its libraries are mapped and linked",
            Self::ModuleInit => "libraries initialize, each after those that it needs",
            Self::Entry => "the executable's entry point",
            Self::CrtInit => "the C runtime sets itself up",
            Self::Constructors => "static objects are constructed",
            Self::Main => "the program's own code",
            Self::ExitHandlers => "exit() runs what was registered, the latest first",
            Self::Exit => "the system ends the process",
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Phase {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|phase| phase.name() == name);
        known.ok_or_else(|| format!("no phase is called {name:?}; there are {}", Self::ALL.map(Self::name).join(", ")))
    }
}
