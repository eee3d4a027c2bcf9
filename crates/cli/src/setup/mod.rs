//! `mesh setup`: points an MCP client at Mesh.

mod clients;
mod document;
mod file;
mod record;
mod survey;
mod undo;
mod write;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mesh_store::DataFolder;
use mesh_wire::{
    Secret, TokenId, TokenKind,
    api::{CoreStatus, IssuedToken, NewToken, ToolList},
};
use serde_json::json;
use url::Url;

use self::clients::App;
use crate::{
    bridge,
    client::{Client, is_refusal},
    import::{self, file::Entry},
    output::{Output, count, note},
};

/// Mesh's name among a client's servers.
const ENTRY: &str = "mesh";
const MOST_LISTED_TOOLS: usize = 64;

#[derive(clap::Args)]
pub(crate) struct Setup {
    client: App,
    /// Whose tools the client gets [default: yours]
    #[arg(long)]
    user: Option<String>,
    /// The client's configuration file [default: the one that holds for all your projects]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// /mcp/all, /mcp or /mcp/c/NAME [default: /mcp/all for up to 64 tools, else /mcp]
    #[arg(long, value_name = "PATH", value_parser = bridge::endpoint)]
    endpoint: Option<String>,
    /// Put Mesh in the file, in place of the servers that it serves to the user
    #[arg(long)]
    write: bool,
    /// Take Mesh out of the file, bring back what --write replaced, and revoke the token
    #[arg(long, conflicts_with = "write")]
    undo: bool,
    /// The value that one of VS Code's inputs was imported with, as ID=VALUE
    #[arg(long = "input", value_name = "INPUT")]
    inputs: Vec<String>,
}

/// Which client is to reach which Core, and as whom.
struct Target {
    app: App,
    core: Client,
    status: CoreStatus,
    url: Url,
    user: String,
    endpoint: Option<String>,
}

impl Setup {
    pub(crate) async fn run(self, folder: Result<DataFolder>, output: Output) -> Result<()> {
        let file = self.file.map_or_else(|| self.client.file(), Ok)?;
        if self.undo {
            return undo::run(&file, folder, output).await;
        }
        let core = Client::find(folder).await?;
        let status: CoreStatus = core.get("/api/status").await?;
        let target = Target {
            app: self.client,
            // The address that works for this command works for a client beside it.
            url: core.url().unwrap_or(&status.url).clone(),
            user: self.user.unwrap_or_else(|| status.user.clone()),
            endpoint: self.endpoint,
            core,
            status,
        };
        if !self.write {
            return target.print(&file, output).await;
        }
        let written = write::run(&target, &file, &self.inputs, output).await;
        written.with_context(|| format!("cannot set up {}", file.display()))
    }
}

impl Target {
    async fn print(&self, file: &Path, output: Output) -> Result<()> {
        let IssuedToken { token, info } = self.issue_token().await?;
        let entry = self.app.entry(&self.url, &self.endpoint(&token).await?, &token)?;
        note(format_args!(
            "Add this to {}, or let --write do it. Its token, {}, is not shown again.",
            file.display(),
            info.id
        ));
        output.show(&json!({ self.app.servers_key(): { ENTRY: entry } }), |config| format!("{config:#}"))
    }

    async fn issue_token(&self) -> Result<IssuedToken> {
        let token = NewToken {
            user: Some(self.user.clone()).filter(|user| *user != self.status.user),
            label: Some(format!("{} (mesh setup)", self.app.title())),
            kind: TokenKind::Tools,
            expires_in_seconds: None,
        };
        self.core.post("/api/tokens", &token).await
    }

    async fn tools(&self, token: &Secret) -> Result<ToolList> {
        self.core.clone().with_token(token)?.get("/api/tools").await
    }

    /// The endpoint that was asked for, else the one that suits the user's catalog, with the reason.
    async fn endpoint(&self, token: &Secret) -> Result<String> {
        let tools = self.tools(token).await?.tools.len();
        if let Some(endpoint) = &self.endpoint {
            return Ok(endpoint.clone());
        }
        let has = format!("{} has {}", self.user, count(tools, "tool", "tools"));
        let (endpoint, other, why) = if tools <= MOST_LISTED_TOOLS {
            ("/mcp/all", "/mcp", "few enough to list, so the client's permissions can tell them apart")
        } else {
            (
                "/mcp",
                "/mcp/all",
                "too many to list, so the model searches, and the client sees only mesh_call",
            )
        };
        note(format_args!("Using {endpoint}: {has}, {why}. `--endpoint {other}` overrides this."));
        Ok(endpoint.to_owned())
    }

    fn is_mesh(&self, entry: &Entry) -> bool {
        let own = [&self.url, &self.status.url, &self.status.local_url];
        import::entry::is_mesh(entry, |url| own.iter().any(|core| import::is_same_server(url, core)))
    }
}

async fn revoke(core: &Client, token: TokenId) -> Result<()> {
    match core.delete(&format!("/api/tokens/{token}")).await {
        Err(error) if is_refusal(&error, "not_found") => {
            note(format_args!("The token {token} was revoked already, or is another user's or Core's."));
            Ok(())
        }
        revoked => revoked,
    }
}
