//! The one path to a tool: resolve the name, check the grant, attach the scope, call, log.
//!
//! The registry is handed its rows, connectors and log. It knows no database and no connector's wire.

mod backoff;
mod call;
mod connector;
mod deadline;
mod grant;
mod limiter;
mod listing;
mod naming;
mod registry;
mod slot;
mod snapshot;
#[cfg(test)]
mod tests;

pub use call::{Call, CallError, Wanted};
pub use connector::{Connector, ConnectorFactory, Diagnostics, Permit, Request};
pub use deadline::Expiry;
pub use grant::{Grant, Ruling, matches_pattern, ruling};
pub use listing::{Listing, Tool};
pub use registry::{CallRecord, Recorder, Registry, Row};
pub use slot::{Health, Status};
pub use snapshot::{Offer, Snapshot};
