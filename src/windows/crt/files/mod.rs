//! Files and folders by name.

pub mod manage;
pub mod names;
pub mod status;

use crate::windows::io::path::fold;

/// Seconds from 1601, where file times start, to 1970.
const EPOCH_DIFFERENCE: i64 = 11_644_473_600;
const TICKS_PER_SECOND: i64 = 10_000_000;

/// 1 for `A:`; 0 for a path without a drive.
fn drive_number(path: &str) -> u32 {
    let mut characters = path.chars();
    match (characters.next().map(fold), characters.next()) {
        (Some(letter @ 'A'..='Z'), Some(':')) => letter as u32 - 'A' as u32 + 1,
        _ => 0,
    }
}
