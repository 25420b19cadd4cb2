//! The computer: its name, its memory and the shape of its address space.

use super::{COMPUTER_NAME, affinity_mask, encode, processor_count};
use crate::guest_struct;
use crate::loader::pe::layout::ALLOCATION_GRANULARITY;
use crate::memory::{PAGE_SIZE, Ptr, Region, Value, Width, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, KERNEL32, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::text::{wide, write_sized};

pub const WIN32: Family = exports! { stdcall in KERNEL32:
    GetComputerNameA / GetComputerNameW = get_computer_name;
    DnsHostnameToComputerNameA / DnsHostnameToComputerNameW = computer_name_of;
    GetComputerNameExA / GetComputerNameExW = get_computer_name_ex;
    GetLargePageMinimum = get_large_page_minimum;
    GetNativeSystemInfo = get_system_info<true>;
    GetPhysicallyInstalledSystemMemory = get_installed_memory;
    GetSystemInfo = get_system_info<false>;
    GlobalMemoryStatus = get_short_memory_status;
    GlobalMemoryStatusEx = get_memory_status;
};

guest_struct! {
    struct SystemInfo {
        architecture: u32,
        page_size: u32,
        address_range: [Word; 2],
        affinity: Word,
        processor_count: u32,
        processor_type: u32,
        granularity: u32,
        processor_family: u16,
        processor_revision: u16,
    }

    struct BasicInformation {
        reserved: [u32; 2],
        page_size: u32,
        page_count: u32,
        page_range: [u32; 2],
        granularity: u32,
        address_range: [Word; 2],
        affinity: Word,
        processor_count: u8,
    }

    /// The amounts are the total and the available part of physical memory, the page file and the address space.
    struct MemoryStatus { length: u32, load: u32, amounts: [u64; 6], extended: u64 }
    struct ShortMemoryStatus { length: u32, load: u32, amounts: [Word; 6] }
}

fn address_range(thread: &Thread) -> [Word; 2] {
    let user = thread.memory().user_range();
    [Word(user.start), Word(user.end - 1)]
}

fn get_system_info<const NATIVE: bool>(thread: &mut Thread, info: Ptr<SystemInfo>) -> Result<()> {
    const INTEL: (u32, u32) = (0, 586);
    const AMD64: (u32, u32) = (9, 8664);
    const FAMILY: u16 = 6;
    let (architecture, processor_type) = if NATIVE { Width::Bits64 } else { thread.width() }.pick(INTEL, AMD64);
    let value = SystemInfo {
        architecture,
        page_size: PAGE_SIZE as u32,
        address_range: address_range(thread),
        affinity: Word(affinity_mask(thread)),
        processor_count: processor_count(&thread.machine),
        processor_type,
        granularity: ALLOCATION_GRANULARITY as u32,
        processor_family: FAMILY,
        processor_revision: 0,
    };
    Ok(info.write(thread.memory(), value)?)
}

/// `SYSTEM_BASIC_INFORMATION`.
pub(super) fn basic_information(thread: &Thread) -> Vec<u8> {
    let page_count = (physical_memory(thread) / PAGE_SIZE) as u32;
    let value = BasicInformation {
        reserved: [0; 2],
        page_size: PAGE_SIZE as u32,
        page_count,
        page_range: [1, page_count],
        granularity: ALLOCATION_GRANULARITY as u32,
        address_range: address_range(thread),
        affinity: Word(affinity_mask(thread)),
        processor_count: processor_count(&thread.machine) as u8,
    };
    encode(&value, thread.width())
}

/// The memory limit if there is one, else the host's memory, or a fixed amount in deterministic mode.
fn physical_memory(thread: &Thread) -> u64 {
    const DETERMINISTIC: u64 = 8 << 30;
    let settings = &thread.machine.world.settings;
    let host = || Some(rustix::system::sysinfo()).map_or(0, |info| info.totalram * u64::from(info.mem_unit));
    settings.max_memory.unwrap_or_else(|| if settings.deterministic { DETERMINISTIC } else { host() }).max(PAGE_SIZE)
}

pub(super) fn memory_status(thread: &Thread) -> (u32, [u64; 6]) {
    let (memory, total) = (thread.memory(), physical_memory(thread));
    let (used, space) = (memory.charged().min(total), memory.user_range().end - memory.user_range().start);
    let unused_space = space - memory.regions().iter().map(Region::size).sum::<u64>();
    ((used * 100 / total) as u32, [total, total - used, total, total - used, space, unused_space])
}

fn get_memory_status(thread: &mut Thread, status: Ptr<MemoryStatus>) -> Result<Success> {
    let length = status.read(thread.memory())?.length;
    if u64::from(length) != MemoryStatus::size(thread.width()) {
        return Err(Error::INVALID_PARAMETER.into());
    }
    let (load, amounts) = memory_status(thread);
    status.write(thread.memory(), MemoryStatus { length, load, amounts, extended: 0 })?;
    Ok(Success)
}

fn get_short_memory_status(thread: &mut Thread, status: Ptr<ShortMemoryStatus>) -> Result<()> {
    let ((load, amounts), width) = (memory_status(thread), thread.width());
    let amounts = amounts.map(|amount| Word(amount.min(width.pick(i32::MAX as u64, u64::MAX))));
    Ok(status
        .write(thread.memory(), ShortMemoryStatus { length: ShortMemoryStatus::size(width) as u32, load, amounts })?)
}

fn get_installed_memory(thread: &mut Thread, kilobytes: Ptr<u64>) -> Result<Success> {
    kilobytes.write(thread.memory(), physical_memory(thread) >> 10)?;
    Ok(Success)
}

/// Zero says that there are no large pages.
fn get_large_page_minimum(_: &mut Thread) -> Result<Word> {
    Ok(Word(0))
}

fn get_computer_name<C: Char>(thread: &mut Thread, buffer: Ptr<C>, size: Ptr<u32>) -> Result<Success> {
    write_sized(thread, buffer, size, &wide(COMPUTER_NAME), Error::BUFFER_OVERFLOW).map(|()| Success)
}

fn computer_name_of<C: Char>(thread: &mut Thread, host: Str<C>, buffer: Ptr<C>, size: Ptr<u32>) -> Result<Success> {
    const LONGEST: usize = 15;
    let name: String = host.string(thread)?.chars().take_while(|&it| it != '.').take(LONGEST).collect();
    write_sized(thread, buffer, size, &wide(&name.to_uppercase()), Error::MORE_DATA).map(|()| Success)
}

fn get_computer_name_ex<C: Char>(thread: &mut Thread, format: u32, buffer: Ptr<C>, size: Ptr<u32>) -> Result<Success> {
    const NET_BIOS: u32 = 0;
    const DNS_DOMAIN: u32 = 2;
    /// The formats from here on repeat the others for the physical computer.
    const PHYSICAL: u32 = 4;
    let name = match format % PHYSICAL {
        _ if format >= 2 * PHYSICAL => return Err(Error::INVALID_PARAMETER.into()),
        NET_BIOS => COMPUTER_NAME.into(),
        DNS_DOMAIN => String::new(),
        _ => COMPUTER_NAME.to_ascii_lowercase(),
    };
    write_sized(thread, buffer, size, &wide(&name), Error::MORE_DATA).map(|()| Success)
}
