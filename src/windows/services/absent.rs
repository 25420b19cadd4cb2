//! Services that this machine does not run. Programs ask them in passing, and carry on when they decline.

use super::{ADVAPI32, declined};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, Success, exports};
use crate::windows::codes::Error;

const NETAPI32: &[&str] = &["netapi32"];
const PDH: &[&str] = &["pdh"];
const RSTRTMGR: &[&str] = &["rstrtmgr"];
const WINHTTP: &[&str] = &["winhttp"];
const WININET: &[&str] = &["wininet"];
const OFFLINE: &str = "always fails: there is no HTTP client";
const NO_WORKSTATION: &str = "the workstation service is not started";

pub const WORKSTATION: Family = exports! { stdcall in NETAPI32:
    NetStatisticsGet = statistics, partial(NO_WORKSTATION);
    NetGetDCName | NetWkstaGetInfo = machine_information, partial(NO_WORKSTATION);
};

pub const SERVICE_MANAGER: Family = exports! { stdcall in ADVAPI32:
    OpenSCManagerA | OpenSCManagerW = open_service_manager, partial("access is denied");
    StartServiceCtrlDispatcherA | StartServiceCtrlDispatcherW = start_as_service;
};

pub const CREDENTIALS: Family = exports! { stdcall in ADVAPI32:
    CredDeleteA | CredDeleteW = delete_credential;
    CredEnumerateA | CredEnumerateW | CredReadA | CredReadW = find_credential;
    CredWriteA | CredWriteW = store_credential, partial("fails, as in a session that has no store");
};

pub const COUNTERS: Family = exports! { stdcall in PDH:
    PdhOpenQuery | PdhOpenQueryA | PdhOpenQueryW = open_counters, partial("always fails");
};

pub const RESTART_MANAGER: Family = exports! { stdcall in RSTRTMGR:
    RmStartSession = start_restart_session, partial("always fails");
};

pub const HTTP: Family = exports! { stdcall in WINHTTP:
    WinHttpGetIEProxyConfigForCurrentUser = proxy_settings;
    WinHttpOpen = open_session, partial(OFFLINE);
};

pub const INTERNET: Family = exports! { stdcall in WININET:
    InternetGetConnectedState = connection_state;
    InternetOpenA | InternetOpenW = open_session, partial(OFFLINE);
};

const COUNTERS_UNAVAILABLE: Error = Error(0x8000_07d0);
const WORKSTATION_NOT_STARTED: Error = Error(2138);
const NOT_A_SERVICE: Error = Error(1063);
const NO_SUCH_LOGON_SESSION: Error = Error(1312);

declined! {
    open_counters(Ptr, Word, Ptr) -> Error = COUNTERS_UNAVAILABLE;
    start_restart_session(Ptr, u32, Ptr) -> Error = Error::NOT_SUPPORTED;
    proxy_settings(Ptr) -> Success = Error::FILE_NOT_FOUND;
    open_session(Ptr, u32, Ptr, Ptr, u32) -> Word = Error::NETWORK_UNREACHABLE;
    connection_state(Ptr, u32) -> Success = Error::NETWORK_UNREACHABLE;
    statistics(Ptr, Ptr, u32, u32, Ptr) -> Error = WORKSTATION_NOT_STARTED;
    machine_information(Ptr, Word, Ptr) -> Error = WORKSTATION_NOT_STARTED;
    open_service_manager(Ptr, Ptr, u32) -> Word = Error::ACCESS_DENIED;
    start_as_service(Ptr) -> Success = NOT_A_SERVICE;
    delete_credential(Ptr, u32, u32) -> Success = Error::NOT_FOUND;
    find_credential(Ptr, u32, Word, Ptr) -> Success = Error::NOT_FOUND;
    store_credential(Ptr, u32) -> Success = NO_SUCH_LOGON_SESSION;
}
