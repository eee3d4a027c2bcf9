//! Keeps computation off the async threads. No thread here outlives its work.

use std::{
    panic::resume_unwind,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use anyhow::{Context, Result};
use tokio::sync::mpsc;

/// Texts that a thread takes at a time: enough to share the reading of the weights, few enough to stop soon.
pub(crate) const SHARE: usize = 4;

pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Runs work that someone is waiting for.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Maps the texts on every core at the lowest priority, and stops soon after it is dropped.
///
/// The threads are its own, since a thread that has lowered its priority may not raise it again.
pub(crate) async fn background<T: Send + 'static>(
    texts: Vec<String>,
    work: impl Fn(&[String]) -> Vec<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let shares = texts.len().div_ceil(SHARE);
    let job = Arc::new((texts, work, AtomicUsize::new(0)));
    let (sender, mut receiver) = mpsc::unbounded_channel();
    for _ in 0..cores().min(shares) {
        let (job, sender) = (job.clone(), sender.clone());
        thread::Builder::new().name("mesh-embed".into()).spawn(move || {
            lower_priority();
            let (texts, work, next) = &*job;
            while !sender.is_closed() {
                let at = next.fetch_add(1, Ordering::Relaxed);
                let Some(share) = texts.chunks(SHARE).nth(at) else { break };
                let _ = sender.send((at, work(share)));
            }
        })?;
    }
    drop(sender);
    let mut done = Vec::with_capacity(shares);
    while done.len() < shares {
        done.push(receiver.recv().await.context("an embedding thread failed")?);
    }
    done.sort_unstable_by_key(|&(at, _)| at);
    Ok(done.into_iter().flat_map(|(_, share)| share).collect())
}

/// Only Linux gives each thread a niceness of its own. Elsewhere this would slow the whole process.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19) {
        tracing::debug!("cannot lower the priority of an embedding thread: {error}");
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn background_work_keeps_its_order_and_lowers_only_its_own_priority() {
        let niceness = || rustix::process::getpriority_process(Some(rustix::thread::gettid())).unwrap();
        let before = niceness();
        let texts: Vec<String> = (0..30).map(|n| n.to_string()).collect();
        let work = move |texts: &[String]| texts.iter().map(|text| (text.clone(), niceness())).collect();
        let done = background(texts.clone(), work).await.unwrap();
        assert_eq!(done, texts.into_iter().map(|text| (text, 19)).collect::<Vec<_>>());
        assert_eq!(niceness(), before);
    }
}
