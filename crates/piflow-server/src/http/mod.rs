//! The HTTP side: who may ask, how much, and the routes.

mod extract;
mod guard;
mod response;
pub mod runs;
mod token;

pub use self::extract::{Body, Path, Query};
pub use self::guard::{Guard, Limits};
pub use self::token::Token;
