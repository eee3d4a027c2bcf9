//! The Model Context Protocol: its messages, and a client that relays them over HTTP or a pair of pipes.

mod client;
mod duplex;
mod http;
mod message;
mod revision;
mod router;
mod stdio;

pub use client::{Client, Transport};
pub use duplex::Duplex;
pub use http::{Credentials, HttpTransport, is_reserved_header};
pub use message::{Invalid, Message, notification, request, response, response_around};
pub use revision::Revision;
pub use stdio::{Line, Lines, over_pipes};

pub const SESSION_HEADER: ::http::HeaderName = ::http::HeaderName::from_static("mcp-session-id");
pub const VERSION_HEADER: ::http::HeaderName = ::http::HeaderName::from_static("mcp-protocol-version");
