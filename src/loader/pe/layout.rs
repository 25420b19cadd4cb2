//! The structures that Windows keeps in a process's own memory, where programs read them without a system call.
//!
//! `Teb::last_error(teb, width)` is a typed pointer to a field. The large structures list only the fields in use,
//! each with its offset in a 32-bit and in a 64-bit process on Windows 10.

use zerocopy::IntoBytes;

use crate::guest_struct;
use crate::memory::{Memory, PageFault, Ptr, Width, Word};

macro_rules! sparse_struct {
    ($($(#[$meta:meta])* struct $name:ident size $size:tt {
        $($(#[$field_meta:meta])* $field:ident: $type:ty = $offsets:tt,)*
    })*) => {$(
        $(#[$meta])*
        pub enum $name {}

        impl $name {
            pub fn size(width: Width) -> u64 {
                width.pick($size.0, $size.1)
            }

            $($(#[$field_meta])* #[inline] pub fn $field(this: Ptr<Self>, width: Width) -> Ptr<$type> {
                this.byte_add(width.pick($offsets.0, $offsets.1)).cast()
            })*
        }
    )*};
}

/// How many `TlsAlloc` slots lie in the TEB itself.
pub const TLS_SLOTS: usize = 64;

/// Where `KUSER_SHARED_DATA` is in every process.
pub const SHARED_DATA: u64 = 0x7ffe_0000;

/// Windows places allocations at multiples of this.
pub const ALLOCATION_GRANULARITY: u64 = 0x1_0000;

/// Major, minor and build: Windows 10 22H2.
pub const WINDOWS_VERSION: (u32, u32, u32) = (10, 0, 19045);

sparse_struct! {
    /// The thread environment block, at FS in a 32-bit process and at GS in a 64-bit one.
    struct Teb size (0x1000, 0x1838) {
        exception_list: Word = (0x0, 0x0),
        /// The stack's upper end.
        stack_base: Word = (0x4, 0x8),
        /// The lowest usable address of the stack.
        stack_limit: Word = (0x8, 0x10),
        fiber_data: Word = (0x10, 0x20),
        this: Ptr<Teb> = (0x18, 0x30),
        process_id: Word = (0x20, 0x40),
        thread_id: Word = (0x24, 0x48),
        /// One pointer for each module that has static TLS.
        static_tls: Ptr<Word> = (0x2c, 0x58),
        peb: Ptr<Peb> = (0x30, 0x60),
        last_error: u32 = (0x34, 0x68),
        /// In the place of user32's reserved words.
        c_runtimes: Word = (0x44, 0x80),
        locale: u32 = (0xc4, 0x108),
        /// Words that Windows sets aside. The built-in C++ runtime keeps its state there.
        system_reserved: Word = (0x10c, 0x190),
        last_status: u32 = (0xbf4, 0x1250),
        /// The start of the stack's reservation.
        deallocation_stack: Word = (0xe0c, 0x1478),
        /// The first of [`TLS_SLOTS`].
        tls_slots: Word = (0xe10, 0x1480),
        hard_error_mode: u32 = (0xf28, 0x16b0),
        guaranteed_stack_bytes: u32 = (0xf78, 0x1748),
        tls_expansion_slots: Ptr<Word> = (0xf94, 0x1780),
        fls_data: Word = (0xfb4, 0x17c8),
        same_teb_flags: u16 = (0xfca, 0x17ee),
    }

    /// The process environment block.
    struct Peb size (0x480, 0x7c8) {
        being_debugged: u8 = (0x2, 0x2),
        image_base: Word = (0x8, 0x10),
        loader_data: Ptr<LoaderData> = (0xc, 0x18),
        process_parameters: Ptr<ProcessParameters> = (0x10, 0x20),
        process_heap: Word = (0x18, 0x30),
        /// Critical sections: one for the parameters and the environment, and one for the lists of modules.
        lock: Word = (0x1c, 0x38),
        loader_lock: Word = (0xa0, 0x110),
        has_had_threads: u8 = (0x3c, 0x70),
        processor_count: u32 = (0x64, 0xb8),
        major_version: u32 = (0xa4, 0x118),
        minor_version: u32 = (0xa8, 0x11c),
        build_number: u16 = (0xac, 0x120),
        platform_id: u32 = (0xb0, 0x124),
        subsystem: u32 = (0xb4, 0x128),
        subsystem_major_version: u32 = (0xb8, 0x12c),
        subsystem_minor_version: u32 = (0xbc, 0x130),
        /// In the place of GDI's handle buffer.
        c_runtimes: Word = (0xc4, 0x140),
        session_id: u32 = (0x1d4, 0x2c0),
    }

    /// `RTL_USER_PROCESS_PARAMETERS`: what the parent passed to `CreateProcess`.
    struct ProcessParameters size (0x2c0, 0x440) {
        capacity: u32 = (0x0, 0x0),
        length: u32 = (0x4, 0x4),
        flags: u32 = (0x8, 0x8),
        console: Word = (0x10, 0x10),
        /// Input, output and error.
        standard_handles: [Word; 3] = (0x18, 0x20),
        current_directory: UnicodeString = (0x24, 0x38),
        current_directory_handle: Word = (0x2c, 0x48),
        dll_path: UnicodeString = (0x30, 0x50),
        image_path: UnicodeString = (0x38, 0x60),
        command_line: UnicodeString = (0x40, 0x70),
        environment: Ptr<u16> = (0x48, 0x80),
        window_title: UnicodeString = (0x70, 0xb0),
        runtime_data: UnicodeString = (0x88, 0xe0),
        environment_size: Word = (0x290, 0x3f0),
    }
}

guest_struct! {
    /// Lengths are in bytes.
    pub struct UnicodeString {
        pub length: u16,
        pub capacity: u16,
        pub buffer: Ptr<u16>,
    }

    /// A link in a circular list.
    pub struct ListEntry {
        pub next: Ptr<ListEntry>,
        pub previous: Ptr<ListEntry>,
    }

    /// `PEB_LDR_DATA`: the heads of the three lists of modules.
    pub struct LoaderData {
        pub length: u32,
        pub initialized: u8,
        pub subsystem_handle: Word,
        pub load_order: ListEntry,
        pub memory_order: ListEntry,
        pub initialization_order: ListEntry,
        pub entry_in_progress: Word,
        pub shutdown_in_progress: u8,
        pub shutdown_thread: Word,
    }

    /// `LDR_DATA_TABLE_ENTRY`: one module.
    pub struct LoaderEntry {
        pub load_order: ListEntry,
        pub memory_order: ListEntry,
        pub initialization_order: ListEntry,
        pub base: Word,
        pub entry_point: Word,
        pub size: u32,
        pub path: UnicodeString,
        pub name: UnicodeString,
        pub flags: u32,
        pub load_count: u16,
        pub tls_index: u16,
        pub hash_links: ListEntry,
        pub timestamp: u32,
    }
}

impl UnicodeString {
    /// Describes `units` units at `buffer`, which a zero follows.
    pub fn describe(buffer: Ptr<u16>, units: usize) -> Self {
        let length = (2 * units).min(usize::from(u16::MAX - 3)) as u16;
        Self { length, capacity: length + 2, buffer }
    }

    /// Writes `text` and a zero to `buffer`, and describes it.
    pub fn store(memory: &Memory, buffer: Ptr<u16>, text: &[u16]) -> Result<Self, PageFault> {
        memory.write_bytes(buffer.address(), [text, &[0]].concat().as_bytes())?;
        Ok(Self::describe(buffer, text.len()))
    }

    pub fn text(&self, memory: &Memory) -> Result<Vec<u16>, PageFault> {
        memory.read_vec(self.buffer.address(), u64::from(self.length / 2))
    }
}
