//! Where the command's own allocations go.

use rustix::mm::{Advice, madvise};

pub const HUGE_PAGE: usize = 2 << 20;

/// Moves the C library's heap on to a huge page, which costs less than fifty small ones. A small program's
/// run touches two hundred. Nothing depends on whether the allocator and the kernel go along with it.
pub fn move_heap_to_huge_page() {
    #[cfg(target_env = "gnu")]
    // SAFETY: changes how much the heap grows by.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, 2 * HUGE_PAGE as libc::c_int)
    };
    // Together they are more than the heap has at first, and each is too small to get a mapping of its own.
    let blocks = std::hint::black_box([(); 2].map(|()| Vec::<u8>::with_capacity(100 << 10)));
    let end = blocks[1].as_ptr() as usize + blocks[1].capacity();
    let start = end.next_multiple_of(HUGE_PAGE);
    // SAFETY: the advice changes no contents.
    let _ = unsafe { madvise(start as _, HUGE_PAGE, Advice::LinuxHugepage) };
    // These are never touched, so they take only addresses.
    std::mem::forget((blocks, std::hint::black_box(Vec::<u8>::with_capacity(start - end))));
}
