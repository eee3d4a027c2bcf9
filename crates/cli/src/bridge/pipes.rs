//! Stdin and stdout, each on a thread of its own. A read that blocks cannot be cancelled, and on one of the
//! runtime's threads it would keep the process from ending.

use std::{
    io::{self, Read, Write},
    thread,
};

use mesh_mcp::Lines;
use mesh_wire::{Json, relay::Reply};
use tokio::{
    io::{AsyncWriteExt, DuplexStream},
    runtime::Handle,
    sync::{mpsc, oneshot},
};

const READ_BYTES: usize = 64 * 1024;
/// Beyond this many unwritten messages, a client that does not read stops the bridge from reading Core.
const QUEUE: usize = 16;

pub(super) fn stdin() -> Lines<DuplexStream> {
    let ((mut writer, reader), runtime) = (tokio::io::duplex(READ_BYTES), Handle::current());
    thread::spawn(move || {
        let mut buffer = vec![0; READ_BYTES];
        loop {
            match io::stdin().read(&mut buffer) {
                Ok(read @ 1..) if runtime.block_on(writer.write_all(&buffer[..read])).is_ok() => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => return,
            }
        }
    });
    Lines::new(reader)
}

#[derive(Clone)]
pub(super) struct Stdout(mpsc::Sender<Json>);

/// The receiver fires once every [`Stdout`] is dropped and all that they sent is written.
pub(super) fn stdout() -> (Stdout, oneshot::Receiver<()>) {
    let ((sender, mut messages), (done, written)) = (mpsc::channel::<Json>(QUEUE), oneshot::channel());
    thread::spawn(move || {
        while let Some(message) = messages.blocking_recv() {
            let mut line = Vec::with_capacity(message.size() + 1);
            message.write_line(&mut line);
            if io::stdout().write_all(&line).is_err() {
                break;
            }
        }
        done.send(())
    });
    (Stdout(sender), written)
}

impl Stdout {
    pub(super) async fn send(&self, message: Json) {
        // A client that has gone is noticed through `closed`.
        let _ = self.0.send(message).await;
    }

    pub(super) async fn reply(&self, id: &Json, reply: &Reply) {
        self.send(mesh_mcp::response(id, reply)).await;
    }

    pub(super) async fn closed(&self) {
        self.0.closed().await;
    }
}
