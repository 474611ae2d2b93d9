//! Scripted servers and helpers for Piflow's tests.

mod collector;
pub mod fleet;
mod loopback;
pub mod mcp;
mod model;
mod processes;
pub mod served;
mod stub_pi;
pub mod telegram;
pub mod template;

pub use self::collector::{Collector, Export};
pub use self::model::{API_KEY, MODELS, ModelServer, PROVIDER, REFRESH_TOKEN, Reply, Request};
pub use self::processes::processes_in;
pub use self::stub_pi::install_stub_pi;
