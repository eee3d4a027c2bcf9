//! Subscriptions to resources. Each is asked for in its own caller's name, so the server can refuse that one.

use mesh_wire::{
    json::Writer,
    relay::{Era, Event, FailureKind, Reply},
};

use super::{Channel, Client, Outgoing, Relayed};
use crate::router::Answer;

impl Client {
    /// Returns only if the server refuses, or the subscription ends.
    pub(super) async fn subscribe(&self, call: &Relayed<'_>) -> Answer {
        let ended = || FailureKind::Lost.because("it ended a subscription");
        if self.era() == Era::Modern {
            let wanted = serde_json::json!({ "resourceSubscriptions": [call.subject] });
            let params = |params: &mut Writer| _ = params.value("notifications", &wanted);
            return match self.channel.send(Outgoing::new("subscriptions/listen", &params, Some(call))).await?
            {
                Reply::Result(_) => Err(ended()),
                refusal => Ok(refusal),
            };
        }
        let router = &self.channel.router;
        let _watching =
            Watching { channel: &self.channel, id: router.watch(call.subject, call.listener.clone()) };
        if let refusal @ Reply::Error(_) =
            self.channel.send(Outgoing::new(call.method.as_str(), call.params, Some(call))).await?
        {
            return Ok(refusal);
        }
        call.listener.hear(Event::Subscribed);
        router.closed.cancelled().await;
        Err(ended())
    }
}

/// A legacy session has one subscription for a resource, which ends with its last watcher.
struct Watching<'a> {
    channel: &'a Channel,
    id: u64,
}

impl Drop for Watching<'_> {
    fn drop(&mut self) {
        if let Some(uri) = self.channel.router.unwatch(self.id) {
            self.channel.send_later("resources/unsubscribe", "uri", uri);
        }
    }
}
