//! From a Rust signature to a call: take the arguments, run the body, put the result.

use super::{Argument, Arguments, Export, Failure, Job, Result, Return, Task};
use crate::machine::Event;
use crate::memory::Memory;
use crate::windows::Thread;

/// A call either has finished, or is a job that will call guest code.
pub type Outcome = Result<Option<Job>>;

/// Implemented by every `fn(&mut Thread, …) -> Result<R>` and `async fn(&mut Task, …) -> Result<R>`.
pub trait Function<Signature>: Copy + 'static {
    /// The size of the arguments on a 32-bit stack.
    const STACK_BYTES: u16;

    fn call(self, thread: &mut Thread, export: &'static Export) -> Outcome;
}

/// [`Function::STACK_BYTES`] of a function whose type cannot be named.
pub const fn shape<Signature, F: Function<Signature>>(_: F) -> u16 {
    F::STACK_BYTES
}

macro_rules! arities {
    () => { arities!(@one); };
    ($first:ident $first_value:ident $($type:ident $value:ident)*) => {
        arities!(@one $first $first_value $($type $value)*);
        arities!($($type $value)*);
    };
    (@one $($type:ident $value:ident)*) => {
        impl<Body, R: Return, $($type: Argument),*> Function<(Thread, R, $($type),*)> for Body
        where
            Body: Fn(&mut Thread, $($type),*) -> Result<R> + Copy + 'static,
        {
            const STACK_BYTES: u16 = 0 $(+ $type::STACK_BYTES)*;

            fn call(self, thread: &mut Thread, export: &'static Export) -> Outcome {
                arities!(@take thread export traced $($type $value)*);
                let result = self(thread, $($value),*);
                finish(thread, export, traced, result).map(|()| None)
            }
        }

        impl<Body, R: Return, $($type: Argument),*> Function<(Task, R, $($type),*)> for Body
        where
            Body: AsyncFn(&mut Task, $($type),*) -> Result<R> + Copy + 'static,
        {
            const STACK_BYTES: u16 = 0 $(+ $type::STACK_BYTES)*;

            fn call(self, thread: &mut Thread, export: &'static Export) -> Outcome {
                arities!(@take thread export traced $($type $value)*);
                Ok(Some(Job::new(thread, async move |task| {
                    let result = self(task, $($value),*).await;
                    finish(task, export, traced, result)
                })))
            }
        }
    };
    (@take $thread:ident $export:ident $traced:ident $($type:ident $value:ident)*) => {
        let _cursor = &mut Arguments::new($thread, $export.name);
        $(let $value = $type::take(_cursor)?;)*
        let $traced = $thread.machine.world.observer.as_ref()
            .and_then(|_| describe_arguments($thread, $export, &[$(&$value),*]));
    };
}
arities!(A a B b C c D d E e F f G g H h I i J j K k L l M m N n);

/// There are thousands of functions, so what they share is kept out of each.
trait Described {
    fn describe(&self, memory: &Memory) -> String;
}

impl<T: Argument> Described for T {
    fn describe(&self, memory: &Memory) -> String {
        Argument::describe(self, memory)
    }
}

/// `None` unless the call is traced.
#[cold]
fn describe_arguments(thread: &Thread, export: &Export, arguments: &[&dyn Described]) -> Option<String> {
    let describe = || arguments.iter().map(|it| it.describe(thread.memory())).collect::<Vec<_>>().join(", ");
    thread.machine.world.wants_call(export.name).then(describe)
}

#[inline(never)]
fn finish<R: Return>(thread: &mut Thread, export: &Export, traced: Option<String>, result: Result<R>) -> Result<()> {
    if let Some(arguments) = traced {
        report(thread, export, arguments, result.as_ref().map(R::describe));
    }
    match result {
        Ok(value) => {
            value.put(&mut thread.cpu);
            Ok(())
        }
        Err(failure) => R::fail(thread, failure),
    }
}

#[cold]
fn report(thread: &Thread, export: &Export, arguments: String, result: Result<String, &Failure>) {
    let result = match result {
        Ok(value) => Some(value),
        Err(Failure::Error(error)) => Some(format!("failed: {error:?}")),
        Err(Failure::Status(status)) => Some(format!("failed: {status:?}")),
        Err(Failure::Errno(errno)) => Some(format!("failed: errno {errno}")),
        Err(_) => None,
    };
    thread.machine.emit(|| Event::Call { thread: thread.handle.id(), name: export.name, arguments, result });
}
