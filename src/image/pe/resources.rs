//! The resource tree: by type, then by name, then by language.

use std::ops::Range;

use object::LittleEndian as LE;
use object::pe::{ImageResourceDataEntry, ImageResourceDirectory, ImageResourceDirectoryEntry};

use super::{Directory, Pe, View};

/// Marks an entry's key as a name, and its value as a further directory.
const INDIRECT: u32 = 1 << 31;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResourceId {
    Number(u16),
    Name(Vec<u16>),
}

/// An entry of the tree, by the RVA of its structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceNode {
    Directory(u64),
    Data(u64),
}

pub struct Resources<'a, V> {
    pub image: &'a V,
    /// The RVA of the resource directory. Offsets in the tree count from it.
    pub root: u64,
}

impl ResourceId {
    /// Names match in any letter case.
    fn matches(&self, other: &Self) -> bool {
        let upper = |name| String::from_utf16_lossy(name).to_uppercase();
        match (self, other) {
            (Self::Name(one), Self::Name(other)) => upper(one) == upper(other),
            _ => self == other,
        }
    }
}

impl Pe {
    /// The bytes of a resource, from the file.
    pub fn resource(&self, kind: &ResourceId, name: &ResourceId, language: u16) -> Option<&[u8]> {
        let resources = Resources { image: self, root: self.directory(Directory::Resource)?.start };
        let languages: Vec<_> = resources.children(resources.find(&[kind, name])?).collect();
        let rvas = resources.data(in_language(&languages, language)?)?;
        self.bytes_at(rvas.start).get(..(rvas.end - rvas.start) as usize)
    }
}

/// Chooses among the languages of one resource, for a user who reads US English. Returns the RVA of its data entry.
pub fn in_language(choices: &[(ResourceId, ResourceNode)], language: u16) -> Option<u64> {
    const PRIMARY: u16 = 0x3ff;
    const ENGLISH: [u16; 2] = [0x409, 0x9];
    let find = |wanted| choices.iter().find(|choice| choice.0 == ResourceId::Number(wanted));
    let fallback = || ENGLISH.into_iter().find_map(find).or(choices.first()).filter(|_| language & PRIMARY == 0);
    match [language, language & PRIMARY, 0].into_iter().find_map(find).or_else(fallback)?.1 {
        ResourceNode::Data(rva) => Some(rva),
        ResourceNode::Directory(_) => None,
    }
}

impl<V: View> Resources<'_, V> {
    /// The node that these keys lead to from the root.
    pub fn find(&self, path: &[&ResourceId]) -> Option<ResourceNode> {
        path.iter().try_fold(ResourceNode::Directory(self.root), |node, key| {
            self.children(node).find(|(id, _)| id.matches(key)).map(|(_, child)| child)
        })
    }

    pub fn children(&self, node: ResourceNode) -> impl Iterator<Item = (ResourceId, ResourceNode)> {
        let (rva, header) = match node {
            ResourceNode::Directory(rva) => (rva, self.image.structure::<ImageResourceDirectory>(rva)),
            ResourceNode::Data(rva) => (rva, None),
        };
        let counts = header.map_or([0; 2], |it| [it.number_of_named_entries.get(LE), it.number_of_id_entries.get(LE)]);
        let entries =
            (rva + size_of::<ImageResourceDirectory>() as u64..).step_by(size_of::<ImageResourceDirectoryEntry>());
        entries.take(counts.map(usize::from).iter().sum()).map_while(|rva| self.entry(rva))
    }

    /// The RVAs of the bytes that the data entry at `rva` describes.
    pub fn data(&self, rva: u64) -> Option<Range<u64>> {
        let entry: ImageResourceDataEntry = self.image.structure(rva)?;
        let start = u64::from(entry.offset_to_data.get(LE));
        Some(start..start + u64::from(entry.size.get(LE)))
    }

    fn entry(&self, rva: u64) -> Option<(ResourceId, ResourceNode)> {
        let entry: ImageResourceDirectoryEntry = self.image.structure(rva)?;
        let (key, value) = (entry.name_or_id.get(LE), entry.offset_to_data_or_directory.get(LE));
        let target = |field: u32| self.root + u64::from(field & !INDIRECT);
        let id = if key & INDIRECT == 0 { ResourceId::Number(key as u16) } else { self.name(target(key))? };
        let node = if value & INDIRECT == 0 { ResourceNode::Data } else { ResourceNode::Directory };
        Some((id, node(target(value))))
    }

    fn name(&self, rva: u64) -> Option<ResourceId> {
        let mut bytes = vec![0; 2 * self.image.number(rva, 2)? as usize];
        self.image.read(rva + 2, &mut bytes)?;
        Some(ResourceId::Name(bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect()))
    }
}
