//! Debugging information that `objcopy --only-keep-debug` has moved to a file of its own.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection};

use crate::fs::FileView;
use crate::host::MappedFile;
use crate::loader::map_whole;
use crate::machine::Module;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// Looks where gdb does, in the guest's view, and accepts only a file of the same build.
pub(super) fn find(files: &FileView, module: &Module) -> Option<MappedFile> {
    let image = object::File::parse(module.image.data()).ok().filter(|_| !module.built_in)?;
    let (id, link) = (build_id(&image), debug_link(&image));
    let by_id = id.and_then(<[u8]>::split_first).map(|(first, rest)| {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        PathBuf::from(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{rest}.debug"))
    });
    let folder = module.path.parent()?;
    let folders =
        [folder.to_owned(), folder.join(".debug"), Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").ok()?)];
    let by_link = link.into_iter().flat_map(|(name, _)| folders.iter().map(move |folder| folder.join(name)));
    let is_same_build = |file: &MappedFile| match id {
        Some(_) => object::File::parse(&**file).is_ok_and(|file| build_id(&file) == id),
        None => link.is_some_and(|(_, checksum)| crc32fast::hash(file) == checksum),
    };
    let candidates = by_id.into_iter().chain(by_link).filter(|path| *path != module.path);
    candidates.filter_map(|path| map_whole(files, &path).ok()).find(is_same_build)
}

fn build_id<'a>(file: &object::File<'a>) -> Option<&'a [u8]> {
    file.build_id().ok()?
}

/// The file's name and CRC-32. MinGW's images have the same section as ELF files.
fn debug_link<'a>(file: &object::File<'a>) -> Option<(&'a OsStr, u32)> {
    let data = file.section_by_name(".gnu_debuglink")?.data().ok()?;
    let name = data.split(|&byte| byte == 0).next()?;
    let checksum = data.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
    Some((Path::new(OsStr::from_bytes(name)).file_name()?, u32::from_le_bytes(*checksum)))
}
