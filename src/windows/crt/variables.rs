//! The runtime's global variables. msvcrt exports them as data; the UCRT hands out their addresses.

use super::descriptor::mirror;
use super::errors::{Code, DONE, require};
use super::locale::TABLE_ENTRIES;
use super::pure::unit::Unit;
use super::runtime::Crt;
use super::stream::{File, STANDARD_STREAMS};
use super::{CRT, MSVCRT, UCRT, allocator, calendar, errors, locks};
use crate::memory::{Ptr, Width};
use crate::windows::api::{Family, Result, exports};
use crate::windows::{Process, Thread, library};

/// A null-terminated array of strings.
pub type Strings<U> = Ptr<Ptr<U>>;

macro_rules! variables {
    (exported { $($field:ident: $type:ty = $name:literal, $size:expr;)* }
     private { $($private:ident: $private_type:ty = $private_size:expr;)* }) => {
        pub struct Variables {
            $(pub $field: Ptr<$type>,)*
            $(pub $private: Ptr<$private_type>,)*
        }

        const DATA: Family = Family { dlls: MSVCRT, declare: |all| { $(all.data($name, $size);)* } };

        impl Variables {
            pub fn locate(process: &Process, is_ucrt: bool) -> Result<Self> {
                let sizes = [$($size,)* $($private_size,)*].map(|size: u32| size.next_multiple_of(8));
                let mut free: Ptr = allocator::allocate_zeroed(process, sizes.iter().sum::<u32>().into())?;
                let mut place = |name: Option<&str>, size: u32| {
                    let own = free;
                    free = free.byte_add(size.next_multiple_of(8).into());
                    let name = name.filter(|_| !is_ucrt);
                    name.and_then(|name| library::builtin_export(process, "msvcrt", name)).map_or(own, Ptr::new)
                };
                Ok(Self {
                    $($field: place(Some($name), $size).cast(),)*
                    $($private: place(None, $private_size).cast(),)*
                })
            }
        }
    };
}

// The sizes are those of a 64-bit guest.
variables! {
    exported {
        argc: i32 = "__argc", 4;
        argv: Strings<u8> = "__argv", 8;
        wide_argv: Strings<u16> = "__wargv", 8;
        command_line: Ptr = "_acmdln", 8;
        wide_command_line: Ptr<u16> = "_wcmdln", 8;
        program: Ptr = "_pgmptr", 8;
        wide_program: Ptr<u16> = "_wpgmptr", 8;
        environment: Strings<u8> = "_environ", 8;
        wide_environment: Strings<u16> = "_wenviron", 8;
        initial_environment: Strings<u8> = "__initenv", 8;
        initial_wide_environment: Strings<u16> = "__winitenv", 8;
        file_mode: i32 = "_fmode", 4;
        commit_mode: i32 = "_commode", 4;
        streams: File = "_iob", STANDARD_STREAMS as u32 * 48;
        descriptor_blocks: Ptr<mirror::Entry> = "__pioinfo", mirror::BLOCKS * 8;
        bad_descriptor: mirror::Entry = "__badioinfo", 56;
        error_count: i32 = "_sys_nerr", 4;
        error_texts: Ptr = "_sys_errlist", (errors::MESSAGES.len() as u32) * 8;
        classes: u16 = "_ctype", TABLE_ENTRIES * 2;
        classes_pointer: Ptr<u16> = "_pctype", 8;
        wide_classes: u16 = "_wctype", TABLE_ENTRIES * 2;
        wide_classes_pointer: Ptr<u16> = "_pwctype", 8;
        longest_character: i32 = "__mb_cur_max", 4;
        code_page: u32 = "__lc_codepage", 4;
        collation_code_page: u32 = "__lc_collate_cp", 4;
        locale_ids: [u32; 6] = "__lc_handle", 24;
        multibyte_classes: u8 = "_mbctype", TABLE_ENTRIES;
        multibyte_cases: u8 = "_mbcasemap", 256;
        timezone: i32 = "_timezone", 4;
        daylight: i32 = "_daylight", 4;
        daylight_bias: i32 = "_dstbias", 4;
        zone_names: [Ptr; 2] = "_tzname", 16;
        huge: f64 = "_HUGE", 8;
        adjust_division: i32 = "_adjust_fdiv", 4;
        windows_version: u32 = "_winver", 4;
        windows_major: u32 = "_winmajor", 4;
        windows_minor: u32 = "_winminor", 4;
        windows_build: u32 = "_osver", 4;
        windows_platform: u32 = "_osplatform", 4;
    }
    private {
        locks: u8 = locks::COUNT * 40;
        zone_name_texts: u8 = 2 * calendar::zone::NAME_SIZE;
    }
}

/// Of a narrow variable and its wide twin, the one for `U`.
pub fn for_unit<U: Unit, T>(narrow: Ptr<impl Sized>, wide: Ptr<impl Sized>) -> Ptr<T> {
    if U::WIDE { wide.cast() } else { narrow.cast() }
}

macro_rules! accessors {
    ($($field:ident)*) => {$(
        fn $field(thread: &mut Thread) -> Result<Ptr> {
            Ok(Crt::of(thread)?.variables.$field.cast())
        }
    )*};
}
accessors!(argc argv wide_argv command_line wide_command_line program wide_program file_mode commit_mode streams);
accessors!(error_count classes_pointer longest_character initial_environment initial_wide_environment);
accessors!(windows_version windows_major windows_minor windows_build wide_classes_pointer);

macro_rules! getters {
    ($($name:ident $field:ident)*) => {$(
        fn $name(thread: &mut Thread, out: Ptr<u32>) -> Result<Code> {
            let value = Crt::of(thread)?.variables.$field.read(thread.memory())?;
            require(thread, !out.is_null())?;
            out.write(thread.memory(), value)?;
            DONE
        }
    )*};
}
getters!(get_major windows_major get_minor windows_minor get_build windows_build get_platform windows_platform);

pub const FAMILIES: [Family; 4] = [
    DATA,
    exports! { cdecl in CRT:
        __p___argc = argc;
        __p___argv = argv;
        __p___wargv = wide_argv;
        __p__acmdln = command_line;
        __p__wcmdln = wide_command_line;
        __p__pgmptr = program;
        __p__wpgmptr = wide_program;
        __p__fmode = file_mode;
        __p__commode = commit_mode;
    },
    exports! { cdecl in MSVCRT:
        __iob_func = streams;
        _get_winmajor = get_major;
        _get_winminor = get_minor;
        _get_osver = get_build;
        _get_osplatform = get_platform;
        __p__winver = windows_version, only(Width::Bits32);
        __p__winmajor = windows_major, only(Width::Bits32);
        __p__winminor = windows_minor, only(Width::Bits32);
        __p__osver = windows_build, only(Width::Bits32);
        __p__pwctype = wide_classes_pointer, only(Width::Bits32);
        __p__iob = streams, only(Width::Bits32);
        __p__pctype = classes_pointer, only(Width::Bits32);
        __p___mb_cur_max = longest_character, only(Width::Bits32);
        __p___initenv = initial_environment, only(Width::Bits32);
        __p___winitenv = initial_wide_environment, only(Width::Bits32);
    },
    exports! { cdecl in UCRT:
        __sys_nerr = error_count;
    },
];
