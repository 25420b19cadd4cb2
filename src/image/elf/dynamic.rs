//! The dynamic section: what an ELF file asks of the dynamic linker, and offers through it.
//!
//! The kernel never looks here, so nothing in it stops a file from loading: a table that is not in the file reads as
//! empty.

use std::collections::HashMap;
use std::fmt;

use object::LittleEndian as LE;
use object::elf::{self, DynamicTag, RelocationType, SymbolBind, SymbolType};
use object::pod::{self, Pod};
use object::read::elf::Sym;

use super::Elf;
use crate::image::until_nul;

const MAX_NAME: usize = 4096;
const MAX_ENTRIES: usize = 4096;
const MAX_VERSIONS: usize = 4096;

pub struct Dynamic<'a> {
    elf: &'a Elf,
    entries: Vec<(DynamicTag, u64)>,
    strings: &'a [u8],
    symbols: &'a [u8],
    symbol_versions: &'a [u8],
    versions: HashMap<u16, Version<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version<'a> {
    pub name: &'a [u8],
    /// The library that must define it, or `None` if this file does.
    pub library: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug)]
pub struct DynamicSymbol<'a> {
    pub name: &'a [u8],
    pub version: Option<Version<'a>>,
    pub defined: bool,
    pub address: u64,
    pub size: u64,
    pub binding: SymbolBind,
    pub kind: SymbolType,
}

#[derive(Clone, Copy, Debug)]
pub struct DynamicRelocation {
    pub address: u64,
    pub kind: RelocationType,
    /// An index for [`Dynamic::symbol`]; zero for none.
    pub symbol: u32,
    /// `None` if the place itself holds it.
    pub addend: Option<i64>,
}

/// As `name@version`.
impl fmt::Display for DynamicSymbol<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.name.escape_ascii())?;
        self.version.map_or(Ok(()), |version| write!(f, "@{}", version.name.escape_ascii()))
    }
}

impl Elf {
    pub fn dynamic(&self) -> Option<Dynamic<'_>> {
        let mut words = self.words(self.bytes_at(self.segment(elf::PT_DYNAMIC)?.address));
        let entries = std::iter::from_fn(|| Some((DynamicTag(words.next()? as i64), words.next()?)));
        let entries = entries.take_while(|entry| entry.0 != elf::DT_NULL).take(MAX_ENTRIES).collect();
        let versions = HashMap::new();
        let mut dynamic = Dynamic { elf: self, entries, strings: &[], symbols: &[], symbol_versions: &[], versions };
        dynamic.strings = dynamic.table(elf::DT_STRTAB);
        dynamic.symbols = dynamic.table(elf::DT_SYMTAB);
        dynamic.symbol_versions = dynamic.table(elf::DT_VERSYM);
        dynamic.versions = dynamic.defined_versions().chain(dynamic.needed_versions()).take(MAX_VERSIONS).collect();
        Some(dynamic)
    }

    /// The file's bytes from the one that is loaded at `address`.
    fn bytes_at(&self, address: u64) -> &[u8] {
        self.file_offset(address).map_or(&[], |offset| &self.data[offset as usize..])
    }

    fn words<'a>(&self, bytes: &'a [u8]) -> impl Iterator<Item = u64> + use<'a> {
        bytes.chunks_exact(self.width.bytes() as usize).map(little_endian)
    }
}

impl<'a> Dynamic<'a> {
    pub fn value(&self, tag: DynamicTag) -> Option<u64> {
        self.entries.iter().find(|entry| entry.0 == tag).map(|entry| entry.1)
    }

    /// The strings under a tag such as `DT_NEEDED`, `DT_SONAME` or `DT_RUNPATH`.
    pub fn strings(&self, tag: DynamicTag) -> impl Iterator<Item = &'a [u8]> {
        self.entries.iter().filter(move |entry| entry.0 == tag).map(|entry| self.string(entry.1))
    }

    /// The versions that the file defines or needs, in no order.
    pub fn versions(&self) -> impl Iterator<Item = Version<'a>> {
        self.versions.values().copied()
    }

    pub fn symbol(&self, index: u32) -> Option<DynamicSymbol<'a>> {
        match self.elf.width.is_64() {
            true => self.read_symbol::<elf::Sym64<LE>>(index as usize),
            false => self.read_symbol::<elf::Sym32<LE>>(index as usize),
        }
    }

    /// All but the first, which is empty.
    pub fn symbols(&self) -> impl Iterator<Item = DynamicSymbol<'a>> {
        // Only the hash tables tell how many there are, and GNU's leaves out those that are undefined.
        let referenced = || self.relocations().map(|it| it.symbol.saturating_add(1)).max().unwrap_or(0);
        let count = read_u32(self.table(elf::DT_HASH), 1).or_else(|| self.gnu_hash_end()).unwrap_or_else(referenced);
        // Names can overlap in the file, and so add up to far more than its size.
        let mut budget = 2 * self.elf.data.len();
        (1..count).map_while(move |index| {
            let symbol = self.symbol(index)?;
            budget = budget.checked_sub(symbol.name.len() + symbol.version.map_or(0, |version| version.name.len()))?;
            Some(symbol)
        })
    }

    /// Every relocation, those of the procedure linkage table last.
    pub fn relocations(&self) -> impl Iterator<Item = DynamicRelocation> {
        let lazy_addends = self.value(elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64);
        self.packed_relocations()
            .chain(self.relocation_table(elf::DT_REL, elf::DT_RELSZ, false))
            .chain(self.relocation_table(elf::DT_RELA, elf::DT_RELASZ, true))
            .chain(self.relocation_table(elf::DT_JMPREL, elf::DT_PLTRELSZ, lazy_addends))
    }

    fn table(&self, tag: DynamicTag) -> &'a [u8] {
        self.value(tag).map_or(&[], |address| self.elf.bytes_at(address))
    }

    fn sized_table(&self, tag: DynamicTag, size: DynamicTag) -> &'a [u8] {
        self.table(tag).get(..self.value(size).unwrap_or(0) as usize).unwrap_or_default()
    }

    fn string(&self, offset: u64) -> &'a [u8] {
        let rest = self.strings.get(offset as usize..).unwrap_or_default();
        until_nul(&rest[..rest.len().min(MAX_NAME)])
    }

    fn read_symbol<S: Sym<Endian = LE>>(&self, index: usize) -> Option<DynamicSymbol<'a>> {
        let raw: &S = read(self.symbols, index * size_of::<S>())?;
        let version = read(self.symbol_versions, index * 2).map(|&bytes| u16::from_le_bytes(bytes));
        // The first two stand for "local" and "global", not for versions.
        let version = version.map(|index| index & !elf::VERSYM_HIDDEN.0).filter(|&index| index > 1);
        Some(DynamicSymbol {
            name: self.string(raw.st_name(LE).into()),
            version: version.and_then(|index| self.versions.get(&index).copied()),
            defined: !raw.is_undefined(LE),
            address: raw.st_value(LE).into(),
            size: raw.st_size(LE).into(),
            binding: raw.st_bind(),
            kind: raw.st_type(),
        })
    }

    /// One more than the last symbol of the last chain, whose hash is marked by its low bit.
    fn gnu_hash_end(&self) -> Option<u32> {
        let table = self.table(elf::DT_GNU_HASH);
        let header: &elf::GnuHashHeader<LE> = read(table, 0)?;
        let filter = header.bloom_count.get(LE) as usize * self.elf.width.bytes() as usize;
        let rest = table.get(size_of_val(header) + filter..)?;
        let (buckets, hashes) = rest.split_at_checked(header.bucket_count.get(LE) as usize * 4)?;
        let last_chain = buckets.as_chunks().0.iter().map(|&bucket| u32::from_le_bytes(bucket)).max()?;
        let first = last_chain.checked_sub(header.symbol_base.get(LE))? as usize;
        let length = (first..).map_while(|index| read_u32(hashes, index)).position(|hash| hash & 1 == 1)?;
        last_chain.checked_add(length as u32 + 1)
    }

    fn relocation_table(
        &self,
        tag: DynamicTag,
        size: DynamicTag,
        addends: bool,
    ) -> impl Iterator<Item = DynamicRelocation> {
        let (width, mut words) = (self.elf.width, self.elf.words(self.sized_table(tag, size)));
        std::iter::from_fn(move || {
            let (address, info, kind_bits) = (words.next()?, words.next()?, width.pick(8, 32));
            let addend = if addends { Some(width.sign_extend(words.next()?)) } else { None };
            let kind = RelocationType((info & ((1 << kind_bits) - 1)) as u32);
            Some(DynamicRelocation { address, kind, symbol: (info >> kind_bits) as u32, addend })
        })
    }

    /// `DT_RELR`: an even word is an address, and an odd one a bitmap of the words that follow it.
    fn packed_relocations(&self) -> impl Iterator<Item = DynamicRelocation> {
        let width = self.elf.width;
        let kind = width.pick(elf::R_386_RELATIVE, elf::R_X86_64_RELATIVE);
        let mut next = 0u64;
        self.elf.words(self.sized_table(elf::DT_RELR, elf::DT_RELRSZ)).flat_map(move |word| {
            let (start, bitmap, count) = if word & 1 == 0 { (word, 1, 1) } else { (next, word >> 1, width.bits() - 1) };
            let address = move |index: u32| start.wrapping_add(u64::from(index) * width.bytes());
            next = address(count);
            let set = (0..count).filter(move |index| bitmap >> index & 1 == 1);
            set.map(move |index| DynamicRelocation { address: address(index), kind, symbol: 0, addend: None })
        })
    }

    fn defined_versions(&self) -> impl Iterator<Item = (u16, Version<'a>)> {
        let definitions = linked(self.table(elf::DT_VERDEF), |it: &elf::Verdef<LE>| it.vd_next.get(LE));
        definitions.map_while(|(definition, bytes)| {
            let name: &elf::Verdaux<LE> = read(bytes, definition.vd_aux.get(LE) as usize)?;
            let name = self.string(name.vda_name.get(LE).into());
            Some((definition.vd_ndx.get(LE).0, Version { name, library: None }))
        })
    }

    fn needed_versions(&self) -> impl Iterator<Item = (u16, Version<'a>)> {
        let libraries = linked(self.table(elf::DT_VERNEED), |it: &elf::Verneed<LE>| it.vn_next.get(LE));
        libraries.flat_map(move |(library, bytes)| {
            let first = bytes.get(library.vn_aux.get(LE) as usize..).unwrap_or_default();
            let library = Some(self.string(library.vn_file.get(LE).into()));
            linked(first, |it: &elf::Vernaux<LE>| it.vna_next.get(LE)).map(move |(need, _)| {
                (need.vna_other.get(LE).0, Version { name: self.string(need.vna_name.get(LE).into()), library })
            })
        })
    }
}

/// A list whose entries each give the distance to the next. Yields each with the bytes from its start.
fn linked<T: Pod>(bytes: &[u8], distance: impl Fn(&T) -> u32) -> impl Iterator<Item = (&T, &[u8])> {
    let entry = |bytes| Some((read(bytes, 0)?, bytes));
    std::iter::successors(entry(bytes), move |&(previous, bytes)| match distance(previous) {
        0 => None,
        distance => entry(bytes.get(distance as usize..)?),
    })
}

fn read<T: Pod>(bytes: &[u8], offset: usize) -> Option<&T> {
    Some(pod::from_bytes(bytes.get(offset..)?).ok()?.0)
}

fn read_u32(bytes: &[u8], index: usize) -> Option<u32> {
    read(bytes, index * 4).map(|&bytes| u32::from_le_bytes(bytes))
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
