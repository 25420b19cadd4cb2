//! What a compiler would emit for the runtime's own exception classes: virtual tables, RTTI and throw information.

use super::Base;
use super::rtti::{BaseClass, Displacement, Hierarchy, Locator};
use super::standard::{Message, Object};
use super::thrown::{Catchable, ThrowInfo, Thrown};
use crate::loader::pe::layout::ALLOCATION_GRANULARITY;
use crate::memory::{Backing, Origin, PAGE_SIZE, Place, Protection, Ptr, RegionKind, Value, Width, Word};
use crate::windows::api::Result;
use crate::windows::codes::Error;
use crate::windows::{Thread, library};

#[derive(Clone, Copy)]
pub enum Class {
    Exception,
    BadCast,
    BadTypeid,
    NonRttiObject,
}

impl Class {
    /// Its name and those of its bases, then the message with which the runtime throws it.
    fn facts(self) -> (&'static [&'static str], &'static str) {
        match self {
            Self::Exception => (&["exception"], "Unknown exception"),
            Self::BadCast => (&["bad_cast", "exception"], "Bad dynamic_cast!"),
            Self::BadTypeid => (&["bad_typeid", "exception"], "Attempted a typeid of nullptr pointer!"),
            Self::NonRttiObject => (&["__non_rtti_object", "bad_typeid", "exception"], "No type information"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Description {
    pub vtable: Word,
    /// A constant object, which owns nothing and so serves every throw.
    pub thrown: Thrown,
}

/// Each class once it has been needed: in `std`, and then as msvcrt has it, outside any namespace.
#[derive(Default)]
struct Built(parking_lot::Mutex<[[Option<Description>; 4]; 2]>);

/// The memory that is being filled for one class.
struct Page {
    address: u64,
    width: Width,
    bytes: Vec<u8>,
}

const SAME_PLACE: Displacement = Displacement { offset: 0, table_pointer: -1, table_entry: 0 };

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

    fn add_field<T: Value>(&mut self, value: T) -> u32 {
        let address = self.add(value);
        self.field(address)
    }

    fn add_list(&mut self, fields: impl IntoIterator<Item = u32>) -> u32 {
        let address = self.append(&fields.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>());
        self.field(address)
    }

    fn descriptor(&mut self, name: &str, namespace: &str) -> u32 {
        let header = vec![0; 2 * self.width.bytes() as usize];
        let address = self.append(&[&header, format!(".?AV{name}@{namespace}@\0").as_bytes()].concat());
        self.field(address)
    }

    /// `lineage` is the descriptors of the class and its bases.
    fn vtable(&mut self, lineage: &[u32], [destructor, what]: [u64; 2]) -> Word {
        let count = lineage.len() as u32;
        let class =
            |(contained, &descriptor)| BaseClass { descriptor, contained, displacement: SAME_PLACE, attributes: 0 };
        let classes: Vec<u32> = (0..count).rev().zip(lineage).map(|it| self.add_field(class(it))).collect();
        let classes = self.add_list(classes);
        let hierarchy = self.add_field(Hierarchy { count, classes, ..Hierarchy::default() });
        let is_relative = self.width.is_64().into();
        let locator = self.add(Locator { is_relative, descriptor: lineage[0], hierarchy, ..Locator::default() });
        self.bytes.extend(self.field(locator).to_le_bytes());
        Word(self.add([locator, destructor, what].map(Word)) + self.width.bytes())
    }

    fn throw_info(&mut self, descriptors: &[u32]) -> Ptr<ThrowInfo> {
        let size = Object::size(self.width) as u32;
        let view = |&descriptor| Catchable { descriptor, displacement: SAME_PLACE, size, ..Catchable::default() };
        let views: Vec<u32> = descriptors.iter().map(|descriptor| self.add_field(view(descriptor))).collect();
        let catchables = self.add_list([views.len() as u32].into_iter().chain(views));
        Ptr::new(self.add(ThrowInfo { catchables, ..ThrowInfo::default() }))
    }

    /// A destructor and `what`, for objects that own nothing.
    fn plain_methods(&mut self) -> [u64; 2] {
        // `mov eax, ecx; ret 4` and `mov eax, [ecx + 4]; ret`, and their 64-bit equivalents.
        let destructor = self.append(self.width.pick(&[0x8b, 0xc1, 0xc2, 4, 0][..], &[0x48, 0x8b, 0xc1, 0xc3]));
        [destructor, self.append(self.width.pick(&[0x8b, 0x41, 4, 0xc3][..], &[0x48, 0x8b, 0x41, 8, 0xc3]))]
    }
}

fn build(thread: &Thread, class: Class, in_msvcrt: bool) -> Result<Description> {
    let (place, origin) = (Place::anywhere(ALLOCATION_GRANULARITY), Origin::new(RegionKind::System, "C++ runtime"));
    // It is writable because a descriptor caches its readable name.
    let mapped =
        thread.memory().map(place, PAGE_SIZE, Protection::READ_EXECUTE | Protection::WRITE, Backing::Zeros, origin);
    let address = mapped.map_err(|_| Error::NOT_ENOUGH_MEMORY)?;
    let (mut page, (names, message)) = (Page { address, width: thread.width(), bytes: Vec::new() }, class.facts());
    // Programs of different ages catch these classes by either name.
    let namespaces = if in_msvcrt { ["", "std@"] } else { ["std@", ""] };
    let spellings = namespaces.into_iter().flat_map(|namespace| names.iter().map(move |name| (name, namespace)));
    let descriptors: Vec<u32> = spellings.map(|(name, namespace)| page.descriptor(name, namespace)).collect();
    let export = |name| library::builtin_export(&thread.process, "msvcrt", name).filter(|_| in_msvcrt);
    let methods = export("??_Eexception@@UAEPAXI@Z").zip(export("?what@exception@@UBEPBDXZ"));
    let methods = methods.map_or_else(|| page.plain_methods(), Into::into);
    let vtable = page.vtable(&descriptors[..names.len()], methods);
    let text = Ptr::new(page.append(&[message.as_bytes(), b"\0"].concat()));
    let object = page.add(Object { vtable, message: Message { text, is_owned: 0 } });
    let thrown = Thrown { object, info: page.throw_info(&descriptors), base: page.base() };
    thread.memory().patch(page.address, &page.bytes)?;
    Ok(Description { vtable, thrown })
}

/// The class as the DLL whose function is being called has it.
pub fn describe(thread: &Thread, class: Class) -> Result<Description> {
    let in_msvcrt = library::builtin_range(&thread.process, "msvcrt").is_some_and(|it| it.contains(&thread.cpu.rip));
    let slot = &mut thread.process.state::<Built>().0.lock()[usize::from(in_msvcrt)][class as usize];
    Ok(*slot.insert(slot.map_or_else(|| build(thread, class, in_msvcrt), Ok)?))
}
