//! Code pages, and the conversion between them and UTF-16 that every A function makes.

mod code_page;
mod conversion;
mod strings;

pub use code_page::{CodePage, base_letter};
pub use strings::{
    Buffer, equal_ignoring_case, from_wide, lower, read_counted, to_wide, upper, wide, write_sized, write_terminated,
};

use super::Process;
use super::api::Family;

pub const FAMILIES: &[Family] = &[conversion::FAMILY];

#[derive(Default)]
struct PrefersUtf8(std::sync::OnceLock<()>);

/// Makes UTF-8 the ANSI and OEM code page, as `activeCodePage` in a manifest does.
pub fn use_utf8(process: &Process) {
    let _ = process.state::<PrefersUtf8>().0.set(());
}

fn utf8_or(process: &Process, legacy: CodePage) -> CodePage {
    if process.state::<PrefersUtf8>().0.get().is_some() { CodePage::UTF8 } else { legacy }
}

pub fn ansi_code_page(process: &Process) -> CodePage {
    utf8_or(process, CodePage::WESTERN)
}

pub fn oem_code_page(process: &Process) -> CodePage {
    utf8_or(process, CodePage::OEM_US)
}

/// The code page that a number or an alias such as `CP_ACP` stands for.
pub fn code_page(process: &Process, number: u32) -> Option<CodePage> {
    const CP_ACP: u32 = 0;
    const CP_OEMCP: u32 = 1;
    const CP_MACCP: u32 = 2;
    const CP_THREAD_ACP: u32 = 3;
    const MAC_ROMAN: u32 = 10000;
    match number {
        CP_ACP | CP_THREAD_ACP => Some(ansi_code_page(process)),
        CP_OEMCP => Some(oem_code_page(process)),
        CP_MACCP => CodePage::from_number(MAC_ROMAN),
        _ => CodePage::from_number(number),
    }
}
