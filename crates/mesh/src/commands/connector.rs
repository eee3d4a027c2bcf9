//! `mesh connector`

use anyhow::{Result, ensure};
use mesh_wire::api::{
    ConnectorEdit, ConnectorInfo, ConnectorOptions, ConnectorState, NewConnector, ToolFilter,
};

use super::{
    connector_flags::Flags,
    connector_report::{self as report, path, with_progress},
};
use crate::{
    client::{Client, escaped},
    import::Import,
    output::Output,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add an MCP server, by URL or as a command, and try it
    #[command(
        override_usage = "mesh connector add NAME [OPTIONS] --url URL\n       mesh connector add NAME [OPTIONS] -- COMMAND [ARGS]..."
    )]
    Add {
        name: String,
        /// A group to grant all its tools to; repeat it for more
        #[arg(long = "grant-group", value_name = "GROUP")]
        grant_groups: Vec<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Add the servers in the MCP configuration of Claude Desktop, Claude Code, Cursor or VS Code
    Import(Import),
    /// List connectors, in registration order
    List,
    /// Show a connector's state, tools, grants and stderr
    Show { name: String },
    /// Try a connector now
    Test { name: String },
    /// Change a connector. What is not given stays as it is
    Edit {
        name: String,
        #[command(flatten)]
        flags: Flags,
    },
    /// Grant a connector to groups, in place of their earlier grants
    Grant {
        name: String,
        #[arg(long = "group", value_name = "GROUP", required = true)]
        groups: Vec<String>,
        /// Give only these tools, by the server's own names; * stands for any characters
        #[arg(long, value_name = "TOOL", value_delimiter = ',')]
        allow: Option<Vec<String>>,
        /// Leave these tools out of this grant
        #[arg(long, value_name = "TOOL", value_delimiter = ',')]
        deny: Vec<String>,
    },
    /// Take a connector away from groups
    Revoke {
        name: String,
        #[arg(long = "group", value_name = "GROUP", required = true)]
        groups: Vec<String>,
    },
    /// Stop serving a connector, and keep its settings and grants
    Disable { name: String },
    /// Serve a disabled connector again
    Enable { name: String },
    /// Delete a connector and its grants
    Delete { name: String },
}

impl Command {
    pub(crate) async fn run(self, core: &Client, output: Output) -> Result<()> {
        let edit = async |name: &str, edit: ConnectorEdit| {
            with_progress(core, name, core.patch(&path(name), &edit)).await
        };
        let set_enabled = |enabled| ConnectorEdit {
            options: ConnectorOptions { enabled: Some(enabled), ..Default::default() },
            ..Default::default()
        };
        let grant_path = |name: &str, group: &str| format!("{}/grants/{}", path(name), escaped(group));
        let info = match self {
            Self::Add { name, grant_groups, flags } => {
                let (transport, options) = flags.for_new()?;
                let new = NewConnector { name, transport, options, grant_groups, refuse_duplicate: false };
                with_progress(core, &new.name, core.post("/api/connectors", &new)).await?
            }
            Self::Import(import) => return import.run(core, output).await,
            Self::List => return report::list(&core.get::<Vec<_>>("/api/connectors").await?, output),
            Self::Show { name } => return output.show(&core.get(&path(&name)).await?, report::whole),
            Self::Test { name } => {
                let info =
                    with_progress(core, &name, core.post(&format!("{}/test", path(&name)), &())).await?;
                output.show(&info, report::summary)?;
                ensure!(info.state == ConnectorState::Online, "{name} is not online");
                return Ok(());
            }
            Self::Edit { name, flags } => edit(&name, flags.for_edit()?).await?,
            Self::Disable { name } => edit(&name, set_enabled(false)).await?,
            Self::Enable { name } => edit(&name, set_enabled(true)).await?,
            Self::Grant { name, groups, allow, deny } => {
                let tools = ToolFilter { allow, deny };
                return show_last(output, groups, async |group| {
                    core.put(&grant_path(&name, group), &tools).await
                })
                .await;
            }
            Self::Revoke { name, groups } => {
                return show_last(output, groups, async |group| core.delete(&grant_path(&name, group)).await)
                    .await;
            }
            Self::Delete { name } => {
                core.delete::<()>(&path(&name)).await?;
                return output.done(format_args!("Deleted the connector {name}."));
            }
        };
        output.show(&info, report::summary)
    }
}

/// Changes each group's grant, and shows how they stand after the last.
async fn show_last(
    output: Output,
    groups: Vec<String>,
    change: impl AsyncFn(&str) -> Result<ConnectorInfo>,
) -> Result<()> {
    let mut last = None;
    for group in &groups {
        last = Some(change(group).await?);
    }
    last.map_or(Ok(()), |info| output.show(&info, report::access))
}
