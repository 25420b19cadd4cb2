//! The members of `exception`, its kin and `type_info`, which programs from Visual C++ 6 and the driver kit import.
//!
//! Each has two decorated names, the 32-bit one first.

use super::metadata::{Class, describe};
use super::rtti::{TypeData, TypeDescriptor, type_name};
use super::standard::{Message, Object, destroy_message};
use crate::cpu::reg::RCX;
use crate::memory::{Memory, PageFault, Ptr, Width};
use crate::windows::api::{Argument, Arguments, Family, Result, exports};
use crate::windows::crt::MSVCRT;
use crate::windows::{Thread, heap};

pub const CLASSES: Family = exports! { stdcall in MSVCRT:
    "??0exception@@QAE@XZ" | "??0exception@@QEAA@XZ" = construct_empty;
    "??0exception@@QAE@ABQBDH@Z" | "??0exception@@QEAA@AEBQEBDH@Z" = construct_borrowing;
    "??0exception@@QAE@ABQBD@Z" | "??0exception@@QEAA@AEBQEBD@Z" = construct_indirectly<EXCEPTION>;
    "??0bad_cast@@QAE@ABQBD@Z" | "??0bad_cast@@QEAA@AEBQEBD@Z" | "??0bad_cast@@AAE@PBQBD@Z"
        | "??0bad_cast@@AEAA@PEBQEBD@Z" = construct_indirectly<BAD_CAST>;
    "??0bad_cast@@QAE@PBD@Z" | "??0bad_cast@@QEAA@PEBD@Z" = construct<BAD_CAST>;
    "??0bad_typeid@@QAE@PBD@Z" | "??0bad_typeid@@QEAA@PEBD@Z" = construct<BAD_TYPEID>;
    "??0__non_rtti_object@@QAE@PBD@Z" | "??0__non_rtti_object@@QEAA@PEBD@Z" = construct<NON_RTTI_OBJECT>;
    "??0exception@@QAE@ABV0@@Z" | "??0exception@@QEAA@AEBV0@@Z" = construct_copy<EXCEPTION>;
    "??0bad_cast@@QAE@ABV0@@Z" | "??0bad_cast@@QEAA@AEBV0@@Z" = construct_copy<BAD_CAST>;
    "??0bad_typeid@@QAE@ABV0@@Z" | "??0bad_typeid@@QEAA@AEBV0@@Z" = construct_copy<BAD_TYPEID>;
    "??0__non_rtti_object@@QAE@ABV0@@Z" | "??0__non_rtti_object@@QEAA@AEBV0@@Z" = construct_copy<NON_RTTI_OBJECT>;
    "??1exception@@UAE@XZ" | "??1exception@@UEAA@XZ" | "??1bad_cast@@UAE@XZ" | "??1bad_cast@@UEAA@XZ"
        | "??1bad_typeid@@UAE@XZ" | "??1bad_typeid@@UEAA@XZ" | "??1__non_rtti_object@@UAE@XZ"
        | "??1__non_rtti_object@@UEAA@XZ" = destroy;
    "??4exception@@QAEAAV0@ABV0@@Z" | "??4exception@@QEAAAEAV0@AEBV0@@Z" | "??4bad_cast@@QAEAAV0@ABV0@@Z"
        | "??4bad_cast@@QEAAAEAV0@AEBV0@@Z" | "??4bad_typeid@@QAEAAV0@ABV0@@Z" | "??4bad_typeid@@QEAAAEAV0@AEBV0@@Z"
        | "??4__non_rtti_object@@QAEAAV0@ABV0@@Z" | "??4__non_rtti_object@@QEAAAEAV0@AEBV0@@Z" = assign;
    "??_Eexception@@UAEPAXI@Z" | "??_Gexception@@UAEPAXI@Z" | "??_Ebad_cast@@UAEPAXI@Z" | "??_Gbad_cast@@UAEPAXI@Z"
        | "??_Ebad_typeid@@UAEPAXI@Z" | "??_Gbad_typeid@@UAEPAXI@Z" | "??_E__non_rtti_object@@UAEPAXI@Z"
        | "??_G__non_rtti_object@@UAEPAXI@Z" = delete;
    "?what@exception@@UBEPBDXZ" | "?what@exception@@UEBAPEBDXZ" = what;
    "??1type_info@@UAE@XZ" | "??1type_info@@UEAA@XZ" = forget_name;
    "??8type_info@@QBEHABV0@@Z" | "??8type_info@@QEBAHAEBV0@@Z" = is_same_type<true>;
    "??9type_info@@QBEHABV0@@Z" | "??9type_info@@QEBAHAEBV0@@Z" = is_same_type<false>;
    "?before@type_info@@QBEHABV1@@Z" | "?before@type_info@@QEBAHAEBV1@@Z" = comes_before;
    "?name@type_info@@QBEPBDXZ" | "?name@type_info@@QEBAPEBDXZ" = readable_name;
    "?raw_name@type_info@@QBEPBDXZ" | "?raw_name@type_info@@QEBAPEBDXZ" = decorated_name;
};

const KINDS: [Class; 4] = [Class::Exception, Class::BadCast, Class::BadTypeid, Class::NonRttiObject];
const EXCEPTION: usize = 0;
const BAD_CAST: usize = 1;
const BAD_TYPEID: usize = 2;
const NON_RTTI_OBJECT: usize = 3;

/// The object of a member function. It is in RCX in both widths, but counts as an argument only on x64.
#[derive(Clone, Copy)]
struct This;

impl Argument for This {
    const STACK_BYTES: u16 = 0;

    fn from_bits(_: u64, _: Width) -> Self {
        Self
    }

    fn describe(&self, _: &Memory) -> String {
        "this".into()
    }

    fn take(arguments: &mut Arguments) -> Result<Self, PageFault> {
        if arguments.memory().width().is_64() { Ptr::<u8>::take(arguments).map(|_| Self) } else { Ok(Self) }
    }
}

impl This {
    fn get<T>(self, thread: &Thread) -> Ptr<T> {
        Ptr::new(thread.width().truncate(thread.cpu.gpr[RCX]))
    }

    fn message(self, thread: &Thread) -> Ptr<Message> {
        Object::message(self.get(thread), thread.width())
    }

    fn type_data(self, thread: &Thread) -> Ptr<TypeData> {
        TypeDescriptor::data(self.get(thread), thread.width())
    }

    fn initialize(self, thread: &Thread, kind: usize, message: Message) -> Result<Ptr<Object>> {
        let object = Object { vtable: describe(thread, KINDS[kind])?.vtable, message: message.copied(thread)? };
        self.get(thread).write(thread.memory(), object)?;
        Ok(self.get(thread))
    }
}

fn construct_empty(thread: &mut Thread, this: This) -> Result<Ptr<Object>> {
    this.initialize(thread, EXCEPTION, Message::default())
}

fn construct_borrowing(thread: &mut Thread, this: This, text: Ptr<Ptr>, _tag: u32) -> Result<Ptr<Object>> {
    this.initialize(thread, EXCEPTION, Message { text: text.read(thread.memory())?, is_owned: 0 })
}

fn construct<const KIND: usize>(thread: &mut Thread, this: This, text: Ptr) -> Result<Ptr<Object>> {
    this.initialize(thread, KIND, Message { text, is_owned: 1 })
}

fn construct_indirectly<const KIND: usize>(thread: &mut Thread, this: This, text: Ptr<Ptr>) -> Result<Ptr<Object>> {
    construct::<KIND>(thread, this, text.read(thread.memory())?)
}

fn construct_copy<const KIND: usize>(thread: &mut Thread, this: This, other: Ptr<Object>) -> Result<Ptr<Object>> {
    this.initialize(thread, KIND, other.read(thread.memory())?.message)
}

fn destroy(thread: &mut Thread, this: This) -> Result<()> {
    destroy_message(thread, this.message(thread))
}

fn assign(thread: &mut Thread, this: This, other: Ptr<Object>) -> Result<Ptr<Object>> {
    let copy = other.read(thread.memory())?.message.copied(thread)?;
    destroy(thread, this)?;
    this.message(thread).write(thread.memory(), copy)?;
    Ok(this.get(thread))
}

/// The destructor in the virtual table. The length of an array is in the word before it.
fn delete(thread: &mut Thread, this: This, flags: u32) -> Result<Ptr<Object>> {
    const FREE: u32 = 1;
    const ARRAY: u32 = 2;
    let (first, width) = (this.get::<Object>(thread), thread.width());
    let block = first.address().wrapping_sub(if flags & ARRAY == 0 { 0 } else { width.bytes() });
    let count = if flags & ARRAY == 0 { 1 } else { thread.memory().read::<u32>(block)? };
    for index in 0..count.into() {
        destroy_message(thread, Object::message(first.at(index, width), width))?;
    }
    if flags & FREE != 0 {
        heap::free(&thread.process, block)?;
    }
    Ok(Ptr::new(block))
}

fn what(thread: &mut Thread, this: This) -> Result<Ptr> {
    let text = |object: Ptr<Object>| -> Result<Ptr> { Ok(object.read(thread.memory())?.message.text) };
    let unknown = || text(Ptr::new(describe(thread, Class::Exception)?.thrown.object));
    text(this.get(thread))?.non_null().map_or_else(unknown, Ok)
}

fn forget_name(thread: &mut Thread, this: This) -> Result<()> {
    let cache = TypeData::readable_name(this.type_data(thread), thread.width());
    if let Some(name) = cache.read(thread.memory())?.non_null() {
        heap::free(&thread.process, name.address().wrapping_sub(thread.width().bytes()))?;
        cache.write(thread.memory(), Ptr::NULL)?;
    }
    Ok(())
}

fn is_same_type<const SAME: bool>(thread: &mut Thread, this: This, other: Ptr<TypeDescriptor>) -> Result<bool> {
    Ok(TypeDescriptor::same(thread.memory(), this.get(thread), other)? == SAME)
}

fn comes_before(thread: &mut Thread, this: This, other: Ptr<TypeDescriptor>) -> Result<bool> {
    Ok(TypeDescriptor::name(this.get(thread), thread.memory())? < TypeDescriptor::name(other, thread.memory())?)
}

fn readable_name(thread: &mut Thread, this: This) -> Result<Ptr> {
    type_name(thread, this.type_data(thread), Ptr::NULL)
}

fn decorated_name(thread: &mut Thread, this: This) -> Result<Ptr> {
    Ok(TypeData::decorated_name(this.type_data(thread), thread.width()))
}
