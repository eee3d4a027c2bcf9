//! Measures the CPU time that Mesh spends on a request, as a multiple of plain nginx relaying the
//! same request in the same run. A ratio travels between noisy machines better than a time does.
//!
//! The gateway under test has one core; the upstream and the clients share another. Every answer is
//! checked, and a wrong one ends the run. Linux only, loopback only.

mod load;
mod report;
mod rig;
mod run;
mod scene;
mod upstream;
mod workload;

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Result, bail};
use clap::{Args, Parser, Subcommand, builder::PossibleValuesParser};

use crate::scene::Crowd;

/// Measures Mesh beside plain nginx, and prints the tables in Markdown.
#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Args)]
struct Options {
    /// What to measure; everything, if nothing is named.
    #[arg(value_parser = PossibleValuesParser::new(workload::names()))]
    workloads: Vec<String>,
    /// The binary to measure.
    #[arg(long, default_value = "target/release/mesh")]
    mesh: PathBuf,
    /// How often to measure each workload. The tables show medians.
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// The length of a run, after one second of warming up.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// Client connections, each with one request in flight.
    #[arg(long, default_value = "16")]
    connections: NonZeroUsize,
    #[command(flatten)]
    crowd: Crowd,
}

impl Options {
    fn wants(&self, name: &str) -> bool {
        self.workloads.is_empty() || self.workloads.iter().any(|wanted| wanted == name)
    }
}

/// The benchmark starts itself again to play the servers behind the gateway.
#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    HttpUpstream,
    #[command(hide = true)]
    StdioUpstream,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Cli { options, role } = Cli::parse();
    match role {
        Some(Role::HttpUpstream) => upstream::serve_http().await,
        Some(Role::StdioUpstream) => upstream::serve_stdio(),
        // Dropping the run ends its processes and removes its folders.
        None => tokio::select! {
            report = run::run(&options) => report.map(|report| print!("{report}")),
            _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        },
    }
}
