//! The stream on which a client is told that its tools have changed.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::HeaderMap;
use mesh_http::{Response, stream_response};
use mesh_tools::Registry;
use mesh_wire::{Caller, sse};
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{Gateway, Rejection, sessions::Session};

/// A burst of changes gets one notice, and each stream does its work once for it.
const GATHER: Duration = Duration::from_millis(100);

/// A caller's standing over time, for a stream that outlives the request that opened it.
pub struct Standing {
    /// Fires when the caller's groups or token may have changed.
    pub changes: watch::Receiver<()>,
    /// The caller as it is now, unless its token no longer holds.
    pub current: Box<dyn Fn() -> Option<Caller> + Send + Sync>,
}

struct Notices {
    registry: Arc<Registry>,
    tools_changed: watch::Receiver<()>,
    standing: Standing,
    session: Arc<Session>,
    ended: CancellationToken,
    stopping: CancellationToken,
}

impl Gateway {
    /// Opens the session's notification stream, in place of any earlier one.
    pub fn listen(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        standing: Standing,
    ) -> Result<Response, Rejection> {
        let session = self.session(caller, headers)?;
        let mut tools_changed = self.registry.changes();
        // Something may have changed while no stream was open.
        tools_changed.mark_changed();
        let (ended, stopping) = (session.begin_stream(), self.stopping.clone());
        let notices =
            Notices { registry: self.registry.clone(), tools_changed, standing, session, ended, stopping };
        let events = futures_util::stream::unfold(notices, |mut notices| async move {
            Some((notices.next().await?, notices))
        });
        Ok(stream_response(events))
    }
}

impl Notices {
    async fn next(&mut self) -> Option<Bytes> {
        let mut quiet = std::pin::pin!(sleep(sse::KEEP_ALIVE_INTERVAL));
        loop {
            let may_have_changed = tokio::select! {
                () = self.ended.cancelled() => return None,
                () = self.stopping.cancelled() => return None,
                () = &mut quiet => false,
                changed = self.tools_changed.changed() => changed.is_ok(),
                changed = self.standing.changes.changed() => changed.is_ok(),
            };
            if may_have_changed {
                sleep(GATHER).await;
                self.tools_changed.mark_unchanged();
                self.standing.changes.mark_unchanged();
            }
            let caller = (self.standing.current)()?;
            if self
                .session
                .announce(may_have_changed.then(|| self.registry.snapshot().fingerprint(&caller.principal)))
            {
                let mut event = Vec::new();
                sse::write(&mut event, &mesh_mcp::notification("notifications/tools/list_changed", |_| {}));
                return Some(event.into());
            }
            if !may_have_changed {
                return Some(Bytes::from_static(sse::KEEP_ALIVE));
            }
        }
    }
}
