//! Looking at files: walking, hashing and copying. Paths are absolute strings (see [`names`]), and
//! no link is followed unless a function says so.

mod copy;
mod hashes;
pub mod names;
mod read;
mod walk;

pub use self::copy::{copy_covered, copy_tree};
pub use self::hashes::{Hashes, Seen, hash_file};
pub use self::read::{LARGEST_EXAMINED, LARGEST_SETTINGS, read_at_most};
pub use self::walk::{
    Coverage, Found, Stat, first_link, make_placeholder, remove_placeholder, stat, walk,
};
