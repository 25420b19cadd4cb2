//! The address space against a page-by-page model, and its special pages.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const BASE: u64 = 0x40_0000;
const CODE: Protection = Protection::READ_WRITE.union(Protection::EXECUTE);

fn space(width: Width) -> Memory {
    Memory::new(width, u64::MAX, None).unwrap()
}

fn map(memory: &Memory, place: Place, size: u64, protection: Protection) -> Result<u64, MapError> {
    memory.map(place, size, protection, Backing::Zeros, Origin::new(RegionKind::Private, ""))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn behaves_as_separate_pages(
        wide: bool,
        steps in prop::collection::vec((0..5u8, 0..16u64, 1..6u64, 0..4u8), 1..40),
    ) {
        let memory = space(if wide { Width::Bits64 } else { Width::Bits32 });
        // A mapped page's protection, if it is committed, and its first byte.
        let mut model = BTreeMap::<u64, (Option<Protection>, u8)>::new();
        for (action, first, count, bits) in steps {
            let (pages, protection) = (first..first + count, Protection::from_bits_retain(bits));
            let range = BASE + first * PAGE_SIZE..BASE + (first + count) * PAGE_SIZE;
            let mapped = pages.clone().filter(|page| model.contains_key(page)).count() as u64;
            match action {
                0 => {
                    let done = map(&memory, Place::At(range.start), count * PAGE_SIZE, protection).is_ok();
                    prop_assert_eq!(done, mapped == 0);
                    model.extend(pages.filter(|_| done).map(|page| (page, (Some(protection), 0))));
                }
                1 => {
                    memory.unmap(range).unwrap();
                    model.retain(|page, _| !pages.contains(page));
                }
                2 => {
                    prop_assert_eq!(memory.commit(range, protection).is_ok(), mapped == count);
                    model.range_mut(pages).filter(|_| mapped == count).for_each(|(_, page)| page.0 = Some(protection));
                }
                3 => {
                    prop_assert_eq!(memory.decommit(range).is_ok(), mapped == count);
                    model.range_mut(pages).filter(|_| mapped == count).for_each(|(_, page)| *page = (None, 0));
                }
                _ => {
                    let page = model.get_mut(&first).filter(|page| page.0.is_some_and(|it| it.allows(Access::Write)));
                    prop_assert_eq!(memory.write(range.start, bits + 1).is_ok(), page.is_some());
                    page.into_iter().for_each(|page| page.1 = bits + 1);
                }
            }
            for page in 0..22 {
                let expected = match model.get(&page) {
                    None => Err(FaultCause::Unmapped),
                    Some((None, _)) => Err(FaultCause::Reserved),
                    Some((Some(protection), _)) if protection.is_empty() => Err(FaultCause::Protection),
                    Some(&(_, byte)) => Ok(byte),
                };
                let address = BASE + page * PAGE_SIZE;
                prop_assert_eq!(memory.read::<u8>(address).map_err(|fault| fault.cause), expected);
                prop_assert_eq!(memory.check(address, 1, Access::Read).is_ok(), expected.is_ok());
                prop_assert_eq!(memory.gap_at(address).is_some(), !model.contains_key(&page));
            }
        }
    }

    #[test]
    fn copies_as_memmove_does(to in 0..6000usize, from in 0..6000usize, len in 0..6000usize) {
        let memory = space(Width::Bits32);
        map(&memory, Place::At(BASE), 3 * PAGE_SIZE, Protection::READ_WRITE).unwrap();
        let mut expected: Vec<u8> = (0..3 * PAGE_SIZE).map(|index| (index % 251) as u8).collect();
        memory.write_bytes(BASE, &expected).unwrap();
        memory.copy(BASE + to as u64, BASE + from as u64, len as u64).unwrap();
        expected.copy_within(from..from + len, to);
        prop_assert!(memory.read_vec::<u8>(BASE, 3 * PAGE_SIZE).unwrap() == expected);
    }
}

#[test]
fn an_address_outside_the_window_is_not_folded_into_it() {
    let memory = space(Width::Bits64);
    map(&memory, Place::At(BASE), PAGE_SIZE, Protection::READ_WRITE).unwrap();
    let host_value = 7u64;
    for address in [BASE + (1 << 40), BASE + (1 << 48), u64::MAX - 3, &raw const host_value as u64] {
        let fault = PageFault { address, access: Access::Read, cause: FaultCause::Unmapped };
        assert_eq!(memory.read::<u64>(address), Err(fault));
    }
}

#[test]
fn a_guard_page_faults_once() {
    let memory = space(Width::Bits32);
    map(&memory, Place::At(BASE), 2 * PAGE_SIZE, Protection::READ_WRITE | Protection::GUARD).unwrap();
    assert_eq!(memory.write(BASE, 1u8).unwrap_err().cause, FaultCause::Guard);
    assert_eq!(memory.write(BASE, 1u8), Ok(()));
    assert_eq!(memory.read::<u16>(BASE + PAGE_SIZE - 1).unwrap_err().address, BASE + PAGE_SIZE);
}

#[test]
fn page_tables_have_the_levels_and_indices_of_the_hardware() {
    for (width, address, indices) in
        [(Width::Bits32, 0x0804_9000, &[32, 73][..]), (Width::Bits64, 0x1_4020_3000, &[0, 5, 1, 3][..])]
    {
        let memory = space(width);
        map(&memory, Place::At(address), PAGE_SIZE, Protection::READ).unwrap();
        let walk = memory.walk(address);
        assert_eq!(walk.iter().map(|step| step.index).collect::<Vec<_>>(), indices);
        assert!(walk.windows(2).all(|pair| pair[0].frame() == Some(pair[1].table)));
        memory.unmap(pages(address, 1)).unwrap();
        assert_eq!(memory.walk(address).last().unwrap().frame(), None);
    }
}

#[test]
fn deferred_pages_are_produced_when_touched() {
    struct Addresses(Mutex<u64>);
    impl PageSource for Addresses {
        fn fill(&self, address: u64, bytes: &mut [u8]) {
            *self.0.lock() += bytes.len() as u64;
            for (word, at) in bytes.chunks_mut(8).zip((address..).step_by(8)) {
                word.copy_from_slice(&at.to_le_bytes());
            }
        }
    }
    let (memory, source, size) = (space(Width::Bits64), Arc::new(Addresses(Mutex::new(0))), 64 << 20);
    map(&memory, Place::At(BASE), size, Protection::READ).unwrap();
    memory.defer(BASE..BASE + size, source.clone()).unwrap();
    assert_eq!(memory.read(BASE + size / 2), Ok(BASE + size / 2));
    assert!(memory.write(BASE + size / 2, 0u8).is_err());
    assert!(*source.0.lock() < 1 << 20);
}

#[test]
fn code_that_keeps_being_written_becomes_volatile() {
    let memory = space(Width::Bits32);
    map(&memory, Place::At(BASE), PAGE_SIZE, CODE).unwrap();
    let mut writes = 0;
    while !memory.fetch_code(BASE, &mut [0]).unwrap().volatile {
        let epoch = memory.code_epoch();
        memory.write(BASE + 9, 1u8).unwrap();
        assert_eq!(memory.code_changes_since(epoch).1.unwrap(), [pages(BASE, 1)]);
        writes += 1;
        assert!(writes < 100);
    }
    assert!(writes > 1);
}

#[test]
fn the_limit_counts_writable_pages_only() {
    let memory = Memory::new(Width::Bits64, u64::MAX, Some(1 << 20)).unwrap();
    let start = map(&memory, Place::anywhere(PAGE_SIZE), 100 << 30, Protection::empty()).unwrap();
    memory.commit(start..start + (1 << 20), Protection::READ_WRITE).unwrap();
    assert!(!memory.limit_reached());
    assert!(matches!(memory.commit(start..start + (2 << 20), Protection::READ_WRITE), Err(MapError::OutOfMemory)));
    assert!(memory.limit_reached());
}

#[test]
fn code_in_an_own_file_is_watched_through_every_view() {
    use std::os::fd::AsFd;
    let (memory, file) = (Memory::new(Width::Bits64, u64::MAX, None).unwrap(), tempfile::tempfile().unwrap());
    let path = std::path::Path::new("code");
    file.set_len(PAGE_SIZE).unwrap();
    memory.set_file_is_own(path, true);
    let view = |protection| {
        let backing = Backing::File { file: file.as_fd(), path, offset: 0, shared: true };
        memory
            .map(Place::anywhere(PAGE_SIZE), PAGE_SIZE, protection, backing, Origin::new(RegionKind::Mapped, ""))
            .unwrap()
    };
    let (code, data) = (view(Protection::READ_EXECUTE), view(Protection::READ_WRITE));
    let is_volatile = || memory.fetch_code(code, &mut [0]).unwrap().volatile;
    let changes: [&dyn Fn(); 3] =
        [&|| memory.write(data, 1u8).unwrap(), &|| _ = view(Protection::READ_WRITE), &|| memory.disown_files()];
    for change in changes {
        assert!(!is_volatile());
        let epoch = memory.code_epoch();
        change();
        assert!(memory.code_changes_since(epoch).1.unwrap().iter().any(|changed| changed.contains(&code)));
    }
    assert!(is_volatile());
    memory.write(data, 2u8).unwrap();
}
