//! The last lines that a connector's processes wrote beside the protocol, kept for diagnosis.

use std::{collections::VecDeque, sync::Arc};

use mesh_mcp::{Line, Lines};
use mesh_tools::Diagnostics;
use mesh_upstream::Redactor;
use parking_lot::Mutex;
use tokio::process::ChildStderr;

use super::supervisor::REPORT;

const LINES: usize = 100;
const LINE_BYTES: usize = 1000;
/// Longer lines are dropped, since a cut could fall inside a secret and leave its start unredacted.
const READ_LIMIT: usize = 64 * 1024;

pub(super) struct Stderr {
    pub(super) redactor: Redactor,
    lines: Mutex<VecDeque<String>>,
    /// What the supervisor said of the sandbox, if it was anything but whole.
    sandbox_warning: Mutex<Option<String>>,
}

impl Stderr {
    pub(super) fn new(redactor: Redactor) -> Self {
        Self { redactor, lines: Mutex::default(), sandbox_warning: Mutex::default() }
    }

    /// Reads as far as the supervisor's report, and returns the future that reads the rest.
    pub(super) async fn follow(self: Arc<Self>, pipe: ChildStderr) -> impl Future<Output = ()> {
        let mut lines = Lines::new(pipe);
        while let Some(line) = next(&mut lines).await {
            if let Some((before, warning)) = String::from_utf8_lossy(&line).split_once(REPORT) {
                self.keep("", before.as_bytes());
                *self.sandbox_warning.lock() = Some(warning.to_owned()).filter(|warning| !warning.is_empty());
                break;
            }
            self.keep("", &line);
        }
        async move {
            while let Some(line) = next(&mut lines).await {
                self.keep("", &line);
            }
        }
    }

    pub(super) fn keep(&self, label: &str, line: &[u8]) {
        if line.trim_ascii().is_empty() || line.len() > READ_LIMIT {
            return;
        }
        let line = self.redactor.apply(String::from_utf8_lossy(line).trim_end());
        let mut lines = self.lines.lock();
        if lines.len() == LINES {
            lines.pop_front();
        }
        lines.push_back(format!("{label}{}", &line[..line.floor_char_boundary(LINE_BYTES)]));
    }

    /// The last line, ready to follow a failure's own words.
    pub(super) fn last_words(&self) -> String {
        self.lines.lock().back().map(|line| format!(" after writing: {line}")).unwrap_or_default()
    }

    pub(super) fn diagnostics(&self) -> Diagnostics {
        Diagnostics {
            warnings: self.sandbox_warning.lock().iter().cloned().collect(),
            stderr: self.lines.lock().iter().cloned().collect(),
            ..Diagnostics::default()
        }
    }
}

async fn next(lines: &mut Lines<ChildStderr>) -> Option<bytes::Bytes> {
    Some(match lines.next(|| READ_LIMIT).await.ok()?? {
        Line::Whole(line) => line,
        Line::TooLong { .. } => "(a line too long to keep)".into(),
    })
}
