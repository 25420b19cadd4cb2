//! The text form of a security descriptor, such as `O:BAD:P(A;OICI;FA;;;SY)`.

use super::descriptor::{self, ACCESS_LIST, AUDIT_LIST, FILE_ALL_ACCESS, GROUP, OWNER, control};
use super::lists::{self, ALLOW, DENY};
use super::sid::Sid;
use crate::memory::Ptr;
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::services::{ADVAPI32, allocate};

pub const SDDL: Family = exports! { stdcall in ADVAPI32:
    ConvertStringSecurityDescriptorToSecurityDescriptorA / ConvertStringSecurityDescriptorToSecurityDescriptorW = convert,
        partial("no object or conditional entries");
};

type Words = &'static [(&'static str, u32)];

const ENTRY_KINDS: Words = &[("A", ALLOW as u32), ("D", DENY as u32), ("AU", 2), ("ML", 0x11)];
const ENTRY_FLAGS: Words = &[("OI", 1), ("CI", 2), ("NP", 4), ("IO", 8), ("ID", 0x10), ("SA", 0x40), ("FA", 0x80)];
/// As control bits of an access list. Those of an audit list are one place higher.
const LIST_FLAGS: Words = &[("P", 0x1000), ("AR", 0x100), ("AI", 0x400)];
#[rustfmt::skip]
const RIGHTS: Words = &[
    ("GA", 1 << 28), ("GX", 1 << 29), ("GW", 1 << 30), ("GR", 1 << 31),
    ("SD", 1 << 16), ("RC", 1 << 17), ("WD", 1 << 18), ("WO", 1 << 19),
    ("FA", FILE_ALL_ACCESS), ("FR", 0x12_0089), ("FW", 0x12_0116), ("FX", 0x12_00a0),
    ("KA", 0xf_003f), ("KR", 0x2_0019), ("KW", 0x2_0006), ("KX", 0x2_0019),
    ("CC", 1), ("DC", 2), ("LC", 4), ("SW", 8), ("RP", 0x10), ("WP", 0x20), ("DT", 0x40), ("LO", 0x80), ("CR", 0x100),
    ("NW", 1), ("NR", 2), ("NX", 4),
];

/// The union of a run of words, or a hexadecimal number.
fn bits(mut text: &str, words: Words) -> Option<u32> {
    if let Some(digits) = text.strip_prefix("0x") {
        return u32::from_str_radix(digits, 16).ok();
    }
    let mut bits = 0;
    while !text.is_empty() {
        let (word, value) = words.iter().find(|(word, _)| text.starts_with(word))?;
        (bits, text) = (bits | value, &text[word.len()..]);
    }
    Some(bits)
}

fn parse_entry(text: &str) -> Option<Vec<u8>> {
    let fields: Vec<&str> = text.strip_suffix(')')?.split(';').collect();
    let [kind, flags, rights, "", "", sid] = fields[..] else { return None };
    let &(_, kind) = ENTRY_KINDS.iter().find(|&&(word, _)| word == kind)?;
    Some(lists::entry(kind as u8, bits(flags, ENTRY_FLAGS)? as u8, bits(rights, RIGHTS)?, &Sid::parse(sid)?))
}

fn parse_list(text: &str) -> Option<(u16, Vec<u8>)> {
    let mut pieces = text.split('(');
    let flags = bits(pieces.next()?, LIST_FLAGS)? as u16;
    Some((flags, lists::list(&pieces.map(parse_entry).collect::<Option<Vec<_>>>()?)?))
}

fn parse(mut text: &str) -> Option<Vec<u8>> {
    let (mut bits, mut parts) = (0, <[Vec<u8>; 4]>::default());
    // Each part is a letter, a colon, and everything up to the next part's letter.
    while !text.is_empty() {
        let (before, body) = text.rsplit_once(':')?;
        let letter;
        (text, letter) = before.split_at_checked(before.len().checked_sub(1)?)?;
        match letter {
            "O" => parts[OWNER] = Sid::parse(body)?.to_bytes(),
            "G" => parts[GROUP] = Sid::parse(body)?.to_bytes(),
            "D" => {
                let (flags, list) = parse_list(body)?;
                (bits, parts[ACCESS_LIST]) = (bits | flags | control::ACCESS_LIST_PRESENT, list);
            }
            "S" => {
                let (flags, list) = parse_list(body)?;
                (bits, parts[AUDIT_LIST]) = (bits | flags << 1 | control::AUDIT_LIST_PRESENT, list);
            }
            _ => return None,
        }
    }
    Some(descriptor::self_relative(bits, &parts))
}

fn convert<C: Char>(
    thread: &mut Thread,
    text: Str<C>,
    _revision: u32,
    result: Ptr<Ptr>,
    size: Ptr<u32>,
) -> Result<Success> {
    let bytes = parse(&text.string(thread)?).ok_or(Error::INVALID_PARAMETER)?;
    result.write(thread.memory(), allocate(thread, &bytes)?)?;
    size.write_optional(thread.memory(), bytes.len() as u32)?;
    Ok(Success)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn what_is_accepted_is_whole_words(text in "([OGDS]:|BA|P|é|\\(A;OI;FA;;;SY\\)|[();:]){0,8}") {
            prop_assert!(super::parse(&text).is_none_or(|bytes| bytes.len() >= 20 && bytes.len() % 4 == 0));
        }
    }
}
