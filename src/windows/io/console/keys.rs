//! From what a terminal sends to the key events of a console.

use crate::guest_struct;

const KEY_EVENT: u16 = 0x1;
const LEFT_ALT_PRESSED: u32 = 0x2;
const LEFT_CTRL_PRESSED: u32 = 0x8;
const SHIFT_PRESSED: u32 = 0x10;
const ENHANCED_KEY: u32 = 0x100;
const ESCAPE: char = '\x1b';

/// What follows the escape character, with the virtual key and scan code that it stands for.
const SEQUENCES: [(&[&str], u16, u16); 14] = [
    (&["[5~"], 0x21, 0x49),
    (&["[6~"], 0x22, 0x51),
    (&["[F", "OF", "[4~"], 0x23, 0x4f),
    (&["[H", "OH", "[1~"], 0x24, 0x47),
    (&["[D", "OD"], 0x25, 0x4b),
    (&["[A", "OA"], 0x26, 0x48),
    (&["[C", "OC"], 0x27, 0x4d),
    (&["[B", "OB"], 0x28, 0x50),
    (&["[2~"], 0x2d, 0x52),
    (&["[3~"], 0x2e, 0x53),
    (&["OP"], 0x70, 0x3b),
    (&["OQ"], 0x71, 0x3c),
    (&["OR"], 0x72, 0x3d),
    (&["OS"], 0x73, 0x3e),
];

guest_struct! {
    /// An `INPUT_RECORD`, with the fields of a key event. They cover every byte of the other kinds too.
    pub struct InputRecord {
        kind: u16,
        down: u32,
        repeats: u16,
        key: u16,
        pub scan_code: u16,
        pub unit: u16,
        modifiers: u32,
    }
}

impl InputRecord {
    fn press(key: u16, scan_code: u16, unit: u16, modifiers: u32) -> Self {
        Self { kind: KEY_EVENT, down: 1, repeats: 1, key, scan_code, unit, modifiers }
    }

    fn typing(unit: u16) -> Self {
        let (key, modifiers) = match u8::try_from(unit) {
            Ok(byte @ (b'\x08' | b'\t' | b'\r' | b'\x1b' | b' ' | b'0'..=b'9')) => (byte, 0),
            Ok(byte @ b'a'..=b'z') => (byte.to_ascii_uppercase(), 0),
            Ok(byte @ b'A'..=b'Z') => (byte, SHIFT_PRESSED),
            Ok(byte @ 1..=26) => (b'A' + byte - 1, LEFT_CTRL_PRESSED),
            _ => (0, 0),
        };
        Self::press(key.into(), 0, unit, modifiers)
    }

    pub fn is_key(&self) -> bool {
        self.kind == KEY_EVENT
    }

    pub fn is_press(&self) -> bool {
        self.is_key() && self.down != 0
    }

    /// What a read of text makes of the event.
    pub fn character(&self) -> Option<u16> {
        (self.is_press() && self.unit != 0).then_some(self.unit)
    }
}

pub fn characters(units: &[u16]) -> Vec<InputRecord> {
    units.iter().copied().map(InputRecord::typing).collect()
}

/// A terminal does not report releases, so each press is followed by one.
pub fn parse(mut typed: &str) -> Vec<InputRecord> {
    let mut presses = Vec::new();
    while let Some(character) = typed.chars().next() {
        typed = &typed[character.len_utf8()..];
        let special = SEQUENCES.iter().find_map(|&(spellings, key, scan_code)| {
            let rest = spellings.iter().find_map(|spelling| typed.strip_prefix(spelling))?;
            Some((InputRecord::press(key, scan_code, 0, ENHANCED_KEY), rest))
        });
        match (character, special, typed.as_bytes()) {
            (ESCAPE, Some((press, rest)), _) => {
                presses.push(press);
                typed = rest;
            }
            (ESCAPE, _, &[letter @ b'a'..=b'z', ..]) => {
                presses.push(InputRecord { modifiers: LEFT_ALT_PRESSED, ..InputRecord::typing(letter.into()) });
                typed = &typed[1..];
            }
            // What the backspace key sends.
            ('\x7f', ..) => presses.push(InputRecord::typing(b'\x08'.into())),
            _ => presses.extend(characters(character.encode_utf16(&mut [0; 2]))),
        }
    }
    presses.into_iter().flat_map(|press| [press.clone(), InputRecord { down: 0, ..press }]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn sequences_become_single_keys() {
        let presses = super::parse("a\x1b[A\x1bx\x7f\x1b").into_iter().filter(|event| event.down != 0);
        let keys: Vec<_> = presses.map(|event| (event.key, event.unit)).collect();
        assert_eq!(keys, [(0x41, 0x61), (0x26, 0), (0x58, 0x78), (0x08, 0x08), (0x1b, 0x1b)]);
    }
}
