//! `_matherr`: a program's chance to replace the result of a function that failed.
//!
//! Rather than make every function asynchronous for that, one that fails returns through the runtime's own `_matherr`,
//! which then calls the program's.

use crate::cpu::Cpu;
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Family, Result, Task, exports};
use crate::windows::crt::errors::{EDOM, ERANGE, set_errno};
use crate::windows::crt::pure::number::Real;
use crate::windows::crt::runtime::Crt;
use crate::windows::crt::{CRT, allocator};

pub const FAMILY: Family = exports! { cdecl in CRT:
    __setusermatherr = set_handler, partial("it is not told of underflow, or of errors in the _libm_sse2 functions");
    _matherr = call_handler;
};

const DOMAIN: i32 = 1;
const SINGULARITY: i32 = 2;
const OVERFLOW: i32 = 3;

crate::guest_struct! {
    /// `struct _exception`.
    struct Report { kind: i32, name: Ptr, operands: [f64; 2], result: f64 }
}

struct Failed {
    name: String,
    report: Report,
    /// Returns a value as the function's type.
    deliver: fn(f64, &mut Cpu),
}

#[derive(Default)]
struct Pending(Option<Failed>);

fn set_handler(thread: &mut Thread, handler: Ptr) -> Result<()> {
    Crt::of(thread)?.settings.math_error_handler.replace(handler.address());
    Ok(())
}

/// Has the handler called once the function returns, if there is one. Finite operands gave a `result` that is not.
#[cold]
pub fn defer<R: Real>(thread: &mut Thread, name: &str, operands: [f64; 2], result: f64) -> Result<bool> {
    let crt = Crt::of(thread)?;
    let relay = (crt.settings.math_error_handler.get() != 0).then(|| crt.export(&thread.process, "_matherr"));
    let Some(relay) = relay.flatten() else { return Ok(false) };
    let kind = match result.is_nan() {
        true => DOMAIN,
        false if operands[0] == 0.0 => SINGULARITY,
        false => OVERFLOW,
    };
    let name = name.to_ascii_lowercase() + if size_of::<R>() == size_of::<f32>() { "f" } else { "" };
    let report = Report { kind, name: Ptr::NULL, operands, result };
    thread.state::<Pending>().0 = Some(Failed { name, report, deliver: |value, cpu| R::from_double(value).put(cpu) });
    thread.cpu.rip = relay;
    Ok(true)
}

/// Called directly, it declines the error.
async fn call_handler(task: &mut Task) -> Result<bool> {
    let Some(Failed { name, report, deliver }) = task.state::<Pending>().0.take() else { return Ok(false) };
    if !task.width().is_64() {
        task.cpu.x87.pop_f64();
    }
    let (name, place) = (allocator::duplicate(task, name.as_bytes())?, allocator::new::<Report>(task)?);
    place.write(task.memory(), Report { name, ..report })?;
    let handler = Crt::of(task)?.settings.math_error_handler.get();
    if task.call(handler, &[place.address()]).await? as i32 == 0 {
        set_errno(task, if report.kind == DOMAIN { EDOM } else { ERANGE })?;
    }
    deliver(place.read(task.memory())?.result, &mut task.cpu);
    allocator::free(task, name).and(allocator::free(task, place.cast())).map(|()| false)
}
