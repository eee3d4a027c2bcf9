//! Asks for `/health` as a load balancer would, on a new connection each time. It has a thread of its own,
//! so that it does not queue behind the benchmark's pods.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::{
    runtime::Builder,
    sync::oneshot::{self, error::TryRecvError},
    task::{JoinHandle, spawn_blocking},
    time::sleep,
};

use crate::load::Connection;

const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct HealthWatch {
    running: oneshot::Sender<()>,
    slowest: JoinHandle<Result<Duration>>,
}

impl HealthWatch {
    /// Core need not listen yet. Once it has answered, it must go on.
    pub(super) fn start(port: u16) -> Self {
        let (running, mut stopped) = oneshot::channel();
        let watch = async move {
            let mut slowest = None;
            loop {
                let began = Instant::now();
                match Connection::open(port).await {
                    Err(_) if slowest.is_none() => {}
                    connection => {
                        connection?.get("/health").await?;
                        slowest = slowest.max(Some(began.elapsed()));
                    }
                }
                if stopped.try_recv() != Err(TryRecvError::Empty) {
                    return slowest.context("it never answered");
                }
                sleep(PAUSE).await;
            }
        };
        let slowest = spawn_blocking(|| Builder::new_current_thread().enable_all().build()?.block_on(watch));
        Self { running, slowest }
    }

    pub(super) async fn slowest(self) -> Result<Duration> {
        drop(self.running);
        self.slowest.await?
    }
}
