//! The load configuration: variables of the image that the loader sets for its security checks.
//!
//! Control Flow Guard is off, as it is on Windows for a process that does not opt in. The image's check and dispatch
//! pointers then keep the values that the linker gave them, which lead to functions that check nothing.

use std::sync::Arc;

use super::pe_of_module;
use crate::image::pe::{Directory, LoadConfig};
use crate::machine::{Event, Machine, Module};
use crate::memory::{Ptr, Value, Word};

/// What the linker puts in the cookie. Microsoft's start-up code replaces it if the loader has not.
const DEFAULT_COOKIE_32: u64 = 0xbb40_e64e;
const DEFAULT_COOKIE_64: u64 = 0x2b99_2ddf_a232;

/// Gives the module a random stack-protector cookie. Like Windows, this leaves a configuration alone if it is broken.
pub(super) fn apply(machine: &Machine, module: &Arc<Module>) {
    let (memory, width) = (&machine.memory, machine.width());
    let Some(cookie) = find_cookie(machine, module) else { return };
    if cookie.read(memory) != Ok(Word(width.pick(DEFAULT_COOKIE_32, DEFAULT_COOKIE_64))) {
        return;
    }
    // A 64-bit cookie's top two bytes stay zero, which stops an overflowing string from reproducing it.
    let mut random = [0; 6];
    let random = &mut random[..width.pick(4, 6)];
    machine.world.fill_random(random);
    if memory.patch(cookie.address(), random).is_ok() {
        let (what, address) = ("security cookie", cookie.address());
        machine.emit(|| Event::LoadConfigApplied { module: module.clone(), what, address });
    }
}

fn find_cookie(machine: &Machine, module: &Module) -> Option<Ptr<Word>> {
    let (memory, width) = (&machine.memory, machine.width());
    let config = Ptr::new(module.base + pe_of_module(module).directory(Directory::LoadConfig)?.start);
    let field = LoadConfig::security_cookie(config, width);
    // The structure has grown with each version of Windows, and begins with its size.
    let size = u64::from(u32::read(memory, config.address()).ok()?);
    let present = field.address() + width.bytes() <= config.address() + size;
    field.read(memory).ok().filter(|cookie| present && module.contains(cookie.address()))
}
