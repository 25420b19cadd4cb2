//! Which file a command line means, and what kind of program it is.

use std::path::PathBuf;

use crate::image::Image;
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::io::{self, path};
use crate::windows::{library, shell};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GetBinaryTypeA / GetBinaryTypeW = get_binary_type;
};

/// The names that a command line may start with. Without quotes a space is ambiguous, so the shortest is tried first.
fn candidates(command_line: &str) -> Vec<&str> {
    if let Some(quoted) = command_line.strip_prefix('"') {
        return quoted.split('"').take(1).collect();
    }
    let ends = command_line.match_indices([' ', '\t']).map(|(at, _)| at).chain([command_line.len()]);
    ends.take_while(|&end| end <= io::flags::MAX_PATH * 4).map(|end| &command_line[..end]).collect()
}

/// An application name is a path as it stands. Only a name from the command line is searched for and completed.
/// Returns the program, and whether it is the command interpreter standing in for a batch file.
pub fn find(thread: &Thread, application: Option<&str>, command_line: &str) -> Result<(PathBuf, bool)> {
    let process = &thread.process;
    let name = match application {
        Some(name) => name.into(),
        None => {
            let folders = io::standard_search_path(thread, io::searches_current_directory(process))?;
            let search = |name| io::search(process, &folders, name, ".exe", false);
            candidates(command_line).into_iter().find_map(search).ok_or(Error::FILE_NOT_FOUND)?
        }
    };
    if io::metadata(process, &name)?.is_directory() {
        return Err(Error::ACCESS_DENIED.into());
    }
    let (full, is_script) = (io::full_path(process, &name)?, shell::is_script(&name));
    let is_in = |folder| full.eq_ignore_ascii_case(&path::join(folder, shell::FILE_NAME));
    match is_script || is_in(path::SYSTEM_FOLDER) || is_in(path::WOW64_FOLDER) {
        true => Ok((shell::path().into(), is_script)),
        false => Ok((io::guest_path(process, &name)?, false)),
    }
}

fn get_binary_type<C: Char>(thread: &mut Thread, name: Str<C>, kind: Ptr<u32>) -> Result<Success> {
    const SCS_32BIT_BINARY: u32 = 0;
    const SCS_64BIT_BINARY: u32 = 6;
    let (path, _) = find(thread, Some(&io::read_name(thread, name)?), "")?;
    let width = match library::open_program(&thread.machine.world, &path).map(|file| file.image) {
        Ok(Image::Pe(program)) if !program.is_dll() => program.width,
        _ => return Err(Error::BAD_EXE_FORMAT.into()),
    };
    kind.write(thread.memory(), width.pick(SCS_32BIT_BINARY, SCS_64BIT_BINARY))?;
    Ok(Success)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_unquoted_name_may_end_at_any_space() {
        assert_eq!(super::candidates(r"c:\my tools\a b"), [r"c:\my", r"c:\my tools\a", r"c:\my tools\a b"]);
        assert_eq!(super::candidates(r#""my tool" x"#), ["my tool"]);
    }
}
