//! Win32 error codes and NT status codes. Either converts to the other, so one body serves both kinds of function.

mod error;
mod mapping;
mod status;

pub use error::Error;
pub use status::Status;

use crate::memory::MapError;

macro_rules! codes {
    ($(#[$meta:meta])* $type:ident, $prefix:literal: $($name:ident = $value:literal,)*) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub struct $type(pub u32);

        impl $type {
            $(pub const $name: Self = Self($value);)*

            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                match self.name() {
                    Some(name) => write!(f, "{}{name}", $prefix),
                    None => write!(f, "{:#x}", self.0),
                }
            }
        }
    };
}
use codes;

impl Status {
    /// `NT_SUCCESS`: neither a warning nor an error.
    pub fn is_success(self) -> bool {
        self.0 >> 31 == 0
    }

    /// `NT_ERROR`.
    pub fn is_error(self) -> bool {
        self.0 >> 30 == 3
    }

    pub fn message(self) -> Option<String> {
        self.name().map(sentence)
    }
}

impl Error {
    /// `HRESULT_FROM_WIN32`.
    pub fn hresult(self) -> u32 {
        if self.0 as i32 <= 0 { self.0 } else { 0x8007_0000 | self.0 & 0xffff }
    }

    /// The text that `FormatMessage` gives, without the line ending. It is the name in words where that is clear.
    pub fn message(self) -> Option<String> {
        let text = match self {
            Self::BAD_EXE_FORMAT => "Not an executable for this system.",
            Self::BAD_NETPATH => "Network path not found.",
            Self::DIR_NOT_EMPTY => "Directory not empty.",
            Self::DIRECTORY => "Not a directory.",
            Self::DLL_INIT_FAILED => "A DLL failed to initialize.",
            Self::ENVVAR_NOT_FOUND => "Environment variable not found.",
            Self::FILENAME_EXCED_RANGE => "File name too long.",
            Self::GEN_FAILURE => "General failure.",
            Self::HANDLE_EOF => "End of file.",
            Self::MOD_NOT_FOUND => "Module not found.",
            Self::MR_MID_NOT_FOUND => "No message for this code.",
            Self::NOACCESS => "Invalid memory access.",
            Self::OUTOFMEMORY => "Out of memory.",
            Self::PROC_NOT_FOUND => "Procedure not found.",
            Self::SEM_TIMEOUT => "Timed out.",
            _ => return self.name().map(sentence).or_else(|| socket_message(self.0).map(Into::into)),
        };
        Some(text.into())
    }
}

/// The Winsock errors that can occur here.
fn socket_message(code: u32) -> Option<&'static str> {
    Some(match code {
        10014 => "Bad address.",
        10022 => "Invalid argument.",
        10035 => "Operation would block.",
        10038 => "Not a socket.",
        10040 => "Message too long.",
        10042 => "No such socket option.",
        10044 => "Socket type not supported.",
        10045 => "Operation not supported.",
        10047 => "Address family not supported.",
        10048 => "Address already in use.",
        10049 => "Address not available.",
        10051 => "Network is unreachable.",
        10054 => "Connection reset by peer.",
        10055 => "No buffer space.",
        10056 => "Socket is already connected.",
        10057 => "Socket is not connected.",
        10058 => "Socket has been shut down.",
        10060 => "Connection timed out.",
        10061 => "Connection refused.",
        10093 => "Winsock has not been started.",
        11001 => "Host not found.",
        _ => return None,
    })
}

/// `FILE_NOT_FOUND` becomes `File not found.`
fn sentence(name: &str) -> String {
    let (first, rest) = name.split_at(1);
    format!("{first}{}.", rest.to_ascii_lowercase().replace('_', " "))
}

impl From<MapError> for Status {
    fn from(error: MapError) -> Self {
        match error {
            MapError::InvalidRange => Self::INVALID_PARAMETER,
            MapError::Occupied => Self::CONFLICTING_ADDRESSES,
            MapError::NotMapped => Self::NOT_COMMITTED,
            MapError::OutOfMemory => Self::NO_MEMORY,
            MapError::Host(_) => Self::ACCESS_DENIED,
        }
    }
}
