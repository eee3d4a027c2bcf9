//! The HTTP+SSE transport of 2024-11-05: one stream from the server, and a POST for each message to it.

use std::sync::Arc;

use mesh_http::Events;
use mesh_wire::{
    Json,
    relay::{Failure, FailureKind},
};
use tokio::sync::mpsc;

use crate::{Duplex, HttpTransport, Inbound, Transport, http::unreadable, stdio::OUTBOX};

/// Opens the stream, whose first event says where to post.
pub async fn over_old_sse(http: HttpTransport) -> Result<Transport, Failure> {
    let mut events = http.open_stream(None).await?;
    let first = events.next().await.map_err(unreadable)?.filter(|event| event.name == "endpoint");
    if !first.is_some_and(|event| http.move_to(&String::from_utf8_lossy(&event.data))) {
        return Err(FailureKind::Rubbish.because("its event stream names no endpoint on its own origin"));
    }
    let (carrier, outgoing) = mpsc::channel::<Inbound>(OUTBOX);
    let (transport, duplex) = Duplex::new(Arc::new(carrier));
    let (closed, duplex) = (duplex.closed(), Arc::new(duplex));
    tokio::spawn(closed.clone().run_until_cancelled_owned(post_all(
        Arc::new(http),
        outgoing,
        duplex.clone(),
    )));
    tokio::spawn(
        closed.run_until_cancelled_owned(async move { duplex.end(read_all(events, &duplex).await) }),
    );
    Ok(transport)
}

async fn read_all(mut events: Events, duplex: &Duplex) -> Failure {
    loop {
        match events.next().await {
            // What is no message has already failed the request that it was for, if any.
            Ok(Some(event)) => drop(duplex.receive(event.data, None)),
            Ok(None) => return FailureKind::Lost.because("its event stream ended"),
            Err(error) => return unreadable(error),
        }
        tokio::task::coop::consume_budget().await;
    }
}

async fn post_all(http: Arc<HttpTransport>, mut outgoing: mpsc::Receiver<Inbound>, duplex: Arc<Duplex>) {
    while let Some((message, _)) = outgoing.recv().await {
        let envelope = message.members().unwrap_or_default();
        let Some(id) = envelope.get("method").and(envelope.get("id")).and_then(Json::as_u64) else {
            // Notifications keep their order. If one is lost, the stream's end will say why.
            let _ = http.tell(message).await;
            continue;
        };
        // Some servers answer a POST only once they have handled its request.
        let (http, duplex) = (http.clone(), duplex.clone());
        tokio::spawn(duplex.closed().run_until_cancelled_owned(async move {
            if let Err(failure) = http.tell(message).await {
                duplex.fail(id, failure);
            }
        }));
    }
}
