//! The runtime's copy of the environment: a narrow and a wide table in guest memory, each made when first needed.

use super::errors::{Code, DONE, EINVAL, ERANGE, Posix, errno, require};
use super::pure::unit::Unit;
use super::runtime::Crt;
use super::text::{self, Capacity};
use super::variables::{Strings, for_unit};
use super::{CRT, MSVCRT, UCRT, allocator, locks};
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, Result, Str, exports};
use crate::windows::io::path;
use crate::windows::text::{from_wide, to_wide};
use crate::windows::{Thread, environment as system, heap};

pub const FAMILIES: [Family; 3] = [
    exports! { cdecl in CRT:
        getenv / _wgetenv = get;
        getenv_s / _wgetenv_s = get_into;
        _putenv / _wputenv = put;
        _putenv_s / _wputenv_s = set;
        __p__environ / __p__wenviron = table_variable;
    },
    exports! { cdecl in MSVCRT: _get_environ / _get_wenviron = get_table; },
    exports! { cdecl in UCRT:
        _dupenv_s / _wdupenv_s = get_copy;
        _initialize_narrow_environment / _initialize_wide_environment = initialize;
        _get_initial_narrow_environment / _get_initial_wide_environment = initial_table;
    },
];

fn variable<U: Unit>(crt: &Crt) -> Ptr<Strings<U>> {
    for_unit::<U, _>(crt.variables.environment, crt.variables.wide_environment)
}

fn initial_variable<U: Unit>(crt: &Crt) -> Ptr<Strings<U>> {
    for_unit::<U, _>(crt.variables.initial_environment, crt.variables.initial_wide_environment)
}

fn locked<T>(thread: &mut Thread, body: impl FnOnce(&mut Thread, &Crt) -> Result<T>) -> Result<T> {
    let crt = Crt::of(thread)?;
    locks::holding(thread, locks::section(thread, &crt, locks::ENVIRONMENT), |thread| body(thread, &crt))
}

/// It leaves out the hidden variables, whose names start with `=`.
pub fn table<U: Unit>(thread: &Thread, crt: &Crt) -> Result<Strings<U>> {
    if let Some(table) = variable(crt).read(thread.memory())?.non_null() {
        return Ok(table);
    }
    let block = system::variables(&thread.process)?.to_block();
    let visible = block.split(|&unit| unit == 0).filter(|entry| entry.first().is_some_and(|first| !first.is(b'=')));
    let table =
        allocator::duplicate_list(thread, &visible.map(|it| from_wide(&thread.process, it)).collect::<Vec<_>>())?;
    variable(crt).write(thread.memory(), table)?;
    initial_variable(crt).write(thread.memory(), table)?;
    Ok(table)
}

fn initialize<U: Unit>(thread: &mut Thread) -> Result<Posix> {
    locked(thread, |thread, crt| table::<U>(thread, crt)).map(|_| Posix(0))
}

fn table_variable<U: Unit>(thread: &mut Thread) -> Result<Ptr<Strings<U>>> {
    initialize::<U>(thread)?;
    Ok(variable(&*Crt::of(thread)?))
}

fn get_table<U: Unit>(thread: &mut Thread, out: Ptr<Strings<U>>) -> Result<()> {
    let table = locked(thread, |thread, crt| table::<U>(thread, crt))?;
    Ok(out.write(thread.memory(), table)?)
}

fn initial_table<U: Unit>(thread: &mut Thread) -> Result<Strings<U>> {
    locked(thread, |thread, crt| table::<U>(thread, crt).and_then(|_| Ok(initial_variable(crt).read(thread.memory())?)))
}

fn entries<U: Unit>(thread: &Thread, table: Strings<U>) -> Result<Vec<Ptr<U>>> {
    let entries = (0..).map(|index| table.at(index, thread.width()).read(thread.memory()));
    Ok(entries.take_while(|entry| !entry.as_ref().is_ok_and(|entry| entry.is_null())).collect::<Result<_, _>>()?)
}

fn position<U: Unit>(thread: &Thread, entries: &[Ptr<U>], name: &[U]) -> Result<Option<usize>> {
    let fold = |unit: &U| if unit.code() < 0x80 { unit.ascii().to_ascii_uppercase().into() } else { *unit };
    for (index, entry) in entries.iter().enumerate() {
        let start = thread.memory().read_string::<U>(entry.address(), name.len() as u64 + 1)?;
        if start.iter().map(fold).eq(name.iter().map(fold).chain([b'='.into()])) {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

fn find<U: Unit>(thread: &Thread, crt: &Crt, name: &[U]) -> Result<Option<Ptr<U>>> {
    let entries = entries(thread, table(thread, crt)?)?;
    Ok(position(thread, &entries, name)?.map(|index| text::advance(entries[index], name.len() as u64 + 1)))
}

/// A variable that the runtime itself needs.
pub fn value(thread: &mut Thread, name: &str) -> Result<Option<String>> {
    let value = locked(thread, |thread, crt| {
        // msvcrt's programs can tell whether the wide table has been made.
        Ok(match variable::<u16>(crt).read(thread.memory())?.is_null() {
            true => find(thread, crt, name.as_bytes())?.map(|value| Str(value).wide(thread)),
            false => find(thread, crt, &path::to_units(name))?.map(|value| Str(value).wide(thread)),
        })
    })?;
    Ok(value.transpose()?.as_deref().map(path::from_units))
}

fn get<U: Unit>(thread: &mut Thread, name: Str<U>) -> Result<Ptr<U>> {
    require(thread, !name.is_null())?;
    let name = name.units(thread.memory())?;
    Ok(locked(thread, |thread, crt| find(thread, crt, &name))?.unwrap_or_default())
}

/// The value, and in `size` its length with the terminator, or zero.
fn get_sized<U: Unit>(thread: &mut Thread, name: Str<U>, size: Ptr<Word>) -> Result<Option<Vec<U>>> {
    let value = get(thread, name)?.non_null().map(|value| Str(value).units(thread.memory())).transpose()?;
    size.write_optional(thread.memory(), Word(value.as_ref().map_or(0, |value| value.len() as u64 + 1)))?;
    Ok(value)
}

fn get_into<U: Unit>(
    thread: &mut Thread,
    size: Ptr<Word>,
    to: Ptr<U>,
    capacity: Capacity,
    name: Str<U>,
) -> Result<Code> {
    require(thread, !size.is_null() && (!to.is_null() || capacity.0 == 0))?;
    let value = get_sized(thread, name, size)?.unwrap_or_default();
    let fits = (value.len() as u64) < capacity.0;
    if capacity.0 > 0 {
        text::write(thread.memory(), to, if fits { &value } else { &[] })?;
    }
    Ok(Code(if fits || capacity.0 == 0 { 0 } else { ERANGE }))
}

fn get_copy<U: Unit>(thread: &mut Thread, out: Ptr<Ptr<U>>, size: Ptr<Word>, name: Str<U>) -> Result<Code> {
    require(thread, !out.is_null())?;
    let copy = get_sized(thread, name, size)?.map(|value| allocator::duplicate(thread, &value)).transpose()?;
    out.write(thread.memory(), copy.unwrap_or_default())?;
    DONE
}

/// Changes one table, if it has been made. The first change moves it, since `main`'s `envp` must stay as it was.
fn update<U: Unit>(thread: &Thread, crt: &Crt, name: &[u16], value: &[u16]) -> Result<()> {
    let (memory, process) = (thread.memory(), &thread.process);
    let Some(old) = variable::<U>(crt).read(memory)?.non_null() else { return Ok(()) };
    let mut entries = entries(thread, old)?;
    let place =
        position(thread, &entries, &from_wide(process, name))?.map_or(entries.len()..entries.len(), |at| at..at + 1);
    let entry = from_wide(process, &[name, &[b'='.into()], value].concat());
    // The old string stays: `getenv`'s callers, and the initial table, may still point to it.
    entries.splice(place, (!value.is_empty()).then(|| allocator::duplicate(thread, &entry)).transpose()?);
    entries.push(Ptr::NULL);
    let size = entries.len() as u64 * thread.width().bytes();
    let ours = old != initial_variable(crt).read(memory)? && heap::size(process, old.address()).is_ok();
    let new = Strings::new(if ours {
        heap::reallocate(process, old.address(), size)?
    } else {
        allocator::allocate(thread, size)?
    });
    (0..).zip(entries).try_for_each(|(index, entry)| new.at(index, thread.width()).write(memory, entry))?;
    Ok(variable(crt).write(memory, new)?)
}

/// An empty value removes the variable. Child processes see the change too.
fn assign<U: Unit>(thread: &mut Thread, name: &[U], value: &[U]) -> Result<()> {
    const LONGEST: usize = 32_767;
    require(thread, name.len() < LONGEST && value.len() < LONGEST)?;
    if name.is_empty() {
        return errno(EINVAL);
    }
    let (name, value) = (to_wide(&thread.process, name), to_wide(&thread.process, value));
    locked(thread, |thread, crt| {
        system::set(&thread.process, &name, Some(&value[..]).filter(|value| !value.is_empty()))?;
        update::<u8>(thread, crt, &name, &value)?;
        update::<u16>(thread, crt, &name, &value)
    })
}

fn put<U: Unit>(thread: &mut Thread, entry: Str<U>) -> Result<Posix> {
    let entry = text::read_optional(thread.memory(), entry)?;
    let Some(equals) = U::find(&entry, b'='.into()) else { return errno(EINVAL) };
    assign(thread, &entry[..equals], &entry[equals + 1..]).map(|()| Posix(0))
}

fn set<U: Unit>(thread: &mut Thread, name: Str<U>, value: Str<U>) -> Result<Code> {
    require(thread, !name.is_null() && !value.is_null())?;
    assign(thread, &name.units(thread.memory())?, &value.units(thread.memory())?).and(DONE)
}
