//! Pins the stored format to the golden bytes in `format-N.txt`.
//!
//! A failure here means that a change would make stored threads unreadable. Fix the code, never the golden bytes of a
//! released format.

mod containers;
#[cfg(feature = "encryption")]
mod encryption;
mod format_1;
mod samples;
mod types;

use bytes::Bytes;

use super::FORMAT_VERSION;

/// The golden file of each format. A file has only the cases that are new or different in its format.
const GOLDEN_FILES: [&str; FORMAT_VERSION as usize] = [include_str!("format-1.txt"), include_str!("format-2.txt")];

/// Returns the golden bytes of `case` in the current format.
fn get_golden_bytes(case: &str) -> Bytes {
    get_golden_bytes_in_format(FORMAT_VERSION, case)
}

fn get_golden_bytes_in_format(version: u8, case: &str) -> Bytes {
    let mut lines = GOLDEN_FILES[..usize::from(version)].iter().rev().flat_map(|file| file.lines());
    let hex = lines.find_map(|line| line.strip_prefix(case)?.strip_prefix(' '));
    let hex = hex.unwrap_or_else(|| panic!("format {version} has no golden bytes for the case `{case}`"));
    (0..hex.len()).step_by(2).map(|index| u8::from_str_radix(&hex[index..index + 2], 16).unwrap()).collect()
}

fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[track_caller]
fn assert_golden(case: &str, actual: &[u8]) {
    assert_eq!(to_hex(actual), to_hex(&get_golden_bytes(case)), "the stored bytes of `{case}` changed");
}
