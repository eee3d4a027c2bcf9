//! `catalog`: every tool of a large catalog is searched for and called, through `/mcp`.

mod file;

use std::{
    collections::HashSet,
    fmt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::time::sleep;

pub(crate) use self::file::Catalog;
use self::file::Tool;
use crate::{
    load::Explorer,
    report::{header, progress, verdict},
    rig::{Core, Rig, TEAM},
    workload::{LONGEST_HYBRID_SEARCH, LONGEST_LEXICAL_SEARCH},
};

/// The most that `mesh_search` returns.
const MOST_HITS: usize = 50;
/// For downloading the model and embedding every tool.
const EMBEDDING_LIMIT: Duration = Duration::from_secs(600);

pub(crate) struct Findings {
    connectors: usize,
    tools: usize,
    addresses: usize,
    /// Each with the reason.
    uncalled: Vec<String>,
    searches: Vec<Searches>,
}

struct Searches {
    kind: &'static str,
    target: Duration,
    /// Sorted.
    times: Vec<Duration>,
    first: usize,
    within_default: usize,
    unfound: Vec<String>,
}

pub(crate) async fn measure(rig: &Rig, file: &Path, embeddings: &str) -> Result<Findings> {
    let catalog = Catalog::read(file)?;
    let (tools, connectors) = (catalog.tools(), catalog.connectors().len());
    let mut core = rig.start_core(rig.cpus.one()).await?;
    let token = core.add_team().await?;
    for (n, name) in catalog.connectors().enumerate() {
        core.add_connector(name, TEAM, &["--url", &rig.upstream_url(&format!("/catalog/{name}"))]).await?;
        progress("catalog: connectors added", n + 1, connectors);
    }
    core.admin().await?.await_online(connectors).await?;

    let (mut explorer, mut uncalled) = (Explorer::connect(core.port, &token).await?, Vec::new());
    for (n, Tool { address, .. }) in tools.iter().enumerate() {
        if let Err(error) = explorer.call(address, "").await {
            uncalled.push(format!("`{address}`: {error:#}"));
        }
        progress("catalog: tools called", n + 1, tools.len());
    }

    take_embeddings(&core, "none").await?;
    let mut searches = vec![search_all(&mut explorer, &tools, "Lexical", LONGEST_LEXICAL_SEARCH).await?];
    if embeddings != "none" {
        take_embeddings(&core, embeddings).await?;
        await_vectors(&mut explorer).await?;
        searches.push(search_all(&mut explorer, &tools, "Hybrid", LONGEST_HYBRID_SEARCH).await?);
    }
    core.stop().await?;
    let addresses = tools.iter().map(|tool| &tool.address).collect::<HashSet<_>>().len();
    Ok(Findings { connectors, tools: tools.len(), addresses, uncalled, searches })
}

async fn take_embeddings(core: &Core, source: &str) -> Result<()> {
    core.run(&["settings", "set", "search.embeddings", source]).await.map(drop)
}

async fn await_vectors(explorer: &mut Explorer) -> Result<()> {
    let began = Instant::now();
    while let Some(reason) = explorer.search("anything", None).await?.lexical_only {
        ensure!(began.elapsed() < EMBEDDING_LIMIT, "search stays lexical: {reason}");
        eprintln!("catalog: {reason}");
        sleep(Duration::from_secs(3)).await;
    }
    Ok(())
}

/// Only the search with the default limit is timed. A tool that it misses is sought with the largest.
async fn search_all(
    explorer: &mut Explorer,
    tools: &[Tool],
    kind: &'static str,
    target: Duration,
) -> Result<Searches> {
    let mut all =
        Searches { kind, target, times: Vec::new(), first: 0, within_default: 0, unfound: Vec::new() };
    for Tool { address, query } in tools {
        let found = explorer.search(query, None).await?;
        all.times.push(found.took);
        all.first += usize::from(found.addresses.first() == Some(address));
        if found.addresses.contains(address) {
            all.within_default += 1;
        } else if !explorer.search(query, Some(MOST_HITS)).await?.addresses.contains(address) {
            all.unfound.push(address.clone());
        }
        progress(&format!("catalog: {} searches", kind.to_lowercase()), all.times.len(), tools.len());
    }
    all.times.sort_unstable();
    Ok(all)
}

impl Findings {
    pub(crate) fn is_complete(&self) -> bool {
        self.uncalled.is_empty() && self.searches.iter().all(|searches| searches.unfound.is_empty())
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { connectors, tools, addresses, uncalled, searches } = self;
        writeln!(
            f,
            "\nThe catalog has {tools} tools at {addresses} addresses, on {connectors} connectors. `mesh_call` reached the right connector and tool for {}{}. Each was searched for by its name and description.",
            tools - uncalled.len(),
            verdict(uncalled.is_empty())
        )?;
        let widest = format!("In the first {MOST_HITS}");
        header(f, &["`mesh_search`", "First", "In a default answer", &widest, "Median", "Target", "p99"])?;
        for Searches { kind, target, times, first, within_default, unfound } in searches {
            let (median, p99) = (times[tools / 2], times[tools * 99 / 100]);
            writeln!(
                f,
                "| {kind} | {first} | {within_default} | {}{} | {median:.2?} | {target:?}{} | {p99:.2?} |",
                tools - unfound.len(),
                verdict(unfound.is_empty()),
                verdict(median <= *target)
            )?;
        }
        uncalled.iter().try_for_each(|tool| writeln!(f, "\nNot called: {tool}"))?;
        for Searches { kind, unfound, .. } in searches {
            unfound.iter().try_for_each(|address| writeln!(f, "\n{kind} search did not find `{address}`"))?;
        }
        Ok(())
    }
}
