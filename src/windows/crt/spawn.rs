//! Starting other programs: `_spawn`, `_exec`, `system` and `_popen`.
//!
//! A function is generic over `SEARCH`, the `p` of its name, and `ENVIRONMENT`, the `e`.

use super::descriptor::open::{O_NOINHERIT, O_WRONLY, adopt};
use super::descriptor::{self, O_BINARY, O_TEXT};
use super::errors::{EBADF, ECHILD, EINVAL, ENOENT, Nullable, Posix, attempt, errno, invalid, require};
use super::exit::exit_at_once;
use super::pure::unit::Unit;
use super::runtime::Crt;
use super::stream::{self, File};
use super::variables::Strings;
use super::{CRT, environment, text};
use crate::memory::{Ptr, SignedWord};
use crate::windows::api::{Family, Result, Str, Task, VarArgs, exports};
use crate::windows::child::{self, Spawn};
use crate::windows::environment::Variables;
use crate::windows::io::{self, path};
use crate::windows::object::Handle;
use crate::windows::{Thread, shell};

pub const FAMILY: Family = exports! { cdecl in CRT:
    _spawnv / _wspawnv = spawn<false, false>;
    _spawnve / _wspawnve = spawn<false, true>;
    _spawnvp / _wspawnvp = spawn<true, false>;
    _spawnvpe / _wspawnvpe = spawn<true, true>;
    _spawnl / _wspawnl = spawn_listed<false, false>;
    _spawnle / _wspawnle = spawn_listed<false, true>;
    _spawnlp / _wspawnlp = spawn_listed<true, false>;
    _spawnlpe / _wspawnlpe = spawn_listed<true, true>;
    _execv / _wexecv = execute<false, false>;
    _execve / _wexecve = execute<false, true>;
    _execvp / _wexecvp = execute<true, false>;
    _execvpe / _wexecvpe = execute<true, true>;
    _execl / _wexecl = execute_listed<false, false>;
    _execle / _wexecle = execute_listed<false, true>;
    _execlp / _wexeclp = execute_listed<true, false>;
    _execlpe / _wexeclpe = execute_listed<true, true>;
    _cwait = wait_for_child;
    system / _wsystem = run_command;
    _popen / _wpopen = open_command;
    _pclose = close_command;
};

const P_WAIT: u32 = 0;
const P_OVERLAY: u32 = 2;
const P_DETACH: u32 = 4;

/// The child inherits the descriptors. `replaced` is one of them that it gets another handle for.
fn start(thread: &mut Thread, mut spawn: Spawn, replaced: Option<(usize, Handle)>) -> Result<Handle> {
    let crt = Crt::of(thread)?;
    (spawn.inherit_handles, spawn.runtime_data) = (true, descriptor::bequest(thread, &crt, replaced));
    let index = replaced.map_or(0, |(index, _)| index);
    let own = io::standard_handle(&thread.process, index)?;
    io::set_standard_handle(&thread.process, index, replaced.map_or(own, |(_, handle)| handle))?;
    let spawned = child::spawn(thread, spawn);
    io::set_standard_handle(&thread.process, index, own)?;
    let spawned = spawned?;
    thread.process.handles().close(spawned.thread)?;
    Ok(spawned.process)
}

/// Waits for a child, closes its handle, and returns its exit code.
fn reap(thread: &mut Thread, child: Handle) -> Result<i32> {
    if attempt(child::exit_code(&thread.process, child))?.is_none() || child == Handle::INVALID {
        return errno(ECHILD);
    }
    Ok(child::reap(thread, child)? as i32)
}

fn read_names<U: Unit>(thread: &mut Thread, list: Strings<U>) -> Result<Vec<Vec<u16>>> {
    let names = text::read_list(thread.memory(), list)?;
    names.iter().map(|name| Ok(path::to_units(&text::decode_name(thread, name)?))).collect()
}

fn find_program(thread: &mut Thread, name: &str, search: bool) -> Result<String> {
    let listed = if search && !name.contains(path::is_separator) { environment::value(thread, "PATH")? } else { None };
    let folders = format!(".;{}", listed.unwrap_or_default());
    let mut found = [".com", ".exe", ".bat", ".cmd"]
        .into_iter()
        .filter_map(|suffix| io::search(&thread.process, &folders, name, suffix, false));
    found.next().map_or(errno(ENOENT), Ok)
}

/// The arguments are joined as they are: quoting is the caller's business.
async fn spawn<U: Unit, const SEARCH: bool, const ENVIRONMENT: bool>(
    task: &mut Task,
    mode: u32,
    name: Str<U>,
    arguments: Strings<U>,
    variables: Strings<U>,
) -> Result<Posix<SignedWord>> {
    let name = text::read_name(task, name)?;
    require(task, mode <= P_DETACH && !name.is_empty() && !arguments.is_null())?;
    let command_line = read_names(task, arguments)?.join(&u16::from(b' '));
    let mut spawn = Spawn { application: Some(find_program(task, &name, SEARCH)?), command_line, ..Spawn::default() };
    if ENVIRONMENT && !variables.is_null() {
        let environment = spawn.environment.insert(Variables::default());
        for entry in read_names(task, variables)? {
            let equals = entry.iter().skip(1).position(|unit| unit.is(b'=')).map(|index| index + 1);
            equals.inspect(|&equals| environment.set(&entry[..equals], Some(&entry[equals + 1..])));
        }
    }
    let child = start(task, spawn, None)?;
    Ok(Posix(SignedWord(match mode {
        P_WAIT => reap(task, child)?.into(),
        P_OVERLAY => exit_at_once(task, 0).await.map(|()| 0)?,
        P_DETACH => task.process.handles().close(child).map(|_| 0)?,
        _ => child.0 as i64,
    })))
}

/// The variable arguments already lie in memory as an array. The environment follows the null that ends them.
async fn spawn_listed<U: Unit, const SEARCH: bool, const ENVIRONMENT: bool>(
    task: &mut Task,
    mode: u32,
    name: Str<U>,
    VarArgs(mut list): VarArgs,
) -> Result<Posix<SignedWord>> {
    let arguments = Ptr::new(list.0);
    while !list.next::<Ptr>(task.memory())?.is_null() {}
    spawn::<U, SEARCH, ENVIRONMENT>(task, mode, name, arguments, list.next(task.memory())?).await
}

async fn execute<U: Unit, const SEARCH: bool, const ENVIRONMENT: bool>(
    task: &mut Task,
    name: Str<U>,
    arguments: Strings<U>,
    variables: Strings<U>,
) -> Result<Posix<SignedWord>> {
    spawn::<U, SEARCH, ENVIRONMENT>(task, P_OVERLAY, name, arguments, variables).await
}

async fn execute_listed<U: Unit, const SEARCH: bool, const ENVIRONMENT: bool>(
    task: &mut Task,
    name: Str<U>,
    list: VarArgs,
) -> Result<Posix<SignedWord>> {
    spawn_listed::<U, SEARCH, ENVIRONMENT>(task, P_OVERLAY, name, list).await
}

fn wait_for_child(thread: &mut Thread, status: Ptr<i32>, child: Handle) -> Result<Posix<Handle>> {
    let code = reap(thread, child)?;
    status.write_optional(thread.memory(), code)?;
    Ok(Posix(child))
}

fn start_command(thread: &mut Thread, command: &str, replaced: Option<(usize, Handle)>) -> Result<Handle> {
    let named = environment::value(thread, "COMSPEC")?.filter(|shell| io::metadata(&thread.process, shell).is_ok());
    let line = format!("\"{}\" /c {command}", named.unwrap_or_else(shell::path));
    start(thread, Spawn { command_line: path::to_units(&line), ..Spawn::default() }, replaced)
}

/// A null command asks whether there is a shell.
fn run_command<U: Unit>(thread: &mut Thread, command: Str<U>) -> Result<Posix> {
    if command.is_null() {
        return Ok(Posix(true.into()));
    }
    let command = text::read_name(thread, command)?;
    start_command(thread, &command, None).and_then(|child| reap(thread, child)).map(Posix)
}

fn open_command<U: Unit>(thread: &mut Thread, command: Str<U>, mode: Str<U>) -> Result<Nullable<File>> {
    let (command, mode) = (text::read_name(thread, command)?, text::read_name(thread, mode)?);
    let (reader, writer) = match mode.as_str() {
        "r" | "rt" | "rb" | "w" | "wt" | "wb" => io::create_pipe(&thread.process, 0, false)?,
        _ => return invalid(thread, EINVAL),
    };
    let (ours, end, index, direction) =
        if mode.starts_with('r') { (reader, writer, 1, 0) } else { (writer, reader, 0, O_WRONLY) };
    let flags = direction | O_NOINHERIT | if mode.ends_with('b') { O_BINARY } else { O_TEXT };
    let file = adopt(thread, ours, flags).and_then(|number| stream::open::wrap(thread, number.0, flags))?;
    let theirs = descriptor::inheritable_copy(thread, end)?;
    let child = start_command(thread, &command, Some((index, theirs)));
    for handle in [end, theirs] {
        thread.process.handles().close(handle)?;
    }
    let child = child.or_else(|failure| stream::open::close(thread, file).and(Err(failure)))?;
    Crt::of(thread)?.streams.lock().children.push((file, child));
    Ok(Posix(file))
}

fn close_command(thread: &mut Thread, file: Ptr<File>) -> Result<Posix> {
    let taken = Crt::of(thread)?.streams.lock().children.extract_if(.., |(known, _)| *known == file).last();
    let Some((_, child)) = taken else { return errno(EBADF) };
    attempt(stream::open::close(thread, file))?;
    reap(thread, child).map(Posix)
}
