//! SSPI, the interface to TLS and to network authentication. No package is installed. Libraries such as curl fetch its
//! table when they start, whether or not they will connect.

use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Family, Result, exports};
use crate::windows::codes::Error;
use crate::windows::services::{allocate, declined, free};
use crate::windows::system::encode;
use crate::windows::{Thread, library};

const DLLS: &[&str] = &["secur32", "sspicli"];
const NO_PACKAGES: &str = "finds no package";

pub const PROVIDERS: Family = exports! { stdcall in DLLS:
    InitSecurityInterfaceA / InitSecurityInterfaceW = function_table;
    AcquireCredentialsHandleA | AcquireCredentialsHandleW = acquire_credentials, partial(NO_PACKAGES);
    QuerySecurityPackageInfoA | QuerySecurityPackageInfoW = describe_package, partial(NO_PACKAGES);
    DeleteSecurityContext | FreeCredentialsHandle = release;
    FreeContextBuffer = free_buffer;
};

const INVALID_HANDLE: Error = Error(0x8009_0301);
const PACKAGE_NOT_FOUND: Error = Error(0x8009_0305);

/// In the order of `SecurityFunctionTable`. `?` stands for `A` or `W`, and an empty name for a reserved field.
#[rustfmt::skip]
const TABLE: [&str; 28] = [
    "EnumerateSecurityPackages?", "QueryCredentialsAttributes?", "AcquireCredentialsHandle?", "FreeCredentialsHandle", "",
    "InitializeSecurityContext?", "AcceptSecurityContext", "CompleteAuthToken", "DeleteSecurityContext",
    "ApplyControlToken", "QueryContextAttributes?", "ImpersonateSecurityContext", "RevertSecurityContext",
    "MakeSignature", "VerifySignature", "FreeContextBuffer", "QuerySecurityPackageInfo?", "", "",
    "ExportSecurityContext", "ImportSecurityContext?", "AddCredentials?", "", "QuerySecurityContextToken",
    "EncryptMessage", "DecryptMessage", "SetContextAttributes?", "SetCredentialsAttributes?",
];

declined! {
    acquire_credentials(Ptr, Ptr, u32, Ptr, Ptr, Ptr, Ptr, Ptr, Ptr) -> Error = PACKAGE_NOT_FOUND;
    describe_package(Ptr, Ptr) -> Error = PACKAGE_NOT_FOUND;
    release(Ptr) -> Error = INVALID_HANDLE;
}

fn function_table<C: Char>(thread: &mut Thread) -> Result<Ptr> {
    const VERSION: u64 = 3;
    let address = |name: &str| {
        let name = name.replace('?', if C::WIDE { "W" } else { "A" });
        DLLS.iter().find_map(|dll| library::builtin_export(&thread.process, dll, &name)).unwrap_or(0)
    };
    let words = [VERSION].into_iter().chain(TABLE.map(address));
    allocate(thread, &words.flat_map(|word| encode(&Word(word), thread.width())).collect::<Vec<_>>())
}

fn free_buffer(thread: &mut Thread, buffer: Ptr) -> Result<Error> {
    free(thread, buffer).map(|()| Error::SUCCESS)
}
