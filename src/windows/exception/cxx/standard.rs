//! The parts of `std::exception` that the runtime supplies: its message, and the two kinds that it throws itself.

use super::super::VCRUNTIME;
use super::metadata::{Class, describe};
use crate::guest_struct;
use crate::memory::{Ptr, Word};
use crate::windows::api::{Family, Result, Task, exports};
use crate::windows::{Thread, heap};

pub const STD_EXCEPTION: Family = exports! { cdecl in VCRUNTIME:
    __std_exception_copy = copy_message;
    __std_exception_destroy = destroy_message;
};

guest_struct! {
    /// `__std_exception_data`.
    pub struct Message {
        pub text: Ptr,
        pub is_owned: u8,
    }

    pub struct Object {
        pub vtable: Word,
        pub message: Message,
    }
}

impl Message {
    /// A message that is owned gets its own copy of the text.
    pub fn copied(self, thread: &Thread) -> Result<Self> {
        if self.text.is_null() || self.is_owned == 0 {
            return Ok(Self { is_owned: 0, ..self });
        }
        let mut text = thread.memory().read_string::<u8>(self.text.address(), u64::MAX)?;
        text.push(0);
        Ok(Self { text: Ptr::new(heap::allocate_bytes(&thread.process, &text)?), ..self })
    }
}

fn copy_message(thread: &mut Thread, from: Ptr<Message>, to: Ptr<Message>) -> Result<()> {
    let message = from.read(thread.memory())?.copied(thread)?;
    Ok(to.write(thread.memory(), message)?)
}

pub fn destroy_message(thread: &mut Thread, pointer: Ptr<Message>) -> Result<()> {
    let message = pointer.read(thread.memory())?;
    if message.is_owned != 0 {
        heap::free(&thread.process, message.text.address())?;
    }
    Ok(pointer.write(thread.memory(), Message::default())?)
}

pub async fn throw_standard(task: &mut Task, class: Class) -> Result<()> {
    describe(task, class)?.thrown.raise(task).await
}
