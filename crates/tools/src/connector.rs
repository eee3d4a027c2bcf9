//! The contract that every source of tools meets.

use std::sync::Arc;

use async_trait::async_trait;
use mesh_wire::{
    Json, Object, Principal,
    api::Transport,
    json::Writer,
    relay::{Failure, Listener, Reply},
    scope::{ChatMode, SCOPE_KEY, Scope, USER_KEY},
};

#[async_trait]
pub trait Connector: Send + Sync {
    /// Makes sure that there is a session. The connector bounds how long that takes.
    async fn connect(&self) -> Result<(), Failure>;

    /// The tools' definitions, as MCP writes them.
    async fn list_tools(&self) -> Result<Vec<Json>, Failure>;

    /// Calls the tool that the permit names. Dropping the future cancels the call.
    async fn call(
        &self,
        permit: &Permit<'_>,
        request: &Request,
        listener: Arc<dyn Listener>,
    ) -> Result<Reply, Failure>;

    /// Waits until the tools may have changed. An error means that the session was lost.
    async fn changed(&self) -> Result<(), Failure>;

    /// Ends the session, if there is one. The next use opens another.
    async fn disconnect(&self);

    fn diagnostics(&self) -> Diagnostics;
}

/// Makes connectors from their rows' transports, so that the catalog need not know any of them.
pub trait ConnectorFactory: Send + Sync {
    /// Refuses a transport that is malformed or unsafe. Nothing is connected until the connector is used.
    fn build(&self, transport: &Transport) -> mesh_wire::Result<Arc<dyn Connector>>;
}

/// What an admin should know of a connector, beside its health.
#[derive(Debug, Default)]
pub struct Diagnostics {
    pub warnings: Vec<String>,
    pub stderr: Vec<String>,
}

/// Leave to call one tool for one principal. Only the registry makes one, after it has checked the grant.
pub struct Permit<'a> {
    pub(crate) principal: &'a Principal,
    pub(crate) tool: &'a str,
    pub(crate) mode: Option<ChatMode>,
}

impl Permit<'_> {
    /// The connector's own name for the tool.
    pub fn tool(&self) -> &str {
        self.tool
    }

    /// Writes the members of `_meta` that say who is calling.
    pub fn write_scope(&self, meta: &mut Writer) {
        let scope = Scope { user_id: self.principal.id, group_ids: &self.principal.groups, mode: self.mode };
        meta.value(SCOPE_KEY, &scope).value(USER_KEY, &self.principal.id);
    }
}

/// What the caller sent. A connector gets it with every reserved key removed.
#[derive(Debug, Default)]
pub struct Request {
    pub arguments: Object,
    pub meta: Object,
    /// Members of the request's `params` that Mesh does not know.
    pub unknown: Object,
}
