//! The TLS directory and the load configuration. Both hold addresses, not RVAs, so they are read once relocated.

use crate::guest_struct;
use crate::memory::{Ptr, Word};

guest_struct! {
    /// `IMAGE_TLS_DIRECTORY`.
    pub struct TlsDirectory {
        /// The initial contents of each thread's block.
        pub template_start: Word,
        pub template_end: Word,
        /// Receives the module's index in each thread's array of blocks.
        pub index: Ptr<u32>,
        /// Ends with a null.
        pub callbacks: Ptr<Word>,
        pub zero_fill: u32,
        pub characteristics: u32,
    }

    /// `IMAGE_LOAD_CONFIG_DIRECTORY`, as far as the loader needs it. Only the first `size` bytes are there.
    pub struct LoadConfig {
        pub size: u32,
        pub version_and_flags: [u32; 5],
        pub heap_settings: [Word; 6],
        /// In a 32-bit image this trades places with the last of the words above.
        pub heap_flags: u32,
        pub service_pack: u16,
        pub dependent_load_flags: u16,
        pub edit_list: Word,
        pub security_cookie: Ptr<Word>,
        /// SafeSEH: the sorted RVAs of the image's exception handlers.
        pub handler_table: Ptr<u32>,
        pub handler_count: Word,
        pub guard_check_function: Ptr<Word>,
        pub guard_dispatch_function: Ptr<Word>,
    }
}

impl TlsDirectory {
    /// The alignment of each thread's block, which is encoded as a section's is.
    pub fn alignment(&self) -> u64 {
        1 << (self.characteristics >> 20 & 0xf).saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use object::pe::{ImageLoadConfigDirectory32, ImageLoadConfigDirectory64};

    use super::*;
    use crate::memory::Width;

    #[test]
    fn load_config_matches_the_published_layout() {
        let cookie = |width| LoadConfig::security_cookie(Ptr::NULL, width).address() as usize;
        assert_eq!(cookie(Width::Bits32), offset_of!(ImageLoadConfigDirectory32, security_cookie));
        assert_eq!(cookie(Width::Bits64), offset_of!(ImageLoadConfigDirectory64, security_cookie));
    }
}
