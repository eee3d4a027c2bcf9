//! `mesh serve`

use std::{
    env,
    io::{self, Write},
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use mesh_server::{Config, Server, Storage, TlsFiles};
use mesh_store::DataFolder;
use mesh_wire::names::shell_word;
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The address and port to listen on
    #[arg(long, default_value = "127.0.0.1:7400", value_name = "ADDRESS", value_parser = socket_address)]
    listen: SocketAddr,
    /// postgres://… or sqlite:PATH [default: SQLite in the data folder]
    #[arg(long, env = "MESH_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<String>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Allow plain HTTP off loopback, as behind a proxy that does the TLS
    #[arg(long)]
    allow_http: bool,
    /// How long to let requests finish after SIGTERM. A second signal stops the wait
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    drain_seconds: u64,
    /// error, warn, info or debug
    #[arg(long, env = "MESH_LOG", default_value = "info", value_name = "LEVEL")]
    log: tracing::Level,
}

fn socket_address(text: &str) -> Result<SocketAddr> {
    text.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).context("the name has no address")
}

pub(crate) fn storage(folder: DataFolder, database: Option<&str>) -> Result<Storage> {
    Ok(Storage {
        folder,
        database: database.map(str::parse).transpose()?,
        master_key: env::var("MESH_MASTER_KEY").ok().map(Into::into),
    })
}

impl Serve {
    pub(crate) fn run(self, folder: DataFolder) -> Result<()> {
        use tracing_subscriber::{filter::Targets, prelude::*};
        let own_only =
            Targets::new().with_target("mesh", self.log).with_default(self.log.min(tracing::Level::WARN));
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false))
            .with(own_only)
            .init();

        let mut runtime = match std::thread::available_parallelism()?.get() {
            1 => tokio::runtime::Builder::new_current_thread(),
            _ => tokio::runtime::Builder::new_multi_thread(),
        };
        runtime.enable_all().build()?.block_on(self.serve(folder))
    }

    async fn serve(self, folder: DataFolder) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut told_to_stop =
            async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        let server = Server::start(Config {
            storage: storage(folder, self.database.as_deref())?,
            listen: self.listen,
            tls: self.tls_cert.zip(self.tls_key).map(|(certificate, key)| TlsFiles { certificate, key }),
            allow_http: self.allow_http,
            program: env::current_exe()?,
        })
        .await?;
        // A closed stdout is no reason to stop serving.
        let _ = io::stdout().write_all(greeting(&server).as_bytes());

        told_to_stop().await;
        tracing::info!("stopping once the requests under way have finished");
        server
            .stop(async {
                drop(tokio::time::timeout(Duration::from_secs(self.drain_seconds), told_to_stop()).await)
            })
            .await;
        Ok(())
    }
}

/// It holds no token, since a service's output ends up in a log.
fn greeting(server: &Server) -> String {
    let (folder, public_url) = (server.folder.path(), server.public_url());
    let mut text = format!(
        "Mesh is listening on {}\nData folder: {}\n",
        server.local_url().origin().ascii_serialization(),
        folder.display()
    );
    if server.is_first_start {
        text += "Created the user admin, whose token is in admin.token there.\n";
        if server.folder.master_key().exists() {
            text +=
                "Keep a copy of master.key apart from your backups: stored secrets do not open without it.\n";
        }
    }
    text += "\nNext, in another terminal:\n";
    if dirs::data_dir().is_none_or(|data| data.join("mesh") != folder) {
        text += &format!("  export MESH_DATA={}\n", shell_word(&folder.to_string_lossy()));
    }
    let mcp_url = format!("{}/mcp/all", public_url.as_str().trim_end_matches('/'));
    text + &format!(
        r#"  mesh connector add NAME --grant-group admins -- COMMAND   # or --url URL, or: mesh connector import FILE
  mesh setup claude-code --write                            # or claude-desktop, cursor, vscode

Any other MCP client takes a token from `mesh token create admin --tools-only`:
  {{"mcpServers": {{"mesh": {{"type": "http", "url": "{mcp_url}",
                           "headers": {{"Authorization": "Bearer TOKEN"}}}}}}}}
"#
    )
}
