//! Static checks that look beyond one field.

pub mod channels;
pub mod schemas;
pub mod scopes;
pub mod secrets;
pub mod state;
pub mod structure;
