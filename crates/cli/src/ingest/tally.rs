//! What became of each file, said as it happens and summed up at the end.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::output::{Output, count, note};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Added,
    Replaced,
    Unchanged,
    Skipped,
    Failed,
}

#[derive(Serialize)]
struct Entry {
    path: String,
    outcome: Outcome,
    /// Why it was skipped or failed, or what was left out of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

pub(super) struct Tally {
    entries: Vec<Entry>,
    last_progress: Instant,
}

impl Tally {
    pub(super) fn new() -> Self {
        Self { entries: Vec::new(), last_progress: Instant::now() }
    }

    pub(super) fn progress(&mut self, done: usize, total: usize) {
        if done == 0 {
            note(format_args!("Reading {}…", count(total, "file", "files")));
        } else if self.last_progress.elapsed() >= PROGRESS_EVERY {
            note(format_args!("Read {done} of {total}…"));
            self.last_progress = Instant::now();
        }
    }

    pub(super) fn record(&mut self, path: &Path, outcome: Outcome, reason: Option<String>) {
        let path = path.display().to_string();
        match (outcome, &reason) {
            (Outcome::Failed, Some(reason)) => note(format_args!("Cannot add {path}: {reason}.")),
            (Outcome::Skipped, Some(reason)) => note(format_args!("Skipped {path}: {reason}.")),
            (_, Some(reason)) => note(format_args!("Part of {path} is missing: {reason}.")),
            (_, None) => {}
        }
        self.entries.push(Entry { path, outcome, reason });
    }

    pub(super) fn finish(self, output: Output) -> Result<()> {
        let [added, replaced, unchanged, skipped, failed] =
            [Outcome::Added, Outcome::Replaced, Outcome::Unchanged, Outcome::Skipped, Outcome::Failed]
                .map(|outcome| self.entries.iter().filter(|entry| entry.outcome == outcome).count());
        output.show(&self.entries, |_| {
            format!("{added} added, {replaced} replaced, {unchanged} unchanged, {skipped} skipped, {failed} failed.")
        })?;
        ensure!(failed == 0, "{} could not be added", count(failed, "file", "files"));
        ensure!(self.entries.len() > skipped, "there is no Markdown, text, HTML, PDF or docx file there");
        Ok(())
    }
}
