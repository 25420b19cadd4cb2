//! Services that this machine does not run. Programs ask them in passing, and carry on when they decline.

use super::{ADVAPI32, declined};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, Success, exports};
use crate::windows::codes::Error;

const NETAPI32: &[&str] = &["netapi32"];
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

const WORKSTATION_NOT_STARTED: Error = Error(2138);
const NOT_A_SERVICE: Error = Error(1063);
const NO_SUCH_LOGON_SESSION: Error = Error(1312);

declined! {
    statistics(Ptr, Ptr, u32, u32, Ptr) -> Error = WORKSTATION_NOT_STARTED;
    machine_information(Ptr, Word, Ptr) -> Error = WORKSTATION_NOT_STARTED;
    open_service_manager(Ptr, Ptr, u32) -> Word = Error::ACCESS_DENIED;
    start_as_service(Ptr) -> Success = NOT_A_SERVICE;
    delete_credential(Ptr, u32, u32) -> Success = Error::NOT_FOUND;
    find_credential(Ptr, u32, Word, Ptr) -> Success = Error::NOT_FOUND;
    store_credential(Ptr, u32) -> Success = NO_SUCH_LOGON_SESSION;
}
