//! Files, folders, pipes, sockets, mappings and the console.
//!
//! Every handle here is a [`File`] on some device. The Nt function has the body, or both call one written in its terms.
//! What is exported from this module is for the loader, the C runtime and `CreateProcess`.

mod console;
mod context;
mod control;
mod copy;
mod create;
mod disk;
mod file;
mod find;
pub mod flags;
mod information;
mod layout;
mod manage;
mod mapping;
mod mount_manager;
mod names;
mod native_port;
pub mod path;
mod pipe;
mod port;
mod profile;
mod reparse;
mod request;
pub mod socket;
mod stream;
mod transfer;
mod volume;
mod watch;

use std::sync::Arc;

pub use console::functions::{key_waiting, read_key};
pub use context::{
    Inheritance, check_directory, current_directory, full_path, guest_path, read_name, set_current_directory,
    set_standard_handle, set_up, standard_handle,
};
pub use control::{lock_range, unlock_range};
pub use copy::copy_file;
pub use create::create_file;
pub use disk::{Metadata, Pattern, Search, in_memory};
pub use file::{File, FileKind};
pub use manage::{create_directory, delete_file, metadata, move_file, remove_directory, set_attributes};
pub use names::{search, searches_current_directory, standard_search_path, temporary_folder};
pub use pipe::functions::create_pipe;
pub use port::{Packet, Port};
pub use request::{Done, Notice, Overlapped};
pub use transfer::overlapped_result;

use super::Process;
use super::api::{Family, Result, Success};
use super::codes::Status;
use super::object::{Handle, Object, downcast};

pub const FAMILIES: &[Family] = &[
    console::functions::WIN32,
    console::screen::WIN32,
    control::NT,
    control::WIN32,
    copy::WIN32,
    create::NT,
    create::WIN32,
    find::NT,
    find::WIN32,
    information::NT,
    information::WIN32,
    manage::NT,
    manage::WIN32,
    mapping::NT,
    mapping::WIN32,
    names::NT,
    names::WIN32,
    native_port::NT,
    pipe::functions::NT,
    pipe::functions::WIN32,
    port::WIN32,
    profile::WIN32,
    transfer::NT,
    transfer::WIN32,
    volume::NT,
    volume::WIN32,
    watch::NT,
    watch::WIN32,
];

/// The file behind a handle, or behind one of the `STD_*_HANDLE` numbers, which Windows takes in its place.
pub fn file(process: &Process, handle: Handle) -> Result<Arc<File>> {
    match console::functions::standard_index(handle.0 as u32) {
        Some(index) => object(process, standard_handle(process, index)?),
        None => object(process, handle),
    }
}

pub(super) fn object<T: Object>(process: &Process, handle: Handle) -> Result<Arc<T>> {
    Ok(downcast(process.handles().get(handle)?).ok_or(Status::OBJECT_TYPE_MISMATCH)?)
}

/// For the functions that close only one kind of handle.
fn close<T: Object>(process: &Process, handle: Handle) -> Result<Success> {
    object::<T>(process, handle)?;
    process.handles().close(handle).map(|()| Success)
}

fn add_handle(process: &Process, object: impl Object, inherit: bool) -> Result<Handle> {
    process.handles().insert(Arc::new(object), inherit)
}
