//! A session or process for each principal, up to a cap, closed when it has been idle.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use mesh_wire::{
    LiveSettings, PrincipalId,
    relay::{Failure, FailureKind},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::lane::Lane;

const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct PrivateLanes {
    /// Each with when it was last seen in use.
    lanes: Mutex<HashMap<PrincipalId, (Arc<Lane>, Instant)>>,
    settings: LiveSettings,
}

/// A call holds its lane.
fn is_in_use(lane: &Arc<Lane>) -> bool {
    Arc::strong_count(lane) > 1
}

fn close(lane: Arc<Lane>) {
    tokio::spawn(async move { lane.close().await });
}

impl PrivateLanes {
    pub(crate) fn new(settings: LiveSettings) -> Arc<Self> {
        Arc::new(Self { lanes: Mutex::default(), settings })
    }

    /// The principal's lane, made with `new` if it has none. At the cap, the longest idle makes room.
    pub(crate) fn lane(
        self: &Arc<Self>,
        principal: PrincipalId,
        new: impl FnOnce() -> Lane,
    ) -> Result<Arc<Lane>, Failure> {
        let mut lanes = self.lanes.lock();
        if let Some((lane, used)) = lanes.get_mut(&principal) {
            *used = Instant::now();
            return Ok(lane.clone());
        }
        while lanes.len() >= self.settings.load().upstream_sessions {
            let idle =
                lanes.iter().filter(|(_, (lane, _))| !is_in_use(lane)).min_by_key(|(_, (_, used))| *used);
            let (&stalest, _) =
                idle.ok_or_else(|| FailureKind::Crowded.because("every session is in use"))?;
            lanes.remove(&stalest).into_iter().for_each(|(lane, _)| close(lane));
        }
        let lane = Arc::new(new());
        lanes.insert(principal, (lane.clone(), Instant::now()));
        tokio::spawn(Self::close_when_idle(Arc::downgrade(self), principal, Arc::downgrade(&lane)));
        Ok(lane)
    }

    /// Ends with its lane.
    async fn close_when_idle(all: Weak<Self>, principal: PrincipalId, own: Weak<Lane>) -> Option<()> {
        loop {
            let idle = all.upgrade()?.settings.load().upstream_idle;
            tokio::time::sleep((idle / 4).min(LONGEST_SWEEP_INTERVAL)).await;
            let all = all.upgrade()?;
            let mut lanes = all.lanes.lock();
            let (lane, used) =
                lanes.get_mut(&principal).filter(|(lane, _)| Arc::as_ptr(lane) == own.as_ptr())?;
            if is_in_use(lane) {
                *used = Instant::now();
            } else if used.elapsed() >= idle {
                return lanes.remove(&principal).map(|(lane, _)| close(lane));
            }
        }
    }

    pub(crate) fn take_all(&self) -> Vec<Arc<Lane>> {
        self.lanes.lock().drain().map(|(_, (lane, _))| lane).collect()
    }
}
