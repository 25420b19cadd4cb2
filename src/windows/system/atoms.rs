//! A process's atom table, which gives numbers to strings. Older GCC runtimes share data between modules through it.
//!
//! It serves as the global table too, which is therefore not shared with other processes.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, exports};
use crate::windows::codes::Error;
use crate::windows::text::{Buffer, equal_ignoring_case, wide};

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    AddAtomA / AddAtomW | GlobalAddAtomA / GlobalAddAtomW = look_up<true>;
    DeleteAtom | GlobalDeleteAtom = delete;
    FindAtomA / FindAtomW | GlobalFindAtomA / GlobalFindAtomW = look_up<false>;
    GetAtomNameA / GetAtomNameW | GlobalGetAtomNameA / GlobalGetAtomNameW = get_name;
};

/// The atoms below this stand for themselves, and are named `#123`.
const FIRST_STRING_ATOM: u16 = 0xc000;
const MAX_LENGTH: usize = 255;

/// Each atom's name, and how often it has been added.
#[derive(Default)]
struct Atoms(Mutex<BTreeMap<u16, (Vec<u16>, u64)>>);

fn integer_atom(number: u16) -> Result<u16> {
    Ok((1..FIRST_STRING_ATOM).contains(&number).then_some(number).ok_or(Error::INVALID_PARAMETER)?)
}

pub fn look_up<C: Char, const ADD: bool>(thread: &mut Thread, name: Str<C>) -> Result<u16> {
    if let Ok(number) = name.0.address().try_into() {
        return integer_atom(number);
    }
    let name = name.wide(thread)?;
    if let Some(number) = String::from_utf16_lossy(&name).strip_prefix('#').and_then(|digits| digits.parse().ok()) {
        return integer_atom(number);
    }
    if !(1..=MAX_LENGTH).contains(&name.len()) {
        return Err(if name.is_empty() { Error::INVALID_NAME } else { Error::INVALID_PARAMETER }.into());
    }
    let mut atoms = thread.process.state::<Atoms>().0.lock();
    let known = atoms.iter().find(|(_, entry)| equal_ignoring_case(&entry.0, &name)).map(|(&atom, _)| atom);
    if !ADD {
        return Ok(known.ok_or(Error::FILE_NOT_FOUND)?);
    }
    let unused = || (FIRST_STRING_ATOM..=u16::MAX).find(|atom| !atoms.contains_key(atom));
    let atom = known.or_else(unused).ok_or(Error::NOT_ENOUGH_MEMORY)?;
    atoms.entry(atom).or_insert((name, 0)).1 += 1;
    Ok(atom)
}

/// Returns the atom if it does not exist.
fn delete(thread: &mut Thread, atom: u16) -> Result<u16> {
    let mut atoms = thread.process.state::<Atoms>().0.lock();
    match atoms.get_mut(&atom) {
        Some((_, 1)) => drop(atoms.remove(&atom)),
        Some((_, count)) => *count -= 1,
        None if atom < FIRST_STRING_ATOM => {}
        None => return Ok(thread.set_last_error(Error::INVALID_HANDLE).map(|()| atom)?),
    }
    Ok(0)
}

fn get_name<C: Char>(thread: &mut Thread, atom: u16, buffer: Ptr<C>, capacity: u32) -> Result<u32> {
    let name = match atom {
        ..FIRST_STRING_ATOM => wide(&format!("#{}", integer_atom(atom)?)),
        _ => thread.process.state::<Atoms>().0.lock().get(&atom).ok_or(Error::INVALID_HANDLE)?.0.clone(),
    };
    let (length, whole) = Buffer(buffer, capacity).write_truncated(thread, &name)?;
    Ok(whole.then_some(length).ok_or(Error::MORE_DATA)?)
}
