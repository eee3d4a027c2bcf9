//! Finds the servers in a configuration file, wherever its client keeps them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;

/// Where servers stand, as JSON pointers: Claude and Cursor, then VS Code's `mcp.json`, `settings.json`,
/// workspace file and `devcontainer.json`.
const PLACES: [(&str, &str); 6] = [
    ("/mcpServers", "/inputs"),
    ("/servers", "/inputs"),
    ("/mcp/servers", "/mcp/inputs"),
    ("/mcp.servers", "/mcp.inputs"),
    ("/settings/mcp/servers", "/settings/mcp/inputs"),
    ("/customizations/vscode/mcp/servers", "/customizations/vscode/mcp/inputs"),
];

pub(crate) struct Config {
    pub(crate) entries: Vec<Entry>,
    /// VS Code's descriptions of the values that it asks for.
    pub(crate) inputs: Vec<Value>,
}

pub(crate) struct Entry {
    /// The keys that lead to the object in which it stands.
    pub(crate) place: Vec<String>,
    pub(crate) name: String,
    pub(crate) settings: Value,
    /// The folder that its client would run it in.
    pub(crate) workspace: PathBuf,
    pub(crate) is_disabled: bool,
}

/// `here` is the workspace of a file that belongs to no project.
pub(crate) fn parse(text: &str, path: &Path, here: &Path) -> Result<Config> {
    let root: Value = jsonc_parser::parse_to_serde_value(text, &Default::default())?;
    let workspace = project_of(path).unwrap_or(here);
    let mut config = Config { entries: Vec::new(), inputs: Vec::new() };
    for (servers, inputs) in PLACES {
        let place: Vec<_> = servers.split('/').skip(1).collect();
        config.add(&place, root.pointer(servers), workspace, &Value::Null)?;
        config.inputs.extend(root.pointer(inputs).and_then(Value::as_array).into_iter().flatten().cloned());
    }
    // Claude Code keeps each project's own servers in the user's file.
    for (folder, project) in root["projects"].as_object().into_iter().flatten() {
        let place = ["projects", folder, "mcpServers"];
        config.add(&place, project.get("mcpServers"), Path::new(folder), &project["disabledMcpServers"])?;
    }
    Ok(config)
}

impl Config {
    fn add(
        &mut self,
        place: &[&str],
        servers: Option<&Value>,
        workspace: &Path,
        disabled: &Value,
    ) -> Result<()> {
        let Some(servers) = servers.filter(|servers| !servers.is_null()) else { return Ok(()) };
        ensure!(servers.is_object(), "its servers must be an object with a member for each");
        self.entries.extend(servers.as_object().into_iter().flatten().map(|(name, settings)| Entry {
            place: place.iter().map(ToString::to_string).collect(),
            name: name.clone(),
            settings: settings.clone(),
            workspace: workspace.to_owned(),
            is_disabled: settings["disabled"] == true
                || settings["enabled"] == false
                || disabled.as_array().is_some_and(|names| names.iter().any(|disabled| disabled == name)),
        }));
        Ok(())
    }
}

pub(crate) fn project_of(path: &Path) -> Option<&Path> {
    let folder = path.parent()?;
    if [".vscode", ".cursor", ".devcontainer"].iter().any(|name| folder.ends_with(name)) {
        return folder.parent();
    }
    (path.ends_with(".mcp.json") || path.extension()? == "code-workspace").then_some(folder)
}
