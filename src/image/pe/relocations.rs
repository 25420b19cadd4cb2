//! Base relocations: the places in an image that hold absolute addresses.

use std::ops::Range;

use object::LittleEndian as LE;
use object::pe::{self, ImageBaseRelocation};

use super::{Directory, Pe, View};
use crate::image::ImageError;
use crate::memory::PAGE_SIZE;

const BLOCK_HEADER: u64 = size_of::<ImageBaseRelocation>() as u64;
const WIDEST: u64 = 8;

/// One number that must change with the image's base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub rva: u64,
    /// In bytes.
    pub size: u64,
    /// How many low bits of the address the number leaves out.
    shift: u32,
}

/// An image's relocation table, checked, and indexed so that any part of the image can be relocated alone.
#[derive(Clone, Debug, Default)]
pub struct Relocations {
    /// A page's RVA and the file offsets of its entries, sorted by RVA.
    blocks: Vec<(u64, Range<usize>)>,
    pub count: u64,
}

impl Relocation {
    /// An entry is a type in four bits and an offset within the page. `Ok(None)` is padding.
    fn decode(page: u64, entry: [u8; 2]) -> Result<Option<Self>, u16> {
        let entry = u16::from_le_bytes(entry);
        let (size, shift) = match pe::BaseRelocationType(entry >> 12) {
            pe::IMAGE_REL_BASED_ABSOLUTE => return Ok(None),
            pe::IMAGE_REL_BASED_HIGH => (2, 16),
            pe::IMAGE_REL_BASED_LOW => (2, 0),
            pe::IMAGE_REL_BASED_HIGHLOW => (4, 0),
            pe::IMAGE_REL_BASED_DIR64 => (8, 0),
            other => return Err(other.0),
        };
        Ok(Some(Self { rva: page + u64::from(entry) % PAGE_SIZE, size, shift }))
    }

    pub fn kind_name(&self) -> &'static str {
        match (self.size, self.shift) {
            (8, _) => "IMAGE_REL_BASED_DIR64",
            (4, _) => "IMAGE_REL_BASED_HIGHLOW",
            (_, 0) => "IMAGE_REL_BASED_LOW",
            _ => "IMAGE_REL_BASED_HIGH",
        }
    }

    /// What `value` becomes when the image moves by `delta`.
    pub fn apply(&self, value: u64, delta: u64) -> u64 {
        value.wrapping_add(delta >> self.shift) & (u64::MAX >> (64 - 8 * self.size))
    }
}

impl Pe {
    pub fn relocations(&self) -> Result<Relocations, ImageError> {
        let mut relocations = Relocations::default();
        let Range { start: mut rva, end } = self.directory(Directory::Relocation).unwrap_or_default();
        while rva + BLOCK_HEADER <= end {
            let malformed = |problem: &str| self.malformed("relocation block", rva, problem);
            let header: ImageBaseRelocation = self.structure(rva).ok_or_else(|| malformed("it leaves the image"))?;
            let (page, size) = (header.virtual_address.get(LE).into(), u64::from(header.size_of_block.get(LE)));
            if size == 0 {
                break;
            }
            let entries = self.bytes_at(rva).get(BLOCK_HEADER as usize..size as usize);
            let entries = entries.ok_or_else(|| malformed(&format!("its size, {size}, is impossible")))?;
            for &entry in entries.as_chunks().0 {
                match Relocation::decode(page, entry) {
                    Ok(Some(place)) if place.rva + place.size > self.size => {
                        return Err(malformed("it relocates an address outside the image"));
                    }
                    Ok(place) => relocations.count += u64::from(place.is_some()),
                    Err(kind) => return Err(malformed(&format!("type {kind} is not an x86 relocation"))),
                }
            }
            let start = (self.blame(rva) + BLOCK_HEADER) as usize;
            relocations.blocks.push((page, start..start + entries.len()));
            rva += size;
            // Sections can share their data, so a small file could otherwise hold a table of gigabytes.
            if relocations.count + relocations.blocks.len() as u64 > self.data.len() as u64 {
                return Err(self.malformed("relocation block", rva, "the table is larger than the file"));
            }
        }
        relocations.blocks.sort_by_key(|(page, _)| *page);
        Ok(relocations)
    }
}

impl Relocations {
    /// Those that touch `rvas`. `pe` is the image that the table came from.
    pub fn within(&self, pe: &Pe, rvas: Range<u64>) -> impl Iterator<Item = Relocation> {
        let first = self.blocks.partition_point(|(page, _)| page + PAGE_SIZE + WIDEST <= rvas.start);
        let blocks = self.blocks[first..].iter().take_while(move |(page, _)| *page < rvas.end);
        let places = blocks.flat_map(|(page, offsets)| {
            pe.data[offsets.clone()].as_chunks().0.iter().filter_map(|&entry| Relocation::decode(*page, entry).ok()?)
        });
        places.filter(move |place| rvas.start < place.rva + place.size && place.rva < rvas.end)
    }

    /// Relocates `bytes`, which hold the image from `rva` on.
    pub fn apply(&self, pe: &Pe, delta: u64, rva: u64, bytes: &mut [u8]) {
        let end = rva + bytes.len() as u64;
        for place in self.within(pe, rva..end) {
            let (from, to) = (place.rva.max(rva), (place.rva + place.size).min(end));
            let here = &mut bytes[(from - rva) as usize..(to - rva) as usize];
            let part = (from - place.rva) as usize..(to - place.rva) as usize;
            // The rest of a number that straddles the edge comes from the file.
            let straddles = here.len() as u64 != place.size;
            let mut value = if straddles { pe.number(place.rva, place.size).unwrap_or(0) } else { 0 }.to_le_bytes();
            value[part.clone()].copy_from_slice(here);
            here.copy_from_slice(&place.apply(u64::from_le_bytes(value), delta).to_le_bytes()[part]);
        }
    }
}
