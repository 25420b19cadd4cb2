//! The export table: addresses by ordinal, and a sorted list of names for some of them.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

use object::LittleEndian as LE;
use object::pe::ImageExportDirectory;

use super::View;

/// Ordinals have 16 bits.
const MAX_EXPORTS: u64 = 1 << 16;

/// How one image refers to an export of another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Name(Vec<u8>),
    Ordinal(u16),
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(&String::from_utf8_lossy(name)),
            Self::Ordinal(ordinal) => write!(f, "#{ordinal}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Export {
    /// A function or variable at this RVA.
    At(u64),
    /// The export of another DLL stands in for this one.
    Forwarded { library: String, symbol: Symbol },
}

pub struct ExportTable<'a, V> {
    image: &'a V,
    extent: Range<u64>,
    header: ImageExportDirectory,
}

impl<'a, V: View> ExportTable<'a, V> {
    /// `extent` is the export directory's.
    pub fn new(image: &'a V, extent: Range<u64>) -> Option<Self> {
        Some(Self { image, header: image.structure(extent.start)?, extent })
    }

    pub fn find(&self, symbol: &Symbol) -> Option<Export> {
        match symbol {
            Symbol::Ordinal(ordinal) => self.export(u64::from(*ordinal).checked_sub(self.header.base.get(LE).into())?),
            Symbol::Name(name) => self.export(self.index_of_name(self.search(name)?)?),
        }
    }

    /// Every export, with its ordinal.
    pub fn exports(&self) -> impl Iterator<Item = (u16, Export)> {
        let count = MAX_EXPORTS.min(self.header.number_of_functions.get(LE).into());
        (0..count).filter_map(|index| Some((self.ordinal(index), self.export(index)?)))
    }

    /// Every name, with its ordinal.
    pub fn names(&self) -> impl Iterator<Item = (u16, Vec<u8>)> {
        let count = MAX_EXPORTS.min(self.header.number_of_names.get(LE).into());
        (0..count).map_while(|position| Some((self.ordinal(self.index_of_name(position)?), self.name(position)?)))
    }

    fn ordinal(&self, index: u64) -> u16 {
        (index + u64::from(self.header.base.get(LE))) as u16
    }

    fn search(&self, name: &[u8]) -> Option<u64> {
        let (mut low, mut high) = (0, u64::from(self.header.number_of_names.get(LE)));
        while low < high {
            let middle = low.midpoint(high);
            match self.name(middle)?.as_slice().cmp(name) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Some(middle),
                Ordering::Greater => high = middle,
            }
        }
        None
    }

    fn name(&self, position: u64) -> Option<Vec<u8>> {
        self.image.name(self.image.number(u64::from(self.header.address_of_names.get(LE)) + position * 4, 4)?)
    }

    fn index_of_name(&self, position: u64) -> Option<u64> {
        self.image.number(u64::from(self.header.address_of_name_ordinals.get(LE)) + position * 2, 2)
    }

    fn export(&self, index: u64) -> Option<Export> {
        if index >= self.header.number_of_functions.get(LE).into() {
            return None;
        }
        match self.image.number(u64::from(self.header.address_of_functions.get(LE)) + index * 4, 4)? {
            0 => None,
            // What points back into the directory is not code but text: "library.name" or "library.#ordinal".
            rva if self.extent.contains(&rva) => parse_forwarder(&self.image.name(rva)?),
            rva => Some(Export::At(rva)),
        }
    }
}

fn parse_forwarder(text: &[u8]) -> Option<Export> {
    let dot = memchr::memrchr(b'.', text)?;
    let symbol = match &text[dot + 1..] {
        [b'#', digits @ ..] => Symbol::Ordinal(str::from_utf8(digits).ok()?.parse().ok()?),
        name => Symbol::Name(name.to_vec()),
    };
    Some(Export::Forwarded { library: String::from_utf8_lossy(&text[..dot]).into_owned(), symbol })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forwarders_split_at_the_last_dot() {
        let forwarded = |library: &str, symbol| Some(Export::Forwarded { library: library.into(), symbol });
        assert_eq!(parse_forwarder(b"NTDLL.RtlFreeHeap"), forwarded("NTDLL", Symbol::Name(b"RtlFreeHeap".into())));
        assert_eq!(parse_forwarder(b"winspool.drv.#203"), forwarded("winspool.drv", Symbol::Ordinal(203)));
        assert_eq!(parse_forwarder(b"library.#65536"), None);
        assert_eq!(parse_forwarder(b"no dot"), None);
    }
}
