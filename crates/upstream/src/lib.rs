//! The connector contract over MCP sessions, for any transport that can open one.

mod connector;
mod lane;
mod private;
mod redact;

pub use connector::{Dialer, McpConnector};
pub use redact::Redactor;
