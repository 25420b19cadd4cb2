//! The table of built-in exports, and the guest code that stands for each.

use std::sync::LazyLock;

use super::Outcome;
use crate::cpu::host_call_instruction;
use crate::memory::Width;
use crate::windows::{FAMILIES, Thread};

/// DLLs are named in lower case, without `.dll`.
pub const KERNEL32: &[&str] = &["kernel32"];
pub const NTDLL: &[&str] = &["ntdll"];

/// The host call that a guest callback returns to.
pub const CALLBACK_RETURN: u32 = u32::MAX;
/// The host call of a function that is known but not implemented. Its name follows in guest memory.
pub const NOT_IMPLEMENTED: u32 = u32::MAX - 1;

/// Related exports that the same DLLs have.
pub struct Family {
    pub dlls: &'static [&'static str],
    /// Code rather than data, since every start of premain would have to relocate thousands of pointers.
    pub declare: fn(&mut Declared),
}

pub struct Declared {
    dlls: &'static [&'static str],
    exports: Vec<(&'static [&'static str], Export)>,
}

impl Declared {
    #[inline(never)]
    pub fn function(&mut self, name: &'static str, call: Call, popped: u16) -> &mut Export {
        self.add(name, Body::Function { call, popped })
    }

    pub fn data(&mut self, name: &'static str, size: u32) {
        self.add(name, Body::Data { size });
    }

    fn add(&mut self, name: &'static str, body: Body) -> &mut Export {
        &mut self.exports.push_mut((self.dlls, Export { name, body, support: Support::Full, width: None })).1
    }
}

pub type Call = fn(&mut Thread, &'static Export) -> Outcome;

#[derive(Clone, Copy)]
pub struct Export {
    pub name: &'static str,
    pub body: Body,
    pub support: Support,
    /// `None` if both widths have it.
    pub width: Option<Width>,
}

#[derive(Clone, Copy)]
pub enum Body {
    /// `popped` is the bytes of arguments that it removes from a 32-bit stack.
    Function { call: Call, popped: u16 },
    /// Writable bytes that start as zeros.
    Data { size: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Full,
    /// With what is missing.
    Partial(&'static str),
}

impl Export {
    pub fn partial(&mut self, missing: &'static str) -> &mut Self {
        self.support = Support::Partial(missing);
        self
    }

    pub fn only(&mut self, width: Width) -> &mut Self {
        self.width = Some(width);
        self
    }

    /// Appends the position-independent code of a function, whose index in [`all_exports`] is `number`.
    /// Its length varies. In a 64-bit guest it never moves the stack pointer, so it needs no unwind data.
    /// If `traced` it has no shortcut, so that every call reaches the host.
    pub fn write_stub(&self, number: u32, dll: &str, width: Width, traced: bool, code: &mut Vec<u8>) {
        const RET: u8 = 0xc3;
        const RET_AND_POP: u8 = 0xc2;
        if !traced {
            code.extend(super::shortcuts::shortcut(self.name, dll, width));
        }
        code.extend(host_call_instruction(number));
        match (self.body, width) {
            (Body::Function { popped: popped @ 1.., .. }, Width::Bits32) => {
                code.push(RET_AND_POP);
                code.extend(popped.to_le_bytes());
            }
            _ => code.push(RET),
        }
        if let routine @ [_, ..] = super::shortcuts::routine(self.name, width) {
            code.extend(routine);
            code.extend(host_call_instruction(CALLBACK_RETURN));
        }
    }
}

/// The code of a function that stops the process with its name when it is called.
pub fn trap_stub(dll: &str, name: &str) -> Vec<u8> {
    [&host_call_instruction(NOT_IMPLEMENTED), dll.as_bytes(), b"!", name.as_bytes(), b"\0"].concat()
}

/// Every built-in export with the DLLs that have it. An export's index is its host-call number.
pub fn all_exports() -> &'static [(&'static [&'static str], Export)] {
    static ALL: LazyLock<Declared> = LazyLock::new(|| {
        let mut all = Declared { dlls: &[], exports: Vec::with_capacity(1 << 12) };
        for family in FAMILIES.iter().copied().flatten() {
            all.dlls = family.dlls;
            (family.declare)(&mut all);
        }
        all
    });
    &ALL.exports
}

/// Declares a [`Family`]: `stdcall in DLLS:` or `cdecl in DLLS:`, then lines of these forms.
///
/// - `Name = function;`, `"??3@YAXPAX@Z" = function;` or `Name = function<u16, true>;`
/// - `NameA / NameW = function;` for `function::<u8>` and `function::<u16>`
/// - `name | alias = function;` or `strlen / wcslen | alias / wide_alias = function;`
/// - any of those, followed by `, partial("what is missing")` or `, only(Width::Bits32)`
macro_rules! exports {
    ($convention:ident in $dlls:path: $(
        $($name:tt $(/ $wide:tt)?)|+ = $function:ident $(<$($generic:tt),+>)? $(, $option:ident($value:expr))*;
    )*) => {
        $crate::windows::api::Family { dlls: $dlls, declare: |all| {$(
            $crate::windows::api::export!(
                all, $convention, $([$name $($wide)?])+, $function, [$($($generic),+)?], [$($option($value))*]
            );
        )*} }
    };
}

/// One line of [`exports!`].
macro_rules! export {
    ($all:ident, $convention:ident, $([$narrow:tt $wide:tt])+, $function:ident, $generics:tt, $options:tt) => {{
        let narrow = $crate::windows::api::export!(@body $convention $function [u8] $generics);
        let wide = $crate::windows::api::export!(@body $convention $function [u16] $generics);
        $(
            $crate::windows::api::export!(@one $all, $narrow, narrow, $options);
            $crate::windows::api::export!(@one $all, $wide, wide, $options);
        )+
    }};
    ($all:ident, $convention:ident, $([$name:tt])+, $function:ident, $generics:tt, $options:tt) => {{
        let body = $crate::windows::api::export!(@body $convention $function [] $generics);
        $($crate::windows::api::export!(@one $all, $name, body, $options);)+
    }};
    (@body $convention:ident $function:ident [$($unit:ty)?] [$($generic:tt),*]) => {(
        (|thread, export| $crate::windows::api::Function::call($function::<$($unit,)? $($generic),*>, thread, export))
            as $crate::windows::api::Call,
        const { $crate::windows::api::export!(@popped $convention $function::<$($unit,)? $($generic),*>) },
    )};
    (@one $all:ident, $name:tt, $body:ident, [$($option:ident($value:expr))*]) => {
        $all.function($crate::windows::api::export!(@name $name), $body.0, $body.1)$(.$option($value))*
    };
    (@name $name:ident) => { stringify!($name) };
    (@name $name:literal) => { $name };
    (@popped stdcall $function:expr) => { $crate::windows::api::shape($function) };
    (@popped cdecl $function:expr) => { 0 };
}

pub(crate) use {export, exports};
