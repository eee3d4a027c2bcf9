//! How long a connector that keeps failing is left alone.

use std::time::Duration;

use mesh_wire::relay::FailureKind;
use parking_lot::Mutex;
use tokio::time::Instant;

/// By the number of failures in a row. The first is free, since a transport usually reconnects at once.
pub(crate) fn after(failures: usize) -> Duration {
    const SECONDS: [u64; 7] = [0, 0, 5, 10, 20, 40, 60];
    Duration::from_secs(SECONDS[failures.min(SECONDS.len() - 1)])
}

/// Refuses calls at once while those before them could not connect.
///
/// Only calls count here. Core's own probes back off separately, so that the first call after an upstream
/// has restarted is tried, however many probes failed while it was away.
#[derive(Default)]
pub(crate) struct Breaker(Mutex<Option<Dark>>);

struct Dark {
    failures: usize,
    since: Instant,
    kind: FailureKind,
}

impl Breaker {
    /// Why the connector is held dark, if it is.
    pub(crate) fn dark(&self, now: Instant) -> Option<FailureKind> {
        self.0.lock().as_ref().filter(|dark| now < dark.since + after(dark.failures)).map(|dark| dark.kind)
    }

    pub(crate) fn failed(&self, started: Instant, kind: FailureKind) {
        let mut dark = self.0.lock();
        // Calls that were under way together met one failure, not one each.
        if dark.as_ref().is_none_or(|dark| started >= dark.since) {
            let failures = dark.as_ref().map_or(0, |dark| dark.failures) + 1;
            *dark = Some(Dark { failures, since: Instant::now(), kind });
        }
    }

    pub(crate) fn reset(&self) {
        *self.0.lock() = None;
    }
}
