//! The ways in which an MCP client words a request.

use std::fmt;

pub(super) const MODERN_REVISION: &str = "2026-07-28";
const ENVELOPE: &str = concat!(
    r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","#,
    r#""io.modelcontextprotocol/clientInfo":{"name":"mesh-bench","version":"1"},"#,
    r#""io.modelcontextprotocol/clientCapabilities":{}}"#,
);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// In a session.
    Legacy,
    /// With no session: each request describes its client.
    Modern,
    /// In a session, calling tools by their addresses through `mesh_call`.
    Discovery,
}

impl Dialect {
    pub(super) fn call(self, id: usize, tool: &str, arguments: impl fmt::Display) -> String {
        let call = |params: fmt::Arguments<'_>| {
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{{params}}}}}"#)
        };
        match self {
            Self::Legacy => call(format_args!(r#""name":"{tool}","arguments":{arguments}"#)),
            Self::Modern => call(format_args!(r#""name":"{tool}","arguments":{arguments},{ENVELOPE}"#)),
            Self::Discovery => call(format_args!(
                r#""name":"mesh_call","arguments":{{"address":"{tool}","arguments":{arguments}}}"#
            )),
        }
    }

    pub(super) fn list(self, id: usize) -> String {
        let params =
            if self == Self::Modern { format!(r#","params":{{{ENVELOPE}}}"#) } else { String::new() };
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/list"{params}}}"#)
    }
}
