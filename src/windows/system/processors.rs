//! The processors: one package and one NUMA node, with a core for each of the host's threads.

use zerocopy::IntoBytes;

use super::{affinity_mask, encode, processor_count};
use crate::guest_struct;
use crate::loader::pe::PROCESSOR_FEATURES;
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Family, KERNEL32, Result, Success, exports};
use crate::windows::codes::Error;

const NO_CACHES: &str = "lists no caches";

pub const FAMILY: Family = exports! { stdcall in KERNEL32:
    GetActiveProcessorCount = count_processors;
    GetActiveProcessorGroupCount = count_groups;
    GetCurrentProcessorNumber = current_number, partial("is derived from the thread's id");
    GetCurrentProcessorNumberEx = current_number_ex, partial("is derived from the thread's id");
    GetLogicalProcessorInformation = get_topology, partial(NO_CACHES);
    GetLogicalProcessorInformationEx = get_topology_ex, partial(NO_CACHES);
    GetMaximumProcessorCount = count_processors;
    GetMaximumProcessorGroupCount = count_groups;
    GetNumaHighestNodeNumber = highest_node;
    GetNumaNodeProcessorMask = node_mask;
    GetNumaNodeProcessorMaskEx = node_affinity;
    GetNumaProcessorNode = node_of;
    GetNumaProcessorNodeEx = node_of_ex;
    GetProcessGroupAffinity = process_groups;
    GetThreadGroupAffinity = thread_affinity;
    IsProcessorFeaturePresent = is_feature_present;
    SetThreadGroupAffinity = set_thread_affinity, partial("has no effect on scheduling");
};

const CORE: u32 = 0;
const NUMA_NODE: u32 = 1;
const PACKAGE: u32 = 3;
const GROUP: u32 = 4;
const ALL: u32 = 0xffff;

guest_struct! {
    struct GroupAffinity { mask: Word, group: [u16; 4] }
    struct Relation { mask: Word, kind: u32, details: [u64; 2] }
    /// The body of an extended record of a core, a package or a node.
    struct Members { reserved: [u8; 22], group_count: u16, affinity: GroupAffinity }
    struct Groups { group_counts: [u16; 2], reserved: [u8; 20], processor_counts: [u8; 2], spare: [u8; 38], mask: Word }
}

fn affinity(mask: u64) -> GroupAffinity {
    GroupAffinity { mask: Word(mask), group: [0; 4] }
}

fn is_feature_present(_: &mut Thread, feature: u32) -> Result<bool> {
    Ok(PROCESSOR_FEATURES.contains(&(feature as usize)))
}

fn count_processors(thread: &mut Thread, group: u16) -> Result<u32> {
    Ok(matches!(group, 0 | u16::MAX).then(|| processor_count(&thread.machine)).ok_or(Error::INVALID_PARAMETER)?)
}

fn count_groups(_: &mut Thread) -> Result<u16> {
    Ok(1)
}

fn current_number(thread: &mut Thread) -> Result<u32> {
    Ok(thread.handle.id() / 4 % processor_count(&thread.machine))
}

fn current_number_ex(thread: &mut Thread, number: Ptr<[u16; 2]>) -> Result<()> {
    let current = current_number(thread)? as u16;
    Ok(number.write(thread.memory(), [0, current])?)
}

fn highest_node(thread: &mut Thread, node: Ptr<u32>) -> Result<Success> {
    Ok(node.write(thread.memory(), 0).map(|()| Success)?)
}

fn node_of(thread: &mut Thread, _processor: u8, node: Ptr<u8>) -> Result<Success> {
    Ok(node.write(thread.memory(), 0).map(|()| Success)?)
}

fn node_of_ex(thread: &mut Thread, _processor: Ptr, node: Ptr<u16>) -> Result<Success> {
    Ok(node.write(thread.memory(), 0).map(|()| Success)?)
}

fn mask_of_node(thread: &Thread, node: u16) -> Result<u64> {
    Ok((node == 0).then(|| affinity_mask(thread)).ok_or(Error::INVALID_PARAMETER)?)
}

fn node_mask(thread: &mut Thread, node: u8, mask: Ptr<u64>) -> Result<Success> {
    Ok(mask.write(thread.memory(), mask_of_node(thread, node.into())?).map(|()| Success)?)
}

fn node_affinity(thread: &mut Thread, node: u16, result: Ptr<GroupAffinity>) -> Result<Success> {
    Ok(result.write(thread.memory(), affinity(mask_of_node(thread, node)?)).map(|()| Success)?)
}

fn thread_affinity(thread: &mut Thread, _handle: Ptr, result: Ptr<GroupAffinity>) -> Result<Success> {
    node_affinity(thread, 0, result)
}

fn set_thread_affinity(
    thread: &mut Thread,
    _handle: Ptr,
    new: Ptr<GroupAffinity>,
    old: Ptr<GroupAffinity>,
) -> Result<Success> {
    let GroupAffinity { mask, group } = new.read(thread.memory())?;
    let all = mask_of_node(thread, group[0])?;
    old.write_optional(thread.memory(), affinity(all))?;
    Ok((mask.0 & all != 0).then_some(Success).ok_or(Error::INVALID_PARAMETER)?)
}

fn process_groups(thread: &mut Thread, _process: Ptr, count: Ptr<u16>, groups: Ptr<u16>) -> Result<Success> {
    let capacity = count.read(thread.memory())?;
    count.write(thread.memory(), 1)?;
    if capacity == 0 {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    Ok(groups.write(thread.memory(), 0).map(|()| Success)?)
}

/// Each kind of relation with the processors in it.
fn relations(thread: &Thread) -> impl Iterator<Item = (u32, u64)> {
    let cores = (0..processor_count(&thread.machine)).map(|index| (CORE, 1 << index));
    cores.chain([PACKAGE, NUMA_NODE, GROUP].map(|kind| (kind, affinity_mask(thread))))
}

fn return_records(
    thread: &Thread,
    records: impl Iterator<Item = Vec<u8>>,
    buffer: Ptr,
    size: Ptr<u32>,
) -> Result<Success> {
    let (bytes, capacity): (Vec<u8>, _) = (records.flatten().collect(), size.read(thread.memory())?);
    size.write(thread.memory(), bytes.len() as u32)?;
    if bytes.len() > capacity as usize {
        return Err(Error::INSUFFICIENT_BUFFER.into());
    }
    Ok(thread.memory().write_bytes(buffer.address(), &bytes).map(|()| Success)?)
}

fn get_topology(thread: &mut Thread, buffer: Ptr, size: Ptr<u32>) -> Result<Success> {
    let record = |(kind, mask)| encode(&Relation { mask: Word(mask), kind, details: [0; 2] }, thread.width());
    return_records(thread, relations(thread).filter(|relation| relation.0 != GROUP).map(record), buffer, size)
}

fn get_topology_ex(thread: &mut Thread, wanted: u32, buffer: Ptr, size: Ptr<u32>) -> Result<Success> {
    let record = |(kind, mask): (u32, u64)| {
        let body = if kind == GROUP {
            let processor_counts = [mask.count_ones() as u8; 2];
            encode(
                &Groups { group_counts: [1; 2], processor_counts, mask: Word(mask), ..Default::default() },
                thread.width(),
            )
        } else {
            encode(&Members { reserved: [0; 22], group_count: 1, affinity: affinity(mask) }, thread.width())
        };
        [[kind, (size_of::<[u32; 2]>() + body.len()) as u32].as_bytes(), &body].concat()
    };
    let chosen = relations(thread).filter(|relation| wanted == ALL || relation.0 == wanted);
    return_records(thread, chosen.map(record), buffer, size)
}
