//! Images that are loaded only for their resources. They are not modules, and the low bits of their handles say so.

use std::sync::Arc;

use parking_lot::Mutex;

use super::load::refuse;
use super::name::DllName;
use super::search_path::LoadFlags;
use super::{Handle, loader};
use crate::loader::pe::{SearchPath, map_for_reading, unmap};
use crate::machine::Module;
use crate::memory::Ptr;
use crate::windows::api::Result;
use crate::windows::{Process, Thread};

const DATA_FILE: u64 = 1;
const IMAGE_MAPPING: u64 = 2;

#[derive(Default)]
struct DataFiles(Mutex<Vec<(Handle, Arc<Module>)>>);

/// `None` if there is no file to map, because the DLL is loaded already, built in or missing.
pub fn load(thread: &Thread, name: &DllName, search: &SearchPath, flags: LoadFlags) -> Result<Option<Handle>> {
    if name.loaded(&thread.process).is_ok() {
        return Ok(None);
    }
    let file = loader(&thread.process).find_file(name.request(), search);
    let Some(file) = file.map_err(|error| refuse(thread, error))? else { return Ok(None) };
    let image = map_for_reading(thread.memory(), &file).map_err(|error| refuse(thread, error))?;
    let tag = if flags.contains(LoadFlags::AS_IMAGE_RESOURCE) { IMAGE_MAPPING } else { DATA_FILE };
    let handle = Ptr::new(image.base | tag);
    thread.process.state::<DataFiles>().0.lock().push((handle, image.into()));
    Ok(Some(handle))
}

pub fn find(process: &Process, handle: Handle) -> Option<Arc<Module>> {
    process.state::<DataFiles>().0.lock().iter().find(|file| file.0 == handle).map(|file| file.1.clone())
}

/// False if the handle is not one of these.
pub fn free(thread: &Thread, handle: Handle) -> bool {
    let freed = thread.process.state::<DataFiles>().0.lock().extract_if(.., |file| file.0 == handle).next();
    freed.map(|(_, image)| unmap(thread.memory(), &image)).is_some()
}
