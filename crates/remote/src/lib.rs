//! Connectors to MCP servers: over Streamable HTTP, or as supervised child processes.

mod auth;
mod connector;
mod http;
mod lane;
mod oauth;
mod private;
mod redact;
mod stdio;

use std::sync::Arc;

use mesh_tools::{Connector, ConnectorFactory, SessionPolicy};
use mesh_wire::{LiveSettings, Result, api::Transport};
pub use stdio::{Launcher, SUPERVISE_COMMAND, supervise};

use crate::{connector::McpConnector, http::HttpDialer, stdio::StdioDialer};

pub struct Remotes {
    pub settings: LiveSettings,
    pub launcher: Launcher,
}

impl ConnectorFactory for Remotes {
    fn build(&self, transport: &Transport, sessions: SessionPolicy) -> Result<Arc<dyn Connector>> {
        let settings = self.settings.clone();
        Ok(match transport {
            Transport::StreamableHttp(target) => {
                Arc::new(McpConnector::new(HttpDialer::new(target, settings.clone())?, sessions, settings))
            }
            Transport::Stdio(target) => {
                let dialer = StdioDialer::new(target, self.launcher.clone(), settings.clone())?;
                Arc::new(McpConnector::new(dialer, sessions, settings))
            }
        })
    }
}
