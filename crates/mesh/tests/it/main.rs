//! End-to-end tests. Each starts the real binary on a database of its own, and drives it as people and
//! their clients do: by the command line and over HTTP.

// A test's helper fails the test by panicking.
#![allow(clippy::unwrap_used)]

mod contract;
#[expect(dead_code, unused_imports, reason = "the contract suite uses only part of it")]
mod harness;
