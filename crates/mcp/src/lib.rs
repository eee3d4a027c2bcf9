//! The Model Context Protocol in both eras: its messages, and a client that relays to any server.
//!
//! The client hides the server's era. Whichever it is, a caller gets a plain result, with progress, logs and
//! questions on its [`Listener`](mesh_wire::relay::Listener). The one exception is a modern server's round
//! trip for a modern caller, which is passed on as it is, so that nothing has to be kept meanwhile.

mod client;
mod duplex;
mod http;
mod message;
pub mod meta;
pub mod mirror;
mod old_sse;
mod revision;
mod router;
mod stdio;
mod tunnel;

pub use client::{Client, Offer, Relayed, Transport};
pub use duplex::{Carrier, Duplex};
pub use http::{Credentials, HttpTransport, is_reserved_header};
pub use message::{Invalid, Message, notification, request, response, response_around};
pub use old_sse::over_old_sse;
pub use revision::Revision;
pub use stdio::{Line, Lines, over_pipes};
pub use tunnel::{Inbound, Outbound, Tunnel};

pub const SESSION_HEADER: ::http::HeaderName = ::http::HeaderName::from_static("mcp-session-id");
pub const VERSION_HEADER: ::http::HeaderName = ::http::HeaderName::from_static("mcp-protocol-version");
