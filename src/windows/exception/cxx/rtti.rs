//! `typeid` and `dynamic_cast`. The word before a class's virtual function table leads to its hierarchy.

use super::super::VCRUNTIME;
use super::super::record::Exception;
use super::Base;
use super::metadata::Class;
use super::standard::throw_standard;
use super::thrown::Thrown;
use crate::guest_struct;
use crate::memory::{Memory, PageFault, Ptr, Word};
use crate::windows::api::{Family, Result, Task, exports};
use crate::windows::{Thread, heap};

pub const RTTI: Family = exports! { cdecl in VCRUNTIME:
    __RTtypeid = type_of;
    __RTDynamicCast = dynamic_cast;
    __RTCastToVoid = cast_to_void;
    __AdjustPointer = adjust_pointer;
    _is_exception_typeof = is_exception_of_type;
    __std_type_info_compare = compare_types;
    __std_type_info_hash = hash_type;
    __std_type_info_name = type_name;
    __std_type_info_destroy_list = free_names;
};

const MAX_NAME: u64 = 4096;

mod attribute {
    pub const NOT_VISIBLE: u32 = 1;
    pub const AMBIGUOUS: u32 = 2;
    /// Not a public base of the class that it is listed under.
    pub const NOT_PUBLIC: u32 = 4;
}

guest_struct! {
    /// `type_info`.
    pub struct TypeDescriptor {
        pub vtable: Word,
        pub data: TypeData,
    }

    pub struct TypeData {
        /// Made on demand.
        pub readable_name: Ptr,
        /// The first character of the decorated name, a dot.
        pub decorated_name: u8,
    }

    /// `PMD`: how to get from an object to one of its bases.
    pub struct Displacement {
        pub offset: i32,
        /// Of the pointer to the table of virtual bases; negative if the base is not virtual.
        pub table_pointer: i32,
        pub table_entry: i32,
    }

    /// `RTTICompleteObjectLocator`.
    pub struct Locator {
        /// Nonzero if the addresses are RVAs, in which case the locator's own follows.
        pub is_relative: u32,
        /// Of this virtual table's pointer in the complete object.
        pub offset: u32,
        /// Where a further displacement is stored during construction; 0 if none is.
        pub construction_offset: u32,
        pub descriptor: u32,
        pub hierarchy: u32,
    }

    pub struct Hierarchy {
        pub signature: u32,
        pub attributes: u32,
        pub count: u32,
        /// The class itself, then its bases, depth first.
        pub classes: u32,
    }

    pub struct BaseClass {
        pub descriptor: u32,
        /// How many of the following entries are its own bases.
        pub contained: u32,
        pub displacement: Displacement,
        pub attributes: u32,
    }
}

impl TypeData {
    fn name(this: Ptr<Self>, memory: &Memory) -> Result<Vec<u8>, PageFault> {
        memory.read_string(Self::decorated_name(this, memory.width()).address(), MAX_NAME)
    }
}

impl TypeDescriptor {
    pub fn name(this: Ptr<Self>, memory: &Memory) -> Result<Vec<u8>, PageFault> {
        TypeData::name(Self::data(this, memory.width()), memory)
    }

    pub fn readable_name(this: Ptr<Self>, memory: &Memory) -> Result<String, PageFault> {
        Self::name(this, memory).map(|name| undecorate(&name))
    }

    /// Each module has its own descriptors, so types are the same if their names are.
    pub fn same(memory: &Memory, one: Ptr<Self>, other: Ptr<Self>) -> Result<bool, PageFault> {
        Ok(one == other || Self::name(one, memory)? == Self::name(other, memory)?)
    }
}

/// `.?AVwidget@ui@@` becomes `class ui::widget`. A name that makes no sense stays as it is.
fn undecorate(name: &[u8]) -> String {
    use msvc_demangler::{DemangleFlags, demangle};
    let name = String::from_utf8_lossy(name);
    // The demangler takes symbols, so present the type as that of a function's only parameter.
    let parameter = name.trim_start_matches('.').trim_start_matches("?A");
    let symbol = format!("?f@@YAX{parameter}@Z");
    let text = demangle(&symbol, DemangleFlags::SPACE_BEFORE_POINTER | DemangleFlags::WITH_PTR64).ok();
    let parameter = text.as_deref().and_then(|text| text.split_once('(')?.1.strip_suffix(')'));
    parameter.unwrap_or(&name).to_owned()
}

impl Displacement {
    pub fn apply(&self, memory: &Memory, object: u64) -> Result<u64, PageFault> {
        let mut base = object;
        if self.table_pointer >= 0 {
            base = object.wrapping_add_signed(self.table_pointer.into());
            let entry = memory.read_word(base)?.wrapping_add_signed(self.table_entry.into());
            base = base.wrapping_add_signed(memory.read::<i32>(entry)?.into());
        }
        Ok(memory.width().truncate(base.wrapping_add_signed(self.offset.into())))
    }
}

/// The most derived object around a polymorphic one.
struct Complete {
    address: u64,
    locator: Locator,
    base: Base,
}

/// One of the classes that an object is made of.
struct Part {
    class: BaseClass,
    address: u64,
}

impl Complete {
    fn around(memory: &Memory, object: u64) -> Result<Self, PageFault> {
        let at = memory.read_word(memory.read_word(object)?.wrapping_sub(memory.width().bytes()))?;
        let locator = Ptr::<Locator>::new(at).read(memory)?;
        let own_rva = || memory.read::<u32>(Locator::hierarchy(Ptr::new(at), memory.width()).address() + 4);
        let base = Base(if locator.is_relative == 0 { 0 } else { at.wrapping_sub(own_rva()?.into()) });
        let mut address = object.wrapping_sub(locator.offset.into());
        if locator.construction_offset != 0 {
            let extra: i32 = memory.read(object.wrapping_sub(locator.construction_offset.into()))?;
            address = address.wrapping_sub(i64::from(extra) as u64);
        }
        Ok(Self { address, locator, base })
    }

    fn parts(&self, memory: &Memory) -> Result<Vec<Part>, PageFault> {
        let hierarchy = self.base.pointer::<Hierarchy>(self.locator.hierarchy).read(memory)?;
        let part = |entry| {
            let class = self.base.pointer::<BaseClass>(entry).read(memory)?;
            Ok(Part { address: class.displacement.apply(memory, self.address)?, class })
        };
        memory.read_vec(self.base.address(hierarchy.classes), hierarchy.count.into())?.into_iter().map(part).collect()
    }

    /// The part of type `to` that a cast from the part of type `from` at `source` leads to.
    fn cast(
        &self,
        memory: &Memory,
        source: u64,
        from: Ptr<TypeDescriptor>,
        to: Ptr<TypeDescriptor>,
    ) -> Result<Option<u64>, PageFault> {
        let parts = self.parts(memory)?;
        let (mut sources, mut targets) = (Vec::new(), Vec::new());
        for (index, part) in parts.iter().enumerate() {
            let descriptor = self.base.pointer(part.class.descriptor);
            if part.address == source && TypeDescriptor::same(memory, descriptor, from)? {
                sources.push(index);
            }
            if TypeDescriptor::same(memory, descriptor, to)? {
                targets.push(index);
            }
        }
        let has = |index: usize, attributes: u32| parts[index].class.attributes & attributes != 0;
        let contains =
            |outer: usize, inner: usize| outer <= inner && inner - outer <= parts[outer].class.contained as usize;
        let is_public_base = |outer: usize, inner: usize| {
            contains(outer, inner)
                && !(outer + 1..=inner).any(|step| contains(step, inner) && has(step, attribute::NOT_PUBLIC))
        };
        let derived = targets.iter().filter(|&&target| sources.iter().any(|&source| is_public_base(target, source)));
        let mut derived: Vec<u64> = derived.map(|&target| parts[target].address).collect();
        derived.dedup();
        if let [only] = derived[..] {
            return Ok(Some(only));
        }
        // Across the hierarchy: up to the complete object, then down again.
        let source_is_public = sources.iter().any(|&source| is_public_base(0, source));
        let target = targets.into_iter().find(|&target| !has(target, attribute::NOT_VISIBLE | attribute::AMBIGUOUS));
        Ok(target.filter(|_| source_is_public).map(|target| parts[target].address))
    }
}

async fn type_of(task: &mut Task, object: Ptr) -> Result<Ptr<TypeDescriptor>> {
    if object.is_null() {
        throw_standard(task, Class::BadTypeid).await?;
    }
    let complete = Complete::around(task.memory(), object.address())?;
    Ok(complete.base.pointer(complete.locator.descriptor))
}

fn adjust_pointer(thread: &mut Thread, object: Ptr, displacement: Ptr<Displacement>) -> Result<Word> {
    Ok(Word(displacement.read(thread.memory())?.apply(thread.memory(), object.address())?))
}

fn is_exception_of_type(thread: &mut Thread, wanted: Ptr<TypeDescriptor>, pointers: Ptr<Exception>) -> Result<bool> {
    let record = pointers.read(thread.memory())?.record.read(thread.memory())?;
    Ok(Thrown::of(&record).map_or(Ok(false), |thrown| thrown.is_a(thread.memory(), wanted))?)
}

fn cast_to_void(thread: &mut Thread, object: Ptr) -> Result<Ptr> {
    if object.is_null() {
        return Ok(Ptr::NULL);
    }
    Ok(Ptr::new(Complete::around(thread.memory(), object.address())?.address))
}

/// `object` points to a virtual table's pointer, which is `vtable_offset` into the part of type `from`.
async fn dynamic_cast(
    task: &mut Task,
    object: Ptr,
    vtable_offset: i32,
    from: Ptr<TypeDescriptor>,
    to: Ptr<TypeDescriptor>,
    is_reference: bool,
) -> Result<Ptr> {
    if object.is_null() {
        return Ok(Ptr::NULL);
    }
    let source = object.address().wrapping_sub(i64::from(vtable_offset) as u64);
    let result = Complete::around(task.memory(), object.address())?.cast(task.memory(), source, from, to)?;
    if result.is_none() && is_reference {
        throw_standard(task, Class::BadCast).await?;
    }
    Ok(Ptr::new(result.unwrap_or(0)))
}

fn compare_types(thread: &mut Thread, one: Ptr<TypeData>, other: Ptr<TypeData>) -> Result<i32> {
    Ok(TypeData::name(one, thread.memory())?.cmp(&TypeData::name(other, thread.memory())?) as i32)
}

/// FNV-1a over the name after its dot.
fn hash_type(thread: &mut Thread, data: Ptr<TypeData>) -> Result<Word> {
    let width = thread.width();
    let (basis, prime) = width.pick((0x811c_9dc5, 0x0100_0193), (0xcbf2_9ce4_8422_2325, 0x0100_0000_01b3));
    let name = TypeData::name(data, thread.memory())?;
    let hash = name.iter().skip(1).fold(basis, |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(prime));
    Ok(Word(width.pick(hash, hash ^ hash >> 32)))
}

/// Each name is allocated behind a link of the module's `list`, if it has one, by which it is freed.
pub fn type_name(thread: &mut Thread, data: Ptr<TypeData>, list: Ptr<Ptr>) -> Result<Ptr> {
    let cache = TypeData::readable_name(data, thread.width());
    if let Some(name) = cache.read(thread.memory())?.non_null() {
        return Ok(name);
    }
    let text = undecorate(&TypeData::name(data, thread.memory())?) + "\0";
    let link_size = thread.width().bytes();
    let node = Ptr::<Ptr>::new(heap::allocate(&thread.process, link_size + text.len() as u64)?);
    let (memory, name) = (thread.memory(), node.byte_add(link_size).cast());
    node.write(memory, list.read_optional(memory)?.unwrap_or_default())?;
    memory.write_bytes(name.address(), text.as_bytes())?;
    list.write_optional(memory, node.cast())?;
    cache.write(memory, name)?;
    Ok(name)
}

fn free_names(thread: &mut Thread, list: Ptr<Ptr>) -> Result<()> {
    while let Some(node) = list.read(thread.memory())?.non_null() {
        thread.machine.check_running()?;
        list.write(thread.memory(), node.cast().read(thread.memory())?)?;
        heap::free(&thread.process, node.address())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::undecorate;

    #[test]
    fn type_names_read_as_in_source() {
        assert_eq!(undecorate(b".H"), "int");
        assert_eq!(undecorate(b".?AVwidget@ui@@"), "class ui::widget");
        assert_eq!(undecorate(b".?AU?$box@N@@"), "struct box<double>");
        assert_eq!(undecorate(b"?!"), "?!");
    }
}
