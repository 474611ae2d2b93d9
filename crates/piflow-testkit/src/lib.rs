//! Scripted servers and helpers for Piflow's tests.
