//! Data execution prevention, which a 32-bit program has only if its header opts in.

use object::pe::IMAGE_DLLCHARACTERISTICS_NX_COMPAT;

use super::loader;
use crate::loader::pe::pe_of_module;
use crate::memory::{Access, FaultCause, PageFault, Protection};
use crate::windows::Thread;

/// Excuses a fault that only data execution prevention would raise, in a program that does not have it. Packers and
/// old compilers run code from data pages. True if the instruction can now be tried again.
pub fn allow_execution(thread: &Thread, fault: PageFault) -> bool {
    if (fault.access, fault.cause) != (Access::Execute, FaultCause::Protection) || thread.width().is_64() {
        return false;
    }
    let opted_in =
        pe_of_module(loader(&thread.process).program()).dll_flags.contains(IMAGE_DLLCHARACTERISTICS_NX_COMPAT);
    let region = thread.memory().region_at(fault.address).filter(|region| region.protection.allows(Access::Read));
    !opted_in
        && region.is_some_and(|it| thread.memory().protect(it.range(), it.protection | Protection::EXECUTE).is_ok())
}
