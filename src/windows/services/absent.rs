//! Services that this machine does not run. Programs ask them in passing, and carry on when they decline.

use super::ADVAPI32;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, Result, Success, exports};
use crate::windows::codes::Error;

const NETAPI32: &[&str] = &["netapi32"];
const DBGHELP: &[&str] = &["dbghelp"];
const NO_SYMBOLS: &str = "always fails: there is no symbol engine";

pub const WORKSTATION: Family = exports! { stdcall in NETAPI32:
    NetStatisticsGet = statistics, partial("the workstation service is not started");
    NetUserGetInfo = user_information, partial("the workstation service is not started");
    NetWkstaGetInfo = machine_information, partial("the workstation service is not started");
    NetGetJoinInformation = machine_information, partial("the workstation service is not started");
};

pub const SERVICE_MANAGER: Family = exports! { stdcall in ADVAPI32:
    OpenSCManagerA = open_service_manager, partial("access is denied");
    OpenSCManagerW = open_service_manager, partial("access is denied");
    StartServiceCtrlDispatcherA = start_as_service;
    StartServiceCtrlDispatcherW = start_as_service;
};

pub const WORKING_SET: Family = exports! { stdcall in KERNEL32:
    GetProcessWorkingSetSize = working_set_limits, partial("gives Windows' defaults, which nothing enforces");
};

pub const SYMBOLS: Family = exports! { stdcall in DBGHELP:
    SymGetOptions = get_symbol_options;
    SymSetOptions = set_symbol_options;
    SymInitialize = symbols_3, partial(NO_SYMBOLS);
    SymInitializeW = symbols_3, partial(NO_SYMBOLS);
    SymCleanup = symbols_1, partial(NO_SYMBOLS);
    SymGetSearchPathW = symbols_3, partial(NO_SYMBOLS);
    SymSetSearchPathW = symbols_2, partial(NO_SYMBOLS);
    EnumerateLoadedModulesW64 = symbols_3, partial(NO_SYMBOLS);
    SymAddrIncludeInlineTrace = about_address, partial(NO_SYMBOLS);
    SymGetModuleBase64 = module_base, partial(NO_SYMBOLS);
    SymFunctionTableAccess64 = about_address, partial(NO_SYMBOLS);
    SymFromAddr = symbol_at, partial(NO_SYMBOLS);
    SymFromAddrW = symbol_at, partial(NO_SYMBOLS);
    SymGetLineFromAddr64 = symbol_at, partial(NO_SYMBOLS);
    SymGetLineFromAddrW64 = symbol_at, partial(NO_SYMBOLS);
    SymFromInlineContextW = inline_symbol_at, partial(NO_SYMBOLS);
};

const WORKSTATION_NOT_STARTED: Error = Error(2138);
const NOT_A_SERVICE: Error = Error(1063);
const DEFAULT_WORKING_SET: [u64; 2] = [200 << 10, 1380 << 10];

/// Declares calls that always fail. Their parameters only give them their size on the stack.
macro_rules! declined {
    ($($name:ident($($parameter:ty),*) -> $result:ty = $error:expr;)*) => {$(
        fn $name(_: &mut Thread $(, _: $parameter)*) -> Result<$result> {
            Err($error.into())
        }
    )*};
}

declined! {
    statistics(Ptr, Ptr, u32, u32, Ptr) -> Error = WORKSTATION_NOT_STARTED;
    user_information(Ptr, Ptr, u32, Ptr) -> Error = WORKSTATION_NOT_STARTED;
    machine_information(Ptr, Word, Ptr) -> Error = WORKSTATION_NOT_STARTED;
    open_service_manager(Ptr, Ptr, u32) -> Word = Error::ACCESS_DENIED;
    start_as_service(Ptr) -> Success = NOT_A_SERVICE;
    symbols_1(Word) -> Success = Error::NOT_SUPPORTED;
    symbols_2(Word, Word) -> Success = Error::NOT_SUPPORTED;
    symbols_3(Word, Word, Word) -> Success = Error::NOT_SUPPORTED;
    about_address(Word, u64) -> Word = Error::MOD_NOT_FOUND;
    module_base(Word, u64) -> u64 = Error::MOD_NOT_FOUND;
    symbol_at(Word, u64, Ptr, Ptr) -> Success = Error::MOD_NOT_FOUND;
    inline_symbol_at(Word, u64, u32, Ptr, Ptr) -> Success = Error::MOD_NOT_FOUND;
}

fn working_set_limits(thread: &mut Thread, _process: Word, least: Ptr<Word>, most: Ptr<Word>) -> Result<Success> {
    least.write(thread.memory(), Word(DEFAULT_WORKING_SET[0]))?;
    most.write(thread.memory(), Word(DEFAULT_WORKING_SET[1]))?;
    Ok(Success)
}

#[derive(Default)]
struct SymbolOptions(parking_lot::Mutex<u32>);

fn get_symbol_options(thread: &mut Thread) -> Result<u32> {
    Ok(*thread.process.state::<SymbolOptions>().0.lock())
}

fn set_symbol_options(thread: &mut Thread, options: u32) -> Result<u32> {
    *thread.process.state::<SymbolOptions>().0.lock() = options;
    Ok(options)
}
