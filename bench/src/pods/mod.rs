//! Workloads with pods that live inside the benchmark, where thousands fit and any can misbehave.

pub(crate) mod abuse;
pub(crate) mod fleet;
mod health;
mod offence;
mod pod;
