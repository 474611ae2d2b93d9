//! Tests of the real binary. Each module is named for the behaviour that it covers.

mod project;
