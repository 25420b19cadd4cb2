//! The parts of `std::exception` that the runtime supplies: its message, and the two kinds that it throws itself.

use super::super::VCRUNTIME;
use super::Base;
use super::rtti::Displacement;
use super::thrown::{Catchable, ThrowInfo, Thrown};
use crate::guest_struct;
use crate::loader::pe::layout::ALLOCATION_GRANULARITY;
use crate::memory::{Backing, Origin, PAGE_SIZE, Place, Protection, Ptr, RegionKind, Value, Width, Word};
use crate::windows::api::{Family, Result, Task, exports};
use crate::windows::codes::Error;
use crate::windows::{Thread, heap};

pub const STD_EXCEPTION: Family = exports! { cdecl in VCRUNTIME:
    __std_exception_copy = copy_message;
    __std_exception_destroy = destroy_message;
};

guest_struct! {
    /// `__std_exception_data`.
    struct Message {
        text: Ptr,
        is_owned: u8,
    }

    struct Object {
        vtable: Word,
        message: Message,
    }
}

fn copy_message(thread: &mut Thread, from: Ptr<Message>, to: Ptr<Message>) -> Result<()> {
    let mut message = from.read(thread.memory())?;
    if message.text.is_null() {
        message.is_owned = 0;
    } else if message.is_owned != 0 {
        let size = thread.memory().read_string::<u8>(message.text.address(), u64::MAX)?.len() as u64 + 1;
        let copy = heap::allocate(&thread.process, size)?;
        thread.memory().copy(copy, message.text.address(), size)?;
        message.text = Ptr::new(copy);
    }
    Ok(to.write(thread.memory(), message)?)
}

fn destroy_message(thread: &mut Thread, pointer: Ptr<Message>) -> Result<()> {
    let message = pointer.read(thread.memory())?;
    if message.is_owned != 0 {
        heap::free(&thread.process, message.text.address())?;
    }
    Ok(pointer.write(thread.memory(), Message::default())?)
}

#[derive(Clone, Copy)]
pub enum StandardException {
    BadCast,
    BadTypeid,
}

/// Each kind, once it has been thrown.
#[derive(Default)]
struct Built(parking_lot::Mutex<[Option<Thrown>; 2]>);

/// A page that is filled with what a compiler would emit for one class.
struct Page {
    address: u64,
    width: Width,
    bytes: Vec<u8>,
}

impl Page {
    fn append(&mut self, bytes: &[u8]) -> u64 {
        // Starts after a gap, since an RVA of 0 means null.
        self.bytes.resize((self.bytes.len() + 1).next_multiple_of(8), 0);
        let address = self.address + self.bytes.len() as u64;
        self.bytes.extend(bytes);
        address
    }

    fn add<T: Value>(&mut self, value: T) -> u64 {
        let mut bytes = vec![0; T::size(self.width) as usize];
        value.encode(&mut bytes, self.width);
        self.append(&bytes)
    }

    fn base(&self) -> Base {
        Base(self.width.pick(0, self.address))
    }

    fn field(&self, address: u64) -> u32 {
        (address - self.base().0) as u32
    }

    fn catchable(&mut self, name: &str) -> u32 {
        let header = vec![0; 2 * self.width.bytes() as usize];
        let descriptor = self.append(&[&header, name.as_bytes(), b"\0"].concat());
        let catchable = self.add(Catchable {
            descriptor: self.field(descriptor),
            displacement: Displacement { offset: 0, table_pointer: -1, table_entry: 0 },
            size: Object::size(self.width) as u32,
            ..Catchable::default()
        });
        self.field(catchable)
    }

    /// Returns the object and its `ThrowInfo`. It owns nothing, so one constant object serves every throw.
    fn class(&mut self, name: &str, message: &str) -> (u64, Ptr<ThrowInfo>) {
        // `mov eax, ecx; ret 4` and `mov eax, [ecx + 4]; ret`, and their 64-bit equivalents.
        let destructor = self.append(self.width.pick(&[0x8b, 0xc1, 0xc2, 4, 0][..], &[0x48, 0x8b, 0xc1, 0xc3]));
        let what = self.append(self.width.pick(&[0x8b, 0x41, 4, 0xc3][..], &[0x48, 0x8b, 0x41, 8, 0xc3]));
        let vtable = Word(self.add([Word(destructor), Word(what)]));
        let text = Ptr::new(self.append(&[message.as_bytes(), b"\0"].concat()));
        let object = self.add(Object { vtable, message: Message { text, is_owned: 0 } });
        let catchables = [2, self.catchable(name), self.catchable(".?AVexception@std@@")];
        let catchables = self.add(catchables);
        (object, Ptr::new(self.add(ThrowInfo { catchables: self.field(catchables), ..ThrowInfo::default() })))
    }
}

fn build(thread: &Thread, kind: StandardException) -> Result<Thrown> {
    let (place, origin) = (Place::anywhere(ALLOCATION_GRANULARITY), Origin::new(RegionKind::System, "C++ runtime"));
    let mapped = thread.memory().map(place, PAGE_SIZE, Protection::READ_EXECUTE, Backing::Zeros, origin);
    let mut page =
        Page { address: mapped.map_err(|_| Error::NOT_ENOUGH_MEMORY)?, width: thread.width(), bytes: Vec::new() };
    let (object, info) = match kind {
        StandardException::BadCast => page.class(".?AVbad_cast@std@@", "Bad dynamic_cast!"),
        StandardException::BadTypeid => page.class(".?AVbad_typeid@std@@", "Attempted a typeid of nullptr pointer!"),
    };
    thread.memory().patch(page.address, &page.bytes)?;
    Ok(Thrown { object, info, base: page.base() })
}

pub async fn throw_standard(task: &mut Task, kind: StandardException) -> Result<()> {
    let thrown = {
        let slot = &mut task.process.state::<Built>().0.lock()[kind as usize];
        *slot.insert(slot.map_or_else(|| build(task, kind), Ok)?)
    };
    thrown.raise(task).await
}
