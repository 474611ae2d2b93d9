//! Template sources in, a plan or diagnostics out.

mod diagnostics;
mod fixture;
mod fusion;
mod gates;
mod lowering;
mod profiles;
mod random_graphs;
mod reference;
mod reroutes;
mod sources;
mod subworkflows;
