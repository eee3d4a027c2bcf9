//! Mesh itself, with its default settings and a data folder of its own.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use super::process::{Process, output, pinned};
use crate::load::Connection;

pub(crate) struct Core {
    pub(crate) process: Process,
    pub(crate) port: u16,
    /// From the latest start of the process to its first answer.
    pub(crate) ready_in: Duration,
    binary: PathBuf,
    cpus: String,
    data: TempDir,
}

impl Core {
    pub(super) async fn start(binary: PathBuf, cpus: String) -> Result<Self> {
        let data = TempDir::with_prefix("mesh-bench-")?;
        let (process, port, ready_in) = serve(&binary, &cpus, data.path()).await?;
        Ok(Self { process, port, ready_in, binary, cpus, data })
    }

    pub(crate) async fn restart(&mut self) -> Result<()> {
        self.stop().await?;
        (self.process, self.port, self.ready_in) = serve(&self.binary, &self.cpus, self.data.path()).await?;
        Ok(())
    }

    pub(crate) async fn stop(&mut self) -> Result<()> {
        self.process.terminate().await.context("Mesh did not stop cleanly")
    }

    /// Runs a command as the admin, and returns what it printed.
    pub(crate) async fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut command = Command::new(&self.binary);
        Ok(output(only_for(self.data.path(), &mut command).args(arguments)).await?.stdout)
    }

    pub(crate) async fn add_connector(&self, name: &str, group: &str, transport: &[&str]) -> Result<()> {
        self.run(&[&["connector", "add", name, "--grant-group", group], transport].concat()).await?;
        Ok(())
    }

    /// Returns a token of the new user's.
    pub(crate) async fn add_user(
        &self,
        name: &str,
        groups: impl IntoIterator<Item = &str>,
    ) -> Result<String> {
        let mut arguments = vec!["user", "add", name];
        arguments.extend(groups.into_iter().flat_map(|group| ["--group", group]));
        self.run(&arguments).await?;
        let created: Value = serde_json::from_slice(&self.run(&["token", "create", name, "--json"]).await?)?;
        Ok(created["token"].as_str().context("`token create` printed no token")?.to_owned())
    }
}

async fn serve(binary: &Path, cpus: &str, data: &Path) -> Result<(Process, u16, Duration)> {
    let began = Instant::now();
    let mut command = pinned(cpus, binary);
    only_for(data, &mut command).args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(data);
    let mut process = Process::spawn(&mut command)?;
    let port = process.announced_port().await.context("Mesh did not start")?;
    Connection::open(port).await?.get("/health").await?;
    Ok((process, port, began.elapsed()))
}

/// Points a command at this data folder, and removes whatever could name another Core or database.
fn only_for<'a>(data: &Path, command: &'a mut Command) -> &'a mut Command {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"MESH_")) {
        command.env_remove(name);
    }
    command.env("MESH_DATA", data)
}
