//! The version resource: nested nodes, each a header, a key, a value and children, all aligned to four bytes.

use std::ops::Range;

/// The node's size, the value's length, and whether the value is text.
const HEADER_SIZE: usize = 6;

#[derive(Clone, Debug)]
pub struct VersionNode<'a> {
    /// The resource up to the end of this node. Offsets count from its start.
    bytes: &'a [u8],
    key: Vec<u16>,
    pub value: Range<usize>,
    /// As declared: in units for text, otherwise in bytes.
    pub value_length: u16,
    pub is_text: bool,
}

impl<'a> VersionNode<'a> {
    pub fn root(bytes: &'a [u8]) -> Option<Self> {
        Self::at(bytes, 0)
    }

    fn at(bytes: &'a [u8], offset: usize) -> Option<Self> {
        let mut header = units(bytes.get(offset..)?);
        let (size, value_length, is_text) = (usize::from(header.next()?), header.next()?, header.next()? == 1);
        let bytes = &bytes[..bytes.len().min(offset + size)];
        let key: Vec<_> = units(bytes.get(offset + HEADER_SIZE..)?).take_while(|&unit| unit != 0).collect();
        let start = (offset + HEADER_SIZE + 2 * (key.len() + 1)).next_multiple_of(4);
        let end = start + (usize::from(value_length) << u8::from(is_text));
        Some(Self { bytes, key, value: start.min(bytes.len())..end.min(bytes.len()), value_length, is_text })
    }

    /// For the root, the size of the whole tree.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Keys match in any letter case.
    pub fn child(&self, key: &str) -> Option<Self> {
        let after = |end: usize| Self::at(self.bytes, end.next_multiple_of(4));
        let mut children = std::iter::successors(after(self.value.end), |previous| after(previous.size()));
        children.find(|child| String::from_utf16_lossy(&child.key).eq_ignore_ascii_case(key))
    }

    pub fn text(&self) -> Vec<u16> {
        units(&self.bytes[self.value.clone()]).take_while(|&unit| unit != 0).collect()
    }
}

fn units(bytes: &[u8]) -> impl Iterator<Item = u16> {
    bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn values_stay_within_any_bytes(bytes in prop::collection::vec(prop_oneof![Just(0u8), 0..40u8], 0..120)) {
            for node in std::iter::successors(VersionNode::root(&bytes), |node| node.child("")) {
                prop_assert!(node.value.start <= node.value.end && node.value.end <= bytes.len());
                prop_assert!(node.text().len() <= usize::from(node.value_length));
            }
        }
    }
}
