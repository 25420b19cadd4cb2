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
    include_str!("math.s"),
    include_str!("memory.s"),
    include_str!("runtime.s"),
    include_str!("sort.s"),
    include_str!("search.s"),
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

const TABLE_SIZE: usize = 12288;

unsafe extern "C" {
    /// Records of a width in bits, a runtime, the lengths of a name and of code in 8 and 16 bits, the name, and the code.
    safe static premain_shortcut_table: [u8; TABLE_SIZE];
}

/// Which C runtime a record is for, as `macros.s` numbers them.
const EITHER: u8 = 0;
const MSVCRT: u8 = 1;
const UCRT: u8 = 2;

/// The shortcut of the export with this name in `dll`; empty for most.
pub fn shortcut(export: &str, dll: &str, width: Width) -> &'static [u8] {
    #[rustfmt::skip]
    let name = match export {
        "memmove" => "memcpy",
        "getc" | "_fgetc_nolock" | "_getc_nolock" => "fgetc",
        "putc" | "_fputc_nolock" | "_putc_nolock" => "fputc",
        "_fread_nolock" => "fread",
        "_fwrite_nolock" => "fwrite",
        "iswdigit" => "isdigit",
        "iswspace" => "isspace",
        "towlower" => "tolower",
        "towupper" => "toupper",
        "memcpy" | "memset" | "memcmp" | "memchr" | "strlen" | "strcmp" | "strncmp" | "strchr" | "strcpy" | "wcslen"
        | "wcscmp" | "wcschr"
        | "isupper" | "islower" | "isalpha" | "isdigit" | "isalnum" | "isxdigit" | "isspace" | "ispunct" | "isprint"
        | "iscntrl" | "tolower" | "toupper"
        | "sqrt" | "sqrtf" | "floor" | "floorf" | "ceil" | "ceilf" | "trunc" | "truncf"
        | "fgetc" | "fputc" | "getchar" | "putchar" | "fgets" | "fputs" | "fread" | "fwrite" | "feof" | "ferror"
        | "_errno" | "rand" | "__iob_func" | "__acrt_iob_func"
        | "localeconv" | "__pctype_func" | "___mb_cur_max_func" | "___lc_codepage_func"
        | "GetLastError" | "SetLastError" | "GetCurrentThreadId" | "GetProcessHeap"
        | "TlsGetValue" | "TlsSetValue" | "FlsGetValue"
        | "EnterCriticalSection" | "LeaveCriticalSection" | "AcquireSRWLockExclusive" | "ReleaseSRWLockExclusive"
        | "AcquireSRWLockShared" | "ReleaseSRWLockShared" => export,
        _ => return &[],
    };
    find(name, if dll == "msvcrt" { MSVCRT } else { UCRT }, width)
}

/// The guest routine that follows the stub of the export with this name; empty for most.
pub fn routine(export: &str, width: Width) -> &'static [u8] {
    match export {
        "qsort" | "qsort_s" => find("sort_step", EITHER, width),
        "bsearch" | "bsearch_s" => find("search_loop", EITHER, width),
        _ => &[],
    }
}

fn find(wanted: &str, wanted_runtime: u8, width: Width) -> &'static [u8] {
    let mut table = &premain_shortcut_table[..];
    while let &[bits @ (32 | 64), runtime, name_length, low, high, ref rest @ ..] = table {
        let (name, rest) = rest.split_at(name_length.into());
        let code;
        (code, table) = rest.split_at(u16::from_le_bytes([low, high]).into());
        if u32::from(bits) == width.bits() && [EITHER, wanted_runtime].contains(&runtime) && name == wanted.as_bytes() {
            return code;
        }
    }
    &[]
}
