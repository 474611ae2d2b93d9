//! Running without a model.

mod cases;
mod replays;
