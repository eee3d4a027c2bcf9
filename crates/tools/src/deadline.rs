//! How long a call may run: a timeout that progress renews, up to a ceiling.

use std::{sync::Arc, time::Duration};

use mesh_wire::{Object, relay::Listener};
use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    Silence(Duration),
    Ceiling(Duration),
}

/// Stands between a connector and the caller's listener, and notes each sign of life.
pub(crate) struct Deadline {
    started: Instant,
    last_heard: Mutex<Instant>,
    caller: Option<Arc<dyn Listener>>,
}

impl Deadline {
    pub(crate) fn new(started: Instant, caller: Option<Arc<dyn Listener>>) -> Self {
        Self { started, last_heard: Mutex::new(started), caller }
    }

    pub(crate) fn renew(&self) {
        *self.last_heard.lock() = Instant::now();
    }

    pub(crate) async fn expiry(&self, timeout: Duration, ceiling: Duration) -> Expiry {
        let ceiling = ceiling.max(timeout);
        loop {
            let heard = *self.last_heard.lock();
            if heard + timeout > self.started + ceiling {
                tokio::time::sleep_until(self.started + ceiling).await;
                return Expiry::Ceiling(ceiling);
            }
            tokio::time::sleep_until(heard + timeout).await;
            if *self.last_heard.lock() == heard {
                return Expiry::Silence(timeout);
            }
        }
    }
}

impl Listener for Deadline {
    fn progress(&self, params: Object) {
        self.renew();
        if let Some(caller) = &self.caller {
            caller.progress(params);
        }
    }
}
