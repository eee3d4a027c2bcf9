//! The background task that gives each document of an index its vector.

use std::sync::Arc;

use foldhash::HashMap;
use mesh_wire::Digest;
use parking_lot::{Mutex, RwLock};
use tokio::{sync::watch, time::sleep};

use crate::{
    Document, Embedder,
    embedder::backoff,
    engine::Engine,
    threads,
    vectors::{self, Vectors},
    words,
};

/// Texts that are embedded and saved together. Some endpoints take no more in one request.
pub const BATCH: usize = 32;
/// Keys in one question to the store.
const LOAD_BATCH: usize = 500;
/// More than local models read, and within what hosted ones accept.
const MAX_TEXT_BYTES: usize = 6000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    /// The store is being read, or one batch is all there is to embed: worth a short wait.
    Soon,
    Working,
    Failing,
    Done,
}

pub(crate) struct Filling {
    pub(crate) embedder: Arc<Embedder>,
    pub(crate) vectors: RwLock<Vectors>,
    pub(crate) progress: watch::Sender<Progress>,
    /// Taken by the task, so that the texts are freed once they are embedded.
    documents: Mutex<Vec<Document>>,
}

/// A text without a vector, and the documents that have this text.
struct Wanted {
    key: Digest,
    text: String,
    documents: Vec<usize>,
}

impl Filling {
    pub(crate) fn new(documents: Vec<Document>, embedder: Arc<Embedder>) -> Self {
        let progress = watch::Sender::new(Progress::Soon);
        Self { embedder, vectors: RwLock::default(), progress, documents: Mutex::new(documents) }
    }

    pub(crate) async fn run(self: Arc<Self>) {
        let engine = self.embedder.engine().await;
        let documents = std::mem::take(&mut *self.documents.lock());
        *self.vectors.write() = Vectors::new(documents.len(), engine.dimensions());
        let identity = engine.identity();
        let mut wanted = threads::blocking(move || distinct(documents, identity)).await;
        self.recall(&mut wanted).await;

        let mut failures = 0;
        if wanted.len() > BATCH {
            self.progress.send_replace(Progress::Working);
        }
        while !wanted.is_empty() {
            // After a failure texts go one by one, so that one which is refused holds back no other.
            let size = if failures == 0 { BATCH } else { 1 };
            let mut batch = wanted.split_off(wanted.len().saturating_sub(size));
            match self.compute(&engine, &mut batch).await {
                Ok(()) => {
                    if std::mem::take(&mut failures) > 0 {
                        self.progress.send_replace(Progress::Working);
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot embed: {error:#}");
                    self.progress.send_replace(Progress::Failing);
                    wanted.splice(..0, batch);
                    failures += 1;
                    sleep(backoff(failures)).await;
                }
            }
        }
        self.progress.send_replace(Progress::Done);
    }

    /// Takes what the store has out of `wanted`.
    async fn recall(&self, wanted: &mut Vec<Wanted>) {
        let mut found = Vec::with_capacity(wanted.len());
        for batch in wanted.chunks(LOAD_BATCH) {
            let keys: Vec<Digest> = batch.iter().map(|wanted| wanted.key).collect();
            // The store only saves work, so search goes on without it.
            let stored = self.embedder.store.load(&keys).await.unwrap_or_else(|error| {
                tracing::warn!("cannot read stored vectors: {error}");
                Vec::new()
            });
            for (at, wanted) in batch.iter().enumerate() {
                found.push(matches!(stored.get(at), Some(Some(encoded)) if self.set(wanted, encoded)));
            }
        }
        let mut found = found.into_iter();
        wanted.retain(|_| found.next() != Some(true));
    }

    async fn compute(&self, engine: &Engine, batch: &mut Vec<Wanted>) -> anyhow::Result<()> {
        let _turn = self.embedder.background.lock().await;
        // Another index may have had the same texts, and its turn first.
        self.recall(batch).await;
        if batch.is_empty() {
            return Ok(());
        }
        let computed = engine.documents(batch.iter().map(|wanted| wanted.text.clone()).collect()).await?;
        let encoded: Vec<_> = batch.iter().zip(&computed).map(|(w, v)| (w.key, vectors::encode(v))).collect();
        if let Err(error) = self.embedder.store.save(encoded.clone()).await {
            tracing::warn!("cannot store vectors: {error}");
        }
        for (wanted, (_, encoded)) in batch.iter().zip(&encoded) {
            self.set(wanted, encoded);
        }
        Ok(())
    }

    fn set(&self, wanted: &Wanted, encoded: &[u8]) -> bool {
        let mut vectors = self.vectors.write();
        wanted.documents.iter().all(|&document| vectors.set(document, encoded))
    }
}

/// What the model is given of a document.
pub(crate) fn embedded_text(Document { title, text }: Document) -> String {
    let mut text = if title.is_empty() { text } else { format!("{}: {text}", words::spaced(&title)) };
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    // Endpoints refuse an empty text.
    if text.trim().is_empty() { ".".to_owned() } else { text }
}

fn distinct(documents: Vec<Document>, identity: Digest) -> Vec<Wanted> {
    let mut wanted = Vec::<Wanted>::new();
    let mut places = HashMap::default();
    for (document, text) in documents.into_iter().map(embedded_text).enumerate() {
        let key = Digest::of([&identity.0, text.as_bytes()].concat());
        let place = *places.entry(key).or_insert_with(|| {
            wanted.push(Wanted { key, text, documents: Vec::new() });
            wanted.len() - 1
        });
        wanted[place].documents.push(document);
    }
    wanted
}
