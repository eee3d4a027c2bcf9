//! The embedder that the settings name at the moment.

use std::{path::PathBuf, sync::Arc};

use mesh_wire::{Embeddings, LiveSettings, Settings};
use parking_lot::Mutex;

use crate::{Embedder, Source, VectorStore};

pub struct Embedders {
    settings: LiveSettings,
    models_folder: PathBuf,
    store: Arc<dyn VectorStore>,
    current: Mutex<Option<Arc<Embedder>>>,
}

impl Embedders {
    pub fn new(settings: LiveSettings, models_folder: PathBuf, store: Arc<dyn VectorStore>) -> Arc<Self> {
        Arc::new(Self { settings, models_folder, store, current: Mutex::default() })
    }

    /// The same one for as long as the settings stay the same.
    pub fn current(&self) -> Arc<Embedder> {
        let (source, mut current) = (source(&self.settings.load()), self.current.lock());
        current.take_if(|embedder| *embedder.source() != source);
        current
            .get_or_insert_with(|| Embedder::new(source, self.models_folder.clone(), self.store.clone()))
            .clone()
    }
}

fn source(settings: &Settings) -> Source {
    let model = settings.embedding_model.clone();
    match &settings.embeddings {
        Embeddings::None => Source::None,
        Embeddings::Hub => Source::Hub(model),
        Embeddings::Folder(folder) => Source::Folder(folder.clone()),
        Embeddings::Endpoint(url) => {
            Source::Endpoint { url: url.clone(), model, key: settings.embedding_key.clone() }
        }
    }
}
