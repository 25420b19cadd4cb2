//! Guest code for the common case of the most frequently called built-in functions.
//!
//! Leaving the guest costs more than these functions do. A shortcut stands at the start of the function's stub, and
//! either returns, or runs off its end, with the arguments intact, into the host call that defines the function.
//! It is assembled for both widths when premain is built, as data: the host never executes it.
#![allow(unsafe_code)]

use crate::memory::Width;

std::arch::global_asm!(
    include_str!("macros.s"),
    ".macro premain_shortcuts R, A, B, C, SP, WORD, TEB",
    include_str!("memory.s"),
    include_str!("runtime.s"),
    include_str!("sort.s"),
    include_str!("thread.s"),
    ".endm",
    ".pushsection .rodata.premain_shortcuts, \"a\"",
    ".globl premain_shortcut_table",
    ".hidden premain_shortcut_table",
    "premain_shortcut_table:",
    ".code32",
    ".set bits, 32",
    "premain_shortcuts eax, ecx, edx, ebx, esp, 4, fs",
    ".code64",
    ".set bits, 64",
    "premain_shortcuts rax, rcx, rdx, r8, rsp, 8, gs",
    ".org premain_shortcut_table + {size}",
    ".popsection",
    size = const TABLE_SIZE,
);

const TABLE_SIZE: usize = 8192;

unsafe extern "C" {
    /// Records of a width in bits, the lengths of a name and of code in 8 and 16 bits, the name, and the code.
    safe static premain_shortcut_table: [u8; TABLE_SIZE];
}

/// The shortcut of the export with this name; empty for most.
pub fn shortcut(export: &str, width: Width) -> &'static [u8] {
    match export {
        "memmove" => find("memcpy", width),
        "fgetc" | "getc" | "_fgetc_nolock" | "_getc_nolock" => find("fgetc", width),
        "fputc" | "putc" | "_fputc_nolock" | "_putc_nolock" => find("fputc", width),
        "isupper" | "islower" | "isalpha" | "isdigit" | "isalnum" | "isxdigit" | "isspace" => find(export, width),
        "tolower" | "toupper" | "strncmp" | "sqrt" | "floor" | "ceil" => find(export, width),
        "memcpy"
        | "memset"
        | "memcmp"
        | "memchr"
        | "strlen"
        | "wcslen"
        | "strcmp"
        | "strchr"
        | "GetLastError"
        | "SetLastError"
        | "GetCurrentThreadId"
        | "TlsGetValue"
        | "FlsGetValue"
        | "EnterCriticalSection"
        | "LeaveCriticalSection"
        | "AcquireSRWLockExclusive"
        | "ReleaseSRWLockExclusive" => find(export, width),
        _ => &[],
    }
}

/// The guest routine that follows the stub of the export with this name; empty for most.
pub fn routine(export: &str, width: Width) -> &'static [u8] {
    if matches!(export, "qsort" | "qsort_s") { find("sort_step", width) } else { &[] }
}

fn find(wanted: &str, width: Width) -> &'static [u8] {
    let mut table = &premain_shortcut_table[..];
    while let &[bits @ (32 | 64), name_length, low, high, ref rest @ ..] = table {
        let (name, rest) = rest.split_at(name_length.into());
        let code;
        (code, table) = rest.split_at(u16::from_le_bytes([low, high]).into());
        if u32::from(bits) == width.bits() && name == wanted.as_bytes() {
            return code;
        }
    }
    &[]
}
