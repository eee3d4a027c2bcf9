//! Connectors to MCP servers: over Streamable HTTP, or as supervised child processes.

mod auth;
mod connector;
mod http;
mod oauth;
mod redact;
mod stdio;

use std::sync::Arc;

use mesh_tools::{Connector, ConnectorFactory};
use mesh_wire::{LiveSettings, Result, api::Transport};
pub use stdio::{Launcher, SUPERVISE_COMMAND, supervise};

use crate::{connector::McpConnector, http::HttpDialer, stdio::StdioDialer};

pub struct Remotes {
    pub settings: LiveSettings,
    pub launcher: Launcher,
}

impl ConnectorFactory for Remotes {
    fn build(&self, transport: &Transport) -> Result<Arc<dyn Connector>> {
        let settings = self.settings.clone();
        Ok(match transport {
            Transport::StreamableHttp(target) => {
                Arc::new(McpConnector::new(HttpDialer::new(target, settings.clone())?, settings))
            }
            Transport::Stdio(target) => Arc::new(McpConnector::new(
                StdioDialer::new(target, self.launcher.clone(), settings.clone())?,
                settings,
            )),
        })
    }
}
