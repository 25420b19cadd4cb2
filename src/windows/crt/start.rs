//! What happens before `main`: the DLL's own set-up, then the calls that a program's start-up code makes.

use super::errors::{self, Code, DONE, require};
use super::pure::arguments::{self, Argument};
use super::pure::unit::{Unit, is_separator};
use super::runtime::Crt;
use super::variables::{Strings, for_unit};
use super::{CRT, MSVCRT, UCRT, VCRUNTIME, allocator, calendar, descriptor, double_byte, environment, stream, text};
use crate::loader::pe::layout::{Peb, ProcessParameters, UnicodeString, WINDOWS_VERSION};
use crate::memory::Ptr;
use crate::windows::api::{Family, Result, Str, Task, exports};
use crate::windows::text::from_wide;
use crate::windows::{self, Thread, io};

pub const FAMILIES: [Family; 4] = [
    exports! { cdecl in CRT:
        _initterm = run_initializers<false>;
        _initterm_e = run_initializers<true>;
        _get_pgmptr / _get_wpgmptr = program_path;
    },
    exports! { cdecl in MSVCRT:
        __set_app_type = set_app_type;
        __get_app_type = app_type;
        __getmainargs / __wgetmainargs = main_arguments;
    },
    exports! { cdecl in UCRT:
        _set_app_type = set_app_type;
        _query_app_type = app_type;
        _configure_narrow_argv / _configure_wide_argv = configure_arguments;
        _get_narrow_winmain_command_line / _get_wide_winmain_command_line = line_after_program;
        _crt_debugger_hook = mark;
    },
    exports! { cdecl in VCRUNTIME: __telemetry_main_invoke_trigger | __telemetry_main_return_trigger = mark; },
];

/// The `DllMain` of a built-in DLL, if it is a C runtime.
pub fn attach(thread: &mut Thread, dll: &str) -> Result<()> {
    let Some(crt) = Crt::named(thread, dll)? else { return Ok(()) };
    crt.settings.started.replace(thread.machine.world.clock.monotonic().as_millis() as u64);
    descriptor::inherit(
        thread,
        &crt,
        &read_counted(thread, ProcessParameters::runtime_data(parameters(thread)?, thread.width()))?,
    )?;
    stream::open::initialize(thread, &crt)?;
    publish_command_line::<u8>(thread, &crt)?;
    publish_command_line::<u16>(thread, &crt)?;
    crt.variables.error_count.write(thread.memory(), errors::MESSAGES.len() as i32 - 1)?;
    if !crt.is_ucrt {
        publish_data_exports(thread, &crt)?;
    }
    Ok(())
}

fn parameters(thread: &Thread) -> Result<Ptr<ProcessParameters>> {
    Ok(Peb::process_parameters(Ptr::new(thread.process.peb), thread.width()).read(thread.memory())?.cast())
}

fn read_counted<U: Unit>(thread: &Thread, field: Ptr<UnicodeString>) -> Result<Vec<U>> {
    let counted = field.read(thread.memory())?;
    Ok(thread.memory().read_vec(counted.buffer.address(), u64::from(counted.length) / U::SIZE)?)
}

/// A program can read these without calling anything first. The UCRT fills its own when they are asked for.
fn publish_data_exports(thread: &mut Thread, crt: &Crt) -> Result<()> {
    let (memory, variables) = (thread.memory(), &crt.variables);
    const PLATFORM_NT: u32 = 2;
    let (major, minor, build) = WINDOWS_VERSION;
    variables.windows_version.write(memory, major << 8 | minor)?;
    variables.windows_major.write(memory, major)?;
    variables.windows_minor.write(memory, minor)?;
    variables.windows_build.write(memory, build)?;
    variables.windows_platform.write(memory, PLATFORM_NT)?;
    variables.huge.write(memory, f64::INFINITY)?;
    variables.adjust_division.write(memory, false.into())?;
    errors::publish_messages(thread, crt)?;
    double_byte::classes::publish(thread, crt)?;
    calendar::zone::publish_default(thread, crt)?;
    environment::table::<u8>(thread, crt)?;
    publish_arguments::<u8>(thread, crt, false).map(drop)
}

fn command_line<U: Unit>(crt: &Crt) -> Ptr<Ptr<U>> {
    for_unit::<U, _>(crt.variables.command_line, crt.variables.wide_command_line)
}

fn program<U: Unit>(crt: &Crt) -> Ptr<Ptr<U>> {
    for_unit::<U, _>(crt.variables.program, crt.variables.wide_program)
}

fn publish_command_line<U: Unit>(thread: &Thread, crt: &Crt) -> Result<()> {
    let line = windows::environment::command_line(&thread.process)?;
    let path = read_counted(thread, ProcessParameters::image_path(parameters(thread)?, thread.width()))?;
    for (variable, text) in [(command_line::<U>(crt), line), (program(crt), path)] {
        variable.write(thread.memory(), allocator::duplicate(thread, &from_wide(&thread.process, &text))?)?;
    }
    Ok(())
}

fn program_path<U: Unit>(thread: &mut Thread, out: Ptr<Ptr<U>>) -> Result<Code> {
    require(thread, !out.is_null())?;
    let path = program(&*Crt::of(thread)?).read(thread.memory())?;
    out.write(thread.memory(), path)?;
    DONE
}

/// The files that an argument with wildcards names, in order; or else the argument itself.
fn expand<U: Unit>(thread: &mut Thread, Argument { text, quoted }: Argument<U>) -> Result<Vec<Vec<U>>> {
    if quoted || !text.iter().any(|unit| matches!(unit.ascii(), b'*' | b'?')) {
        return Ok(vec![text]);
    }
    let pattern = text::decode_name(thread, &text)?;
    let found = io::Search::new(&thread.process, &pattern).into_iter().flatten();
    let mut names: Vec<String> = found.map(|(name, _)| name).filter(|name| name != "." && name != "..").collect();
    names.sort_by_key(|name| name.to_lowercase());
    let folder = text.iter().rposition(|&unit| is_separator(unit) || unit.is(b':')).map_or(0, |last| last + 1);
    match names.is_empty() {
        true => Ok(vec![text]),
        false => names.iter().map(|name| Ok([&text[..folder], &text::encode_name(thread, name)?].concat())).collect(),
    }
}

fn publish_arguments<U: Unit>(thread: &mut Thread, crt: &Crt, wildcards: bool) -> Result<(i32, Strings<U>)> {
    let line = Str(command_line::<U>(crt).read(thread.memory())?).units(thread.memory())?;
    let mut words = Vec::new();
    for argument in arguments::split(&line, !crt.is_ucrt) {
        words.extend(if wildcards && !words.is_empty() { expand(thread, argument)? } else { vec![argument.text] });
    }
    let (count, list) = (words.len() as i32, allocator::duplicate_list(thread, &words)?);
    crt.variables.argc.write(thread.memory(), count)?;
    for_unit::<U, _>(crt.variables.argv, crt.variables.wide_argv).write(thread.memory(), list)?;
    Ok((count, list))
}

fn main_arguments<U: Unit>(
    thread: &mut Thread,
    argc: Ptr<i32>,
    argv: Ptr<Strings<U>>,
    envp: Ptr<Strings<U>>,
    wildcards: bool,
) -> Result<i32> {
    let crt = Crt::of(thread)?;
    let (count, list) = publish_arguments(thread, &crt, wildcards)?;
    let environment = environment::table(thread, &crt)?;
    argc.write(thread.memory(), count)?;
    argv.write(thread.memory(), list)?;
    envp.write(thread.memory(), environment)?;
    Ok(0)
}

fn configure_arguments<U: Unit>(thread: &mut Thread, mode: u32) -> Result<Code> {
    const NONE: u32 = 0;
    const EXPANDED: u32 = 2;
    require(thread, mode <= EXPANDED)?;
    let crt = Crt::of(thread)?;
    if mode == NONE { DONE } else { publish_arguments::<U>(thread, &crt, mode == EXPANDED).and(DONE) }
}

/// `WinMain`'s `lpCmdLine`.
fn line_after_program<U: Unit>(thread: &mut Thread) -> Result<Ptr<U>> {
    let start = command_line::<U>(&*Crt::of(thread)?).read(thread.memory())?;
    let (line, mut quoted) = (Str(start).units(thread.memory())?, false);
    let after_program = line.iter().skip_while(|unit| {
        quoted ^= unit.is(b'"');
        quoted || unit.ascii() > b' '
    });
    let rest = after_program.skip_while(|unit| unit.ascii() <= b' ').count();
    Ok(text::advance(start, (line.len() - rest) as u64))
}

/// Places for a debugger or a tracer to watch. They do nothing on Windows either.
fn mark(_: &mut Thread) -> Result<()> {
    Ok(())
}

fn set_app_type(thread: &mut Thread, kind: u32) -> Result<()> {
    Crt::of(thread)?.settings.app_type.replace(kind.into());
    Ok(())
}

fn app_type(thread: &mut Thread) -> Result<u32> {
    Ok(Crt::of(thread)?.settings.app_type.get() as u32)
}

/// Calls the functions of a table that the linker gathered: C initializers, which `CAN_FAIL`, or C++ constructors.
async fn run_initializers<const CAN_FAIL: bool>(task: &mut Task, first: Ptr<Ptr>, end: Ptr<Ptr>) -> Result<i32> {
    for entry in (first.address()..end.address()).step_by(task.width().bytes() as usize) {
        let function = task.memory().read_word(entry)?;
        if function != 0 {
            let status = task.call(function, &[]).await? as i32;
            if CAN_FAIL && status != 0 {
                return Ok(status);
            }
        }
    }
    Ok(0)
}
