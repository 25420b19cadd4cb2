//! shell32 and userenv: splitting a command line, and where the user's folders are.

use zerocopy::IntoBytes;

use super::guid::{Guid, GuidBytes};
use super::hresult::Hresult;
use super::{allocate, allocate_text, free, variable, write_counting_zero};
use crate::guest_struct;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Char, Failure, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::io::path;
use crate::windows::object::Handle;
use crate::windows::text::{Buffer, wide, write_terminated};
use crate::windows::{Thread, child, crt, environment, io};

const SHELL32: &[&str] = &["shell32"];
const USERENV: &[&str] = &["userenv"];

const PROGRAMS_ONLY: &str = "opens programs and batch files; no other kind of file has an application";

pub const SHELL: Family = exports! { stdcall in SHELL32:
    CommandLineToArgvW = split_command_line;
    SHGetKnownFolderPath = known_folder, partial("knows the common folders, and does not create them");
    SHGetFolderPathA / SHGetFolderPathW = numbered_folder, partial("knows the common folders, and does not create them");
    SHGetSpecialFolderPathA / SHGetSpecialFolderPathW = special_folder, partial("as SHGetFolderPath");
    SHCreateDirectoryExA / SHCreateDirectoryExW = create_folders;
    ShellExecuteA / ShellExecuteW = execute, partial(PROGRAMS_ONLY);
    ShellExecuteExA / ShellExecuteExW = execute_request, partial(PROGRAMS_ONLY);
    IsUserAnAdmin = is_administrator;
};

pub const PROFILE: Family = exports! { stdcall in USERENV:
    GetUserProfileDirectoryA / GetUserProfileDirectoryW = profile_directory;
    GetProfilesDirectoryA / GetProfilesDirectoryW = profiles_directory;
    CreateEnvironmentBlock = copy_environment, partial("always gives the caller's own variables");
    DestroyEnvironmentBlock = free_environment;
};

const NO_ASSOCIATION: Error = Error(1155);
const MAX_PATH: u32 = 260;
/// The rest of a `CSIDL` is flags.
const FOLDER_NUMBER: u32 = 0xff;
/// The guest's private temporary folder, which it can always write to.
const DEFAULT_PROFILE: &str = r"Z:\tmp";

/// A folder's `KNOWNFOLDERID`, its `CSIDL`, the variable that names it, and where it is otherwise. `~` is the profile.
type Folder = (u128, Option<u32>, &'static str, &'static str);

const FOLDERS: &[Folder] = &[
    (0x5e6c858f_0e22_4760_9afe_ea3317b67173, Some(0x28), "", "~"),
    (0x3eb685db_65f9_4cf6_a03a_e3ef65729f3d, Some(0x1a), "APPDATA", r"~\AppData\Roaming"),
    (0xf1b32785_6fba_4fcf_9d55_7b8e7f157091, Some(0x1c), "LOCALAPPDATA", r"~\AppData\Local"),
    (0xa520a1a4_1780_4ff6_bd18_167343c5af16, None, "", r"~\AppData\LocalLow"),
    (0xb4bfcc3a_db2c_424c_b029_7fe99a87c641, Some(0x00), "", r"~\Desktop"),
    (0xb4bfcc3a_db2c_424c_b029_7fe99a87c641, Some(0x10), "", r"~\Desktop"),
    (0xfdd39ad0_238f_46af_adb4_6c85480369c7, Some(0x05), "", r"~\Documents"),
    (0x374de290_123f_4565_9164_39c4925e467b, None, "", r"~\Downloads"),
    (0x4bd8d571_6d19_48d3_be97_422220080e43, Some(0x0d), "", r"~\Music"),
    (0x33e28130_4e1e_4676_835a_98395c3bc3bb, Some(0x27), "", r"~\Pictures"),
    (0x18989b1d_99b5_455b_841c_ab7c74e4ddfc, Some(0x0e), "", r"~\Videos"),
    (0x62ab5d82_fdc1_4dc3_a9dd_070d1d495d97, Some(0x23), "ProgramData", r"C:\ProgramData"),
    (0xdfdf76a2_c82a_4d63_906a_5644ac457385, None, "PUBLIC", r"C:\Users\Public"),
    (0x905e63b6_c1bf_494e_b29c_65b732d3d21a, Some(0x26), "ProgramFiles", r"C:\Program Files"),
    (0x6d809377_6af0_444b_8957_a3773f02200e, None, "ProgramW6432", r"C:\Program Files"),
    (0x7c5a40ef_a0fb_4bfc_874a_c0f2e0b9fa8e, Some(0x2a), "ProgramFiles(x86)", r"C:\Program Files (x86)"),
    (0xf7f1ed05_9f6d_47a2_aaae_29d317c6f066, Some(0x2b), "CommonProgramFiles", r"C:\Program Files\Common Files"),
    (0xfd228cb7_ae11_4ae3_864c_16f3910ab8fe, Some(0x14), "", r"C:\Windows\Fonts"),
    (0xf38bf404_1d43_42f2_9305_67de0b28fc23, Some(0x24), "", path::WINDOWS_FOLDER),
    (0x1ac14e77_02e7_4e5d_b744_2eb1ae5198b7, Some(0x25), "", path::SYSTEM_FOLDER),
];

fn profile(thread: &Thread) -> String {
    variable(thread, "USERPROFILE").unwrap_or_else(|| DEFAULT_PROFILE.into())
}

fn locate(thread: &Thread, wanted: impl Fn(&Folder) -> bool) -> Option<String> {
    let &(_, _, name, default) = FOLDERS.iter().find(|folder| wanted(folder))?;
    let named = (!name.is_empty()).then(|| variable(thread, name)).flatten();
    Some(named.unwrap_or_else(|| default.replace('~', &profile(thread))))
}

fn known_folder(
    thread: &mut Thread,
    id: Ptr<GuidBytes>,
    _flags: u32,
    _token: Handle,
    result: Ptr<Ptr<u16>>,
) -> Result<Hresult> {
    let id = Guid::from_bytes(id.read(thread.memory())?);
    result.write(thread.memory(), Ptr::NULL)?;
    let folder = locate(thread, |folder| folder.0 == id.0).ok_or(Error::FILE_NOT_FOUND)?;
    result.write(thread.memory(), allocate_text(thread, &folder)?)?;
    Ok(Hresult::OK)
}

fn numbered_folder<C: Char>(
    thread: &mut Thread,
    _window: Word,
    number: u32,
    _token: Handle,
    _flags: u32,
    buffer: Ptr<C>,
) -> Result<Hresult> {
    let folder = locate(thread, |folder| folder.1 == Some(number & FOLDER_NUMBER)).ok_or(Error::INVALID_PARAMETER)?;
    Buffer(buffer, MAX_PATH).write_or_fail(thread, &wide(&folder)).map(|_| Hresult::OK)
}

fn special_folder<C: Char>(
    thread: &mut Thread,
    window: Word,
    buffer: Ptr<C>,
    number: u32,
    _create: bool,
) -> Result<Success> {
    numbered_folder(thread, window, number, Handle::NULL, 0, buffer).map(|_| Success)
}

fn is_administrator(_: &mut Thread) -> Result<bool> {
    Ok(false)
}

fn profile_directory<C: Char>(thread: &mut Thread, _token: Handle, buffer: Ptr<C>, size: Ptr<u32>) -> Result<Success> {
    write_counting_zero(thread, buffer, size, &profile(thread))
}

fn profiles_directory<C: Char>(thread: &mut Thread, buffer: Ptr<C>, size: Ptr<u32>) -> Result<Success> {
    write_counting_zero(thread, buffer, size, super::path_text::parent(&profile(thread)))
}

fn copy_environment(thread: &mut Thread, result: Ptr<Ptr>, _token: Handle, _inherit: bool) -> Result<Success> {
    result.write(thread.memory(), allocate(thread, environment::variables(&thread.process)?.to_block().as_bytes())?)?;
    Ok(Success)
}

fn free_environment(thread: &mut Thread, block: Ptr) -> Result<Success> {
    free(thread, block).map(|()| Success)
}

guest_struct! {
    /// `SHELLEXECUTEINFO`. The texts are the verb, the file, the arguments and the folder.
    struct Request { size: u32, flags: u32, window: Word, texts: [Ptr; 4], show: u32, outcome: Word, unused: [Word; 5], process: Handle }
}

/// Returns a handle to the process.
fn open_program<C: Char>(thread: &mut Thread, [verb, file, arguments, folder]: [Str<C>; 4]) -> Result<Handle> {
    let [verb, file, arguments] =
        [io::read_name(thread, verb)?, io::read_name(thread, file)?, io::read_name(thread, arguments)?];
    if !verb.is_empty() && !verb.eq_ignore_ascii_case("open") {
        return Err(NO_ASSOCIATION.into());
    }
    let command_line = path::to_units(format!("\"{}\" {arguments}", file.trim_matches('"')).trim_end());
    let current_directory = Some(io::read_name(thread, folder)?).filter(|folder| !folder.is_empty());
    let started = child::spawn(thread, child::Spawn { command_line, current_directory, ..<_>::default() })?;
    thread.process.handles().close(started.thread).map(|()| started.process)
}

/// Anything above 32 is a success.
fn outcome(result: &Result<Handle>) -> Word {
    Word(match result {
        Ok(_) => 33,
        Err(Failure::Error(Error::FILE_NOT_FOUND)) => Error::FILE_NOT_FOUND.0.into(),
        Err(_) => 31,
    })
}

fn execute<C: Char>(
    thread: &mut Thread,
    _window: Word,
    verb: Str<C>,
    file: Str<C>,
    arguments: Str<C>,
    folder: Str<C>,
    _: u32,
) -> Result<Word> {
    let result = open_program(thread, [verb, file, arguments, folder]);
    let outcome = outcome(&result);
    match result {
        Ok(process) => thread.process.handles().close(process).map(|()| outcome),
        Err(Failure::Error(_) | Failure::Status(_)) => Ok(outcome),
        Err(other) => Err(other),
    }
}

fn execute_request<C: Char>(thread: &mut Thread, pointer: Ptr<Request>) -> Result<Success> {
    const KEEPS_PROCESS: u32 = 0x40;
    let request = pointer.read(thread.memory())?;
    let result = open_program::<C>(thread, request.texts.map(|text| Str(text.cast())));
    Request::outcome(pointer, thread.width()).write(thread.memory(), outcome(&result))?;
    match request.flags & KEEPS_PROCESS {
        0 => thread.process.handles().close(result?)?,
        _ => Request::process(pointer, thread.width()).write(thread.memory(), result?)?,
    }
    Ok(Success)
}

/// Makes the folders above it too.
fn create_folders<C: Char>(thread: &mut Thread, _window: Word, name: Str<C>, _security: Ptr) -> Result<Error> {
    let name = io::read_name(thread, name)?;
    if super::path_text::is_relative(&name) {
        return Ok(Error::BAD_PATHNAME);
    }
    let name = name.trim_end_matches(path::is_separator);
    // Most of them exist, and any other failure shows at the last.
    name.match_indices(path::is_separator)
        .for_each(|(end, _)| drop(io::create_directory(&thread.process, &name[..end])));
    io::create_directory(&thread.process, name).map(|_| Error::SUCCESS)
}

/// One block holds the pointers and then the texts. An empty line stands for the program's own path.
fn split_command_line(thread: &mut Thread, line: Str<u16>, count: Ptr<u32>) -> Result<Ptr<Ptr<u16>>> {
    if count.is_null() {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let line = line.units(thread.memory())?;
    let arguments: Vec<Vec<u16>> = if line.is_empty() {
        thread.machine.modules.read().iter().take(1).map(|program| wide(&path::to_windows(&program.path))).collect()
    } else {
        crt::split_command_line(&line, true).into_iter().map(|argument| argument.text).collect()
    };
    let (memory, width) = (thread.memory(), thread.width());
    let table_size = (arguments.len() + 1) * width.bytes() as usize;
    let text_size: usize = arguments.iter().map(|argument| 2 * (argument.len() + 1)).sum();
    let table = allocate::<Ptr<u16>>(thread, &vec![0; table_size + text_size])?;
    let mut text = table.byte_add(table_size as u64).cast();
    for (index, argument) in (0..).zip(&arguments) {
        table.at(index, width).write(memory, text)?;
        write_terminated(memory, text, argument)?;
        text = text.at(argument.len() as u64 + 1, width);
    }
    count.write(memory, arguments.len() as u32)?;
    Ok(table)
}
