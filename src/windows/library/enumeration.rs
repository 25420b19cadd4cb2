//! Listing a process's modules, through psapi or a Toolhelp snapshot.

use std::sync::Arc;

use parking_lot::Mutex;

use super::built_in::Windows;
use super::handles::get_module_file_name;
use super::{Handle as ModuleHandle, loader, module_of};
use crate::guest_struct;
use crate::loader::pe::System;
use crate::machine::Module;
use crate::memory::{Ptr, Value, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Failure, Family, KERNEL32, Or, Result, Success, exports};
use crate::windows::codes::Error;
use crate::windows::io::path;
use crate::windows::object::{Handle, Object};
use crate::windows::text::Buffer;
use crate::windows::thread::ProcessObject;

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    CreateToolhelp32Snapshot = create_snapshot, partial("lists only the calling process, and no threads or heaps");
    K32EnumProcessModules = enum_modules, partial(OWN_PROCESS);
    K32EnumProcessModulesEx = enum_modules_ex, partial(OWN_PROCESS);
    K32GetModuleBaseNameA / K32GetModuleBaseNameW = get_base_name, partial(OWN_PROCESS);
    K32GetModuleFileNameExA / K32GetModuleFileNameExW = get_file_name, partial(OWN_PROCESS);
    K32GetModuleInformation = get_information, partial(OWN_PROCESS);
    Module32First / Module32FirstW = first_module;
    Module32Next / Module32NextW = next_module;
};

const PSAPI_DLL: &[&str] = &["psapi"];

pub const PSAPI: Family = exports! { stdcall in PSAPI_DLL:
    EnumProcessModules = enum_modules, partial(OWN_PROCESS);
    EnumProcessModulesEx = enum_modules_ex, partial(OWN_PROCESS);
    GetModuleBaseNameA / GetModuleBaseNameW = get_base_name, partial(OWN_PROCESS);
    GetModuleFileNameExA / GetModuleFileNameExW = get_file_name, partial(OWN_PROCESS);
    GetModuleInformation = get_information, partial(OWN_PROCESS);
};
