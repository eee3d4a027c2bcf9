//! `mesh setup --write`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use mesh_store::write_private;
use mesh_wire::{Digest, Secret, api::TokenInfo};
use serde::Serialize;

use super::{
    ENTRY, Target, clients,
    document::{Document, Spot},
    file::ConfigFile,
    record::{Edit, Record, Shelf},
    revoke,
    survey::{Fate, survey},
};
use crate::{
    import::{
        self,
        file::{Entry, project_of},
        variables::Variables,
    },
    output::{Output, note},
};

#[derive(Serialize)]
struct Report {
    file: PathBuf,
    backup: Option<PathBuf>,
    endpoint: String,
    entries: Vec<EntryReport>,
}

#[derive(Serialize)]
struct EntryReport {
    entry: String,
    #[serde(flatten)]
    fate: Fate,
}

pub(super) async fn run(target: &Target, path: &Path, inputs: &[String], output: Output) -> Result<()> {
    let file = ConfigFile::read(path)?;
    let shelf = Shelf::of(&file.path)?;
    let mut record = shelf.read()?;
    let text = file.text()?;
    let path = std::path::absolute(path)?;
    let config = import::file::parse(&text, &path, &std::env::current_dir()?)?;
    let mut document = Document::parse(&text)?;

    let is_first = record.edit.is_none();
    let mut edit = record.edit.clone().unwrap_or_else(|| Edit {
        added: spot_for_mesh(target, &config.entries),
        replaced: Vec::new(),
        file_existed: file.bytes.is_some(),
        written: None,
    });
    let present = config.entries.iter().find(|entry| spot(entry) == edit.added);
    let is_own = |entry: &Entry| target.is_mesh(entry) || !is_first && spot(entry) == edit.added;
    let others: Vec<_> = config.entries.iter().filter(|entry| !is_own(entry)).collect();
    let variables = Variables::of_this_shell(config.inputs, inputs)?;
    let fates = survey(target, &others, variables).await?;

    let mut replaced: Vec<_> = (others.iter().zip(&fates))
        .filter(|(_, fate)| matches!(fate, Fate::Replaced { .. }))
        .map(|(entry, _)| spot(entry))
        .collect();
    if let Some(entry) = present.filter(|entry| is_first && !replaced.contains(&spot(entry))) {
        ensure!(target.is_mesh(entry), "another server in it is called {ENTRY}; rename that one");
        replaced.push(spot(entry));
    }
    for spot in replaced {
        edit.replaced.retain(|(earlier, _)| *earlier != spot);
        edit.replaced.extend(document.text_at(&spot).map(|text| (spot.clone(), text)));
        document.remove(&spot)?;
    }
    if let (true, Some(bytes)) = (is_first, &file.bytes) {
        write_private(&shelf.backup(), bytes).context("cannot write the backup")?;
    }

    let earlier = present.filter(|_| !is_first).and_then(|entry| clients::token_in(&entry.settings));
    let token = token(target, earlier, &shelf, &mut record).await?;
    let endpoint = target.endpoint(&token).await?;
    let entry = target.app.entry(&target.url, &endpoint, &token)?;
    if is_first || present.is_none_or(|present| present.settings != entry) {
        document.set(&edit.added, &entry)?;
    }
    let content = document.to_string();
    edit.written = (is_first || edit.written == file.digest()).then(|| Digest::of(&content).0);
    let backup = edit.file_existed.then(|| shelf.backup());

    // The record goes first, so that no entry is ever in neither place.
    record.edit = Some(edit);
    shelf.save(&record)?;
    file.replace(Some(content.as_bytes()))?;
    while let [old, _, ..] = record.tokens[..] {
        revoke(&target.core, old).await?;
        record.tokens.remove(0);
        shelf.save(&record)?;
    }

    if project_of(&path).is_some_and(|project| project.join(".git").exists()) {
        note("This file now holds a token. Keep it out of version control.");
    }
    let entries =
        others.iter().zip(fates).map(|(entry, fate)| EntryReport { entry: entry.name.clone(), fate });
    let report = Report { file: file.path, backup, endpoint, entries: entries.collect() };
    output.show(&report, |report| describe(report, target))
}

/// The token of an earlier run if it still serves this user, else a new one, which is recorded at once so
/// that it is revoked later even if this run fails.
async fn token(
    target: &Target,
    earlier: Option<Secret>,
    shelf: &Shelf,
    record: &mut Record,
) -> Result<Secret> {
    if let (Some(earlier), &[id]) = (earlier, &*record.tokens) {
        let tokens: Vec<TokenInfo> = target.core.get("/api/tokens").await?;
        let is_users = tokens.iter().any(|token| token.id == id && token.user == target.user);
        if is_users && target.tools(&earlier).await.is_ok() {
            return Ok(earlier);
        }
    }
    let issued = target.issue_token().await?;
    record.tokens.push(issued.info.id);
    shelf.save(record)?;
    Ok(issued.token)
}

fn spot(entry: &Entry) -> Spot {
    Spot { place: entry.place.clone(), name: entry.name.clone() }
}

/// Beside the file's other servers, unless those belong to one of Claude Code's projects.
fn spot_for_mesh(target: &Target, entries: &[Entry]) -> Spot {
    let beside = entries.iter().map(|entry| &entry.place).find(|place| place[0] != "projects");
    let place = beside.cloned().unwrap_or_else(|| vec![target.app.servers_key().to_owned()]);
    Spot { place, name: ENTRY.to_owned() }
}

fn describe(report: &Report, target: &Target) -> String {
    let line = |EntryReport { entry, fate }: &EntryReport| match fate {
        Fate::Replaced { connector } => format!("{entry}: replaced by the connector {connector}.\n"),
        Fate::Kept { reason } => format!("{entry}: kept, because {reason}.\n"),
    };
    let backup =
        report.backup.as_ref().map(|backup| format!("The original is kept in {}.\n", backup.display()));
    format!(
        "{}{} reaches Mesh as {}.\n{}Restart {} to use it. To go back, repeat this command with --undo for --write.",
        report.entries.iter().map(line).collect::<String>(),
        report.file.display(),
        target.user,
        backup.unwrap_or_default(),
        target.app.title(),
    )
}
