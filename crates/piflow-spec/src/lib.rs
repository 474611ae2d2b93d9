//! Compiles workflow sources to a plan or to diagnostics.
