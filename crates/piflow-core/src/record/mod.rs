//! The types that a journal stores. Their JSON is a released format: a field may be added with a
//! default, and any other change needs a new format version and a migration.

mod attempt;
mod call;
mod checkout;
mod event;
mod file;
mod graph;
mod packed;

pub use self::attempt::*;
pub use self::call::*;
pub use self::checkout::*;
pub use self::event::*;
pub use self::file::*;
pub use self::graph::*;
pub use self::packed::*;

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// For `skip_serializing_if`: most fields of most records hold their default.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
