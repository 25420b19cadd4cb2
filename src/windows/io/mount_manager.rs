//! `\??\MountPointManager`, which Zig's library asks for the drive letter of a device.

use zerocopy::IntoBytes;

use super::layout::{Answer, Input};
use super::path::{self, DRIVES};
use crate::guest_struct;
use crate::memory::{Value, Width};
use crate::windows::api::Result;
use crate::windows::codes::Status;

const IOCTL_MOUNTMGR_QUERY_POINTS: u32 = 0x6d_0008;

guest_struct! {
    /// Where a name is, from the start of the buffer.
    struct Span { offset: u32, size: u16 }

    struct MountPoint { link: Span, unique_id: Span, device: Span }

    /// `MOUNTMGR_MOUNT_POINTS`, with one point. Its names follow.
    struct MountPoints { length: u32, count: u32, point: MountPoint }
}

pub(super) fn answer(code: u32, input: Input) -> Result<Answer> {
    if code != IOCTL_MOUNTMGR_QUERY_POINTS {
        return Err(Status::INVALID_DEVICE_REQUEST.into());
    }
    let Span { offset, size } = input.read::<MountPoint>()?.device;
    let device = input.name(offset.into(), size.into())?;
    let drive =
        DRIVES.iter().find(|drive| drive.device.eq_ignore_ascii_case(&device)).ok_or(Status::INVALID_PARAMETER)?;
    let mut names = Vec::new();
    let header = MountPoints::size(Width::Bits64) as u32;
    let [link, device] = [&format!(r"\DosDevices\{}", drive.letter), drive.device].map(|name| {
        let start = names.len();
        names.extend(path::to_units(name).as_bytes());
        Span { offset: header + start as u32, size: (names.len() - start) as u16 }
    });
    let point = MountPoint { link, unique_id: Span::default(), device };
    Ok(Answer::of(MountPoints { length: header + names.len() as u32, count: 1, point }).and_tail(&names))
}
