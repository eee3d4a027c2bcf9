//! Where embeddings come from, and how far that source has got.

use std::{
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use mesh_wire::{Digest, Result, Secret};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::{
    Document, Summary, endpoint::Remote, engine::Engine, fill::embedded_text, hub, index::caveat, vectors,
};

pub const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    None,
    /// A model's id on huggingface.co, or on the hub that `HF_ENDPOINT` names.
    Hub(String),
    Folder(PathBuf),
    /// An OpenAI-compatible API, by its base URL or that of its `/embeddings`.
    Endpoint {
        url: Url,
        model: String,
        key: Option<Secret>,
    },
}

/// Keeps vectors across indexes and restarts. A key is a digest of the model's identity and the text.
#[async_trait]
pub trait VectorStore: Send + Sync {
    /// One answer for each key, in their order. It is asked for 500 at most.
    async fn load(&self, keys: &[Digest]) -> Result<Vec<Option<Vec<u8>>>>;
    /// Replaces what a key already has.
    async fn save(&self, vectors: Vec<(Digest, Vec<u8>)>) -> Result<()>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum State {
    Unused,
    /// Of the file that is being fetched.
    Downloading {
        bytes: u64,
        total: Option<u64>,
    },
    Loading,
    Ready,
    /// It will be tried again. The reason may name paths and hosts, so it is for admins.
    Failed {
        reason: String,
    },
}

/// Vectors can be compared within one space only.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Space {
    pub model: Digest,
    pub dimensions: usize,
}

impl Space {
    /// Whether these bytes could have come from [`Embedder::embed`].
    pub fn holds(self, encoded: &[u8]) -> bool {
        vectors::Vectors::new(1, self.dimensions).set(0, encoded)
    }
}

pub struct Embedder {
    source: Source,
    models_folder: PathBuf,
    /// The hub's URL, where it is not the environment's.
    hub: Option<Url>,
    pub(crate) store: Arc<dyn VectorStore>,
    /// Held while a batch of documents is embedded, so that all indexes together take one share of the CPU.
    pub(crate) background: tokio::sync::Mutex<()>,
    phase: watch::Sender<Phase>,
    loader: OnceLock<AbortOnDropHandle<()>>,
    outage: Mutex<Option<Outage>>,
    /// The last call of `embed` failed.
    failing: AtomicBool,
}

enum Phase {
    Waiting(State),
    Ready(Arc<Engine>),
}

/// Queries have failed to be embedded, and are not tried for a while.
struct Outage {
    failures: u32,
    until: Instant,
    reason: String,
}

impl Embedder {
    /// Reads, fetches and starts nothing before the first search.
    pub fn new(source: Source, models_folder: PathBuf, store: Arc<dyn VectorStore>) -> Arc<Self> {
        Self::with_hub(source, models_folder, store, None)
    }

    pub(crate) fn with_hub(
        source: Source,
        models_folder: PathBuf,
        store: Arc<dyn VectorStore>,
        hub: Option<Url>,
    ) -> Arc<Self> {
        Arc::new(Self {
            source,
            models_folder,
            hub,
            store,
            background: tokio::sync::Mutex::default(),
            phase: watch::Sender::new(Phase::Waiting(State::Unused)),
            loader: OnceLock::new(),
            outage: Mutex::default(),
            failing: AtomicBool::new(false),
        })
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn state(&self) -> State {
        match (&*self.phase.borrow(), &*self.outage.lock()) {
            (Phase::Waiting(state), _) => state.clone(),
            (Phase::Ready(_), Some(outage)) => State::Failed { reason: outage.reason.clone() },
            (Phase::Ready(_), None) => State::Ready,
        }
    }

    pub fn has_source(&self) -> bool {
        self.source != Source::None
    }

    /// Has the model loaded, and waits for it.
    pub async fn space(&self) -> Space {
        self.engine().await.space()
    }

    /// The stored form of each document's vector. It takes turns with all other work in the background.
    pub async fn embed(&self, documents: Vec<Document>) -> anyhow::Result<Vec<Vec<u8>>> {
        let engine = self.engine().await;
        let _turn = self.background.lock().await;
        let computed = engine.documents(documents.into_iter().map(embedded_text).collect()).await;
        self.failing.store(computed.is_err(), Ordering::Relaxed);
        Ok(computed?.iter().map(|vector| vectors::encode(vector)).collect())
    }

    pub fn is_failing(&self) -> bool {
        self.failing.load(Ordering::Relaxed) || matches!(self.state(), State::Failed { .. })
    }

    /// How many documents of a collection have this model's vectors, and why the rest have none.
    pub fn progress(&self, summary: Summary) -> (usize, Option<String>) {
        match self.engine_now() {
            _ if !self.has_source() || summary.documents == 0 => (0, None),
            Err(reason) => (0, Some(reason)),
            Ok(engine) => {
                let embedded = if summary.space == Some(engine.space()) { summary.embedded } else { 0 };
                (embedded, caveat(embedded * 100 / summary.documents, self.is_failing()))
            }
        }
    }

    /// The engine, or why there is none yet in words that any user may see.
    pub(crate) fn engine_now(&self) -> Result<Arc<Engine>, String> {
        Err(match &*self.phase.borrow() {
            Phase::Ready(engine) => return Ok(engine.clone()),
            Phase::Waiting(State::Downloading { bytes, total }) => {
                format!("the embedding model is being downloaded ({})", hub::amount(*bytes, *total))
            }
            Phase::Waiting(State::Failed { .. }) => {
                "the embedding model is unavailable and will be tried again; Core's log has the cause".into()
            }
            Phase::Waiting(_) => "the embedding model is being loaded".into(),
        })
    }

    /// Waits for the engine. Loading belongs to the embedder, so a download outlives the index that asked.
    pub(crate) async fn engine(&self) -> Arc<Engine> {
        self.loader.get_or_init(|| {
            self.phase.send_replace(Phase::Waiting(State::Loading));
            let (source, folder, hub) = (self.source.clone(), self.models_folder.clone(), self.hub.clone());
            AbortOnDropHandle::new(tokio::spawn(keep_loading(source, folder, hub, self.phase.clone())))
        });
        let mut phase = self.phase.subscribe();
        loop {
            if let Phase::Ready(engine) = &*phase.borrow_and_update() {
                return engine.clone();
            }
            phase.changed().await.expect("the embedder holds the sender");
        }
    }

    /// A query's vector, or why there is none in words that any user may see.
    pub(crate) async fn query(&self, engine: &Engine, query: &str) -> Result<Vec<f32>, String> {
        const FAILING: &str = "the embedding model is not answering; Core's log has the cause";
        if matches!(engine, Engine::Remote(_)) && crate::confine::is_confined() {
            return Err("the query is protected, and is not sent to the embeddings endpoint".into());
        }
        let started = Instant::now();
        if self.outage.lock().as_ref().is_some_and(|outage| started < outage.until) {
            return Err(FAILING.into());
        }
        let vector = engine.query(query).await;
        let mut outage = self.outage.lock();
        match &vector {
            Ok(_) => *outage = None,
            // Queries that were under way together met one failure, not one each.
            Err(_) if outage.as_ref().is_some_and(|outage| started < outage.until) => {}
            Err(error) => {
                tracing::warn!("cannot embed a query: {error:#}");
                let failures = outage.as_ref().map_or(0, |outage| outage.failures) + 1;
                let until = Instant::now() + backoff(failures);
                *outage = Some(Outage { failures, until, reason: format!("{error:#}") });
            }
        }
        vector.map_err(|_| FAILING.into())
    }
}

/// From a quarter of a second to about four minutes, by the number of failures in a row.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(125 << failures.min(11))
}

async fn keep_loading(source: Source, folder: PathBuf, hub: Option<Url>, phase: watch::Sender<Phase>) {
    let report = |state| drop(phase.send_replace(Phase::Waiting(state)));
    let load = async || match &source {
        Source::None => anyhow::bail!("no source of embeddings is set"),
        Source::Folder(folder) => Engine::local(folder.clone()).await,
        Source::Endpoint { url, model, key } => {
            Ok(Engine::Remote(Remote::connect(url, model, key.as_ref()).await?))
        }
        Source::Hub(id) => hub::load(hub.as_ref(), id, &folder, &report).await,
    };
    for failures in 1.. {
        match load().await {
            Ok(engine) => {
                tracing::info!("the embedding model is ready");
                phase.send_replace(Phase::Ready(Arc::new(engine)));
                return;
            }
            Err(error) => {
                tracing::warn!("search is by words alone until the embedding model loads: {error:#}");
                report(State::Failed { reason: format!("{error:#}") });
                sleep(backoff(failures)).await;
            }
        }
    }
}
