//! A thrown object: which catch clauses take it, how it gets into their variable, and its end.

use super::super::link::{Link, kind};
use super::super::record::{Record, code};
use super::super::{Context, raise_exception};
use super::Base;
use super::function::{Catch, adjective};
use super::rtti::{Displacement, TypeDescriptor};
use super::state::{Current, terminate};
use crate::cpu::reg::RCX;
use crate::guest_struct;
use crate::memory::{Memory, PageFault, Ptr};
use crate::windows::api::{Result, Task};

/// The first parameter of a C++ exception; later compilers also use the next two numbers.
const VERSION: u64 = 0x1993_0520;

mod property {
    /// A scalar or a pointer.
    pub const SIMPLE: u32 = 1;
    pub const BY_REFERENCE_ONLY: u32 = 2;
    pub const HAS_VIRTUAL_BASE: u32 = 4;
}

guest_struct! {
    pub struct ThrowInfo {
        /// The qualifiers of what a thrown pointer points to.
        pub attributes: u32,
        pub destructor: u32,
        pub forward_compatibility: u32,
        /// A count, then that many `Catchable`s: the object's type and its bases.
        pub catchables: u32,
    }

    pub struct Catchable {
        pub properties: u32,
        pub descriptor: u32,
        pub displacement: Displacement,
        pub size: u32,
        pub copy_constructor: u32,
    }
}

#[derive(Clone, Copy)]
pub struct Thrown {
    pub object: u64,
    pub info: Ptr<ThrowInfo>,
    pub base: Base,
}

impl Thrown {
    /// `None` unless it is a C++ exception.
    pub fn of(record: &Record) -> Option<Self> {
        (record.code == code::CXX && (VERSION..=VERSION + 2).contains(&record.parameter(0)?)).then_some(Self {
            object: record.parameter(1)?,
            info: Ptr::new(record.parameter(2)?),
            base: Base(record.parameter(3).unwrap_or(0)),
        })
    }

    pub async fn raise(&self, task: &mut Task) -> Result<()> {
        let parameters = [VERSION, self.object, self.info.address(), self.base.0];
        let count = task.width().pick(3, 4);
        raise_exception(task, code::CXX, false, &parameters[..count]).await
    }

    fn catchables(&self, memory: &Memory) -> Result<Vec<Catchable>, PageFault> {
        let list = self.base.address(self.info.read(memory)?.catchables);
        let entries: Vec<u32> = memory.read_vec(list.wrapping_add(4), memory.read::<u32>(list)?.into())?;
        entries.into_iter().map(|entry| self.base.pointer(entry).read(memory)).collect()
    }

    pub fn is_a(&self, memory: &Memory, wanted: Ptr<TypeDescriptor>) -> Result<bool, PageFault> {
        let is_it = |view: &Catchable| TypeDescriptor::same(memory, wanted, self.base.pointer(view.descriptor));
        self.catchables(memory)?.iter().try_fold(false, |found, view| Ok(found || is_it(view)?))
    }

    /// The view of the object that a typed clause takes, if it takes one.
    pub fn conversion(&self, memory: &Memory, catch: &Catch) -> Result<Option<Catchable>, PageFault> {
        if self.info.read(memory)?.attributes & adjective::QUALIFIERS & !catch.adjectives != 0 {
            return Ok(None);
        }
        for catchable in self.catchables(memory)? {
            let allowed =
                catchable.properties & property::BY_REFERENCE_ONLY == 0 || catch.adjectives & adjective::REFERENCE != 0;
            if allowed && TypeDescriptor::same(memory, catch.caught, self.base.pointer(catchable.descriptor))? {
                return Ok(Some(catchable));
            }
        }
        Ok(None)
    }

    /// Initialises a clause's variable.
    pub async fn copy_to(&self, task: &mut Task, variable: u64, catch: &Catch, view: &Catchable) -> Result<()> {
        let memory = task.memory();
        let is_reference = catch.adjectives & adjective::REFERENCE != 0;
        if view.properties & property::SIMPLE != 0 && !is_reference {
            memory.copy(variable, self.object, view.size.into())?;
            if u64::from(view.size) == memory.width().bytes()
                && let pointer @ 1.. = memory.read_word(variable)?
            {
                memory.write_word(variable, view.displacement.apply(memory, pointer)?)?;
            }
            return Ok(());
        }
        let source = view.displacement.apply(memory, self.object)?;
        match self.base.address(view.copy_constructor) {
            _ if is_reference => memory.write_word(variable, source)?,
            0 => memory.copy(variable, source, view.size.into())?,
            constructor => {
                let most_derived = u64::from(view.properties & property::HAS_VIRTUAL_BASE != 0);
                call_method(task, constructor, [variable, source, most_derived], Ptr::NULL).await?;
            }
        }
        Ok(())
    }

    /// `resume` is as in a [`Link`].
    pub async fn destroy(&self, task: &mut Task, resume: Ptr<Context>) -> Result<()> {
        let destructor = self.info.read_optional(task.memory())?.map_or(0, |info| self.base.address(info.destructor));
        if destructor != 0 {
            call_method(task, destructor, [self.object], resume).await?;
        }
        Ok(())
    }
}

/// Calls a member function that must not throw. The first argument is `this`, which x86 passes in ECX.
pub async fn call_method<const N: usize>(
    task: &mut Task,
    method: u64,
    arguments: [u64; N],
    resume: Ptr<Context>,
) -> Result<()> {
    let passed = task.width().pick(&arguments[1..], &arguments[..]);
    Link::new(kind::NO_THROW, 0, resume)
        .call_with(task, method, passed, |cpu| cpu.gpr[RCX] = arguments[0])
        .await
        .map(drop)
}

/// `_CxxThrowException`. Without an object it is `throw;`.
pub async fn throw(task: &mut Task, object: Ptr, info: Ptr<ThrowInfo>) -> Result<()> {
    if info.is_null() {
        let current = Current::read(task)?.exception.record;
        let Some(record) = current.read_optional(task.memory())? else { return terminate(task).await };
        let parameters: Vec<u64> = (0..).map_while(|index| record.parameter(index)).collect();
        return raise_exception(task, record.code, false, &parameters).await;
    }
    Thrown { object: object.address(), info, base: Base::of_image(task, info.address()) }.raise(task).await
}

/// `__DestructExceptionObject`: for a C++ exception that something other than a catch block takes.
pub async fn destroy_exception(task: &mut Task, record: Ptr<Record>) -> Result<()> {
    match record.read_optional(task.memory())?.as_ref().and_then(Thrown::of) {
        Some(thrown) => thrown.destroy(task, Ptr::NULL).await,
        None => Ok(()),
    }
}

/// For a crash report.
pub fn thrown_type(memory: &Memory, record: &Record) -> Option<String> {
    let thrown = Thrown::of(record)?;
    let own_type = thrown.base.pointer(thrown.catchables(memory).ok()?.first()?.descriptor);
    TypeDescriptor::readable_name(own_type, memory).ok()
}
