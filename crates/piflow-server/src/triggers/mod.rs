//! What starts flows besides the API and Telegram.

pub mod cron;
pub mod events;
pub mod signature;
