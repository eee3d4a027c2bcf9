//! Connectors to MCP servers: over Streamable HTTP, or as supervised child processes.

mod auth;
mod http;
mod oauth;
mod stdio;

use std::sync::Arc;

pub use auth::credentials;
use mesh_tools::{Connector, SessionPolicy};
use mesh_upstream::McpConnector;
use mesh_wire::{
    LiveSettings, Result,
    api::{HttpTarget, StdioTarget},
};
pub use stdio::{Launcher, SUPERVISE_COMMAND, supervise};

use crate::{http::HttpDialer, stdio::StdioDialer};

pub struct Remotes {
    pub settings: LiveSettings,
    pub launcher: Launcher,
}

/// Each refuses a target that is malformed or unsafe. Nothing is connected until the connector is used.
impl Remotes {
    pub fn http(&self, target: &HttpTarget, sessions: SessionPolicy) -> Result<Arc<dyn Connector>> {
        let dialer = HttpDialer::new(target, self.settings.clone())?;
        Ok(Arc::new(McpConnector::new(dialer.into(), sessions, self.settings.clone())))
    }

    pub fn stdio(&self, target: &StdioTarget, sessions: SessionPolicy) -> Result<Arc<dyn Connector>> {
        let dialer = StdioDialer::new(target, self.launcher.clone(), self.settings.clone())?;
        Ok(Arc::new(McpConnector::new(dialer.into(), sessions, self.settings.clone())))
    }
}
