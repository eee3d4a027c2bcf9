//! Where each client keeps its servers, and how it writes one.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use mesh_wire::Secret;
use serde_json::{Value, json};
use url::Url;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum App {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
}

impl App {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
        }
    }

    /// The user's own file, which holds for every project and is in no repository.
    pub(super) fn file(self) -> Result<PathBuf> {
        let (folder, name) = match self {
            Self::ClaudeCode => {
                let moved = env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty());
                (moved.map(PathBuf::from).or_else(dirs::home_dir), ".claude.json")
            }
            Self::ClaudeDesktop => (dirs::config_dir(), "Claude/claude_desktop_config.json"),
            Self::Cursor => (dirs::home_dir(), ".cursor/mcp.json"),
            Self::Vscode => (dirs::config_dir(), "Code/User/mcp.json"),
        };
        Ok(folder.context("there is no home folder; give --file")?.join(name))
    }

    pub(super) fn servers_key(self) -> &'static str {
        if let Self::Vscode = self { "servers" } else { "mcpServers" }
    }

    pub(super) fn entry(self, core: &Url, endpoint: &str, token: &Secret) -> Result<Value> {
        let core = core.as_str().trim_end_matches('/');
        let url = format!("{core}{endpoint}");
        let headers = json!({ "Authorization": format!("Bearer {}", token.expose()) });
        Ok(match self {
            Self::ClaudeCode | Self::Vscode => json!({ "type": "http", "url": url, "headers": headers }),
            Self::Cursor => json!({ "url": url, "headers": headers }),
            // Its file takes only commands, and it runs them without the shell's PATH.
            Self::ClaudeDesktop => json!({
                "command": program()?.to_str().context("the path of this program is not UTF-8")?,
                "args": ["mcp", endpoint],
                "env": { "MESH_URL": core, "MESH_TOKEN": token },
            }),
        })
    }
}

/// The token in an entry that [`App::entry`] made.
pub(super) fn token_in(entry: &Value) -> Option<Secret> {
    let bearer = entry["headers"]["Authorization"].as_str().and_then(|value| value.strip_prefix("Bearer "));
    bearer.or(entry["env"]["MESH_TOKEN"].as_str()).map(Secret::from)
}

/// This program, by its link on PATH if it has one: that outlives an upgrade, and the link's target may not.
fn program() -> Result<PathBuf> {
    let real = env::current_exe()?.canonicalize()?;
    let path = env::var_os("PATH").unwrap_or_default();
    let mut links =
        env::split_paths(&path).filter(|folder| folder.is_absolute()).map(|folder| folder.join("mesh"));
    Ok(links.find(|link| link.canonicalize().is_ok_and(|target| target == real)).unwrap_or(real))
}
