//! Reading a whole file that somebody else wrote, which may be of any size.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// For settings, manifests and skills.
pub const LARGEST_SETTINGS: u64 = 4 << 20;
/// For a check, a transform or a promote.
pub const LARGEST_EXAMINED: u64 = 256 << 20;

/// Follows links.
pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is larger than {} MiB", limit >> 20));
    let file = File::open(path)?;
    let length = Some(file.metadata()?.len()).filter(|it| *it <= limit).ok_or_else(too_large)?;
    let mut content = Vec::with_capacity(length as usize);
    // A device has no length, and a file may grow.
    let read = file.take(limit + 1).read_to_end(&mut content)?;
    if read as u64 > limit { Err(too_large()) } else { Ok(content) }
}
