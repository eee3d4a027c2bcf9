mod collection;
mod endpoint;
mod local;
mod ranking;
pub(crate) mod tiny;

use std::{collections::HashMap, sync::Arc, time::Duration};

use mesh_wire::{Digest, Error, Result};
use parking_lot::Mutex;
use url::Url;

use crate::{Document, Index, Ranking, VectorStore};

#[derive(Default)]
struct Memory(Mutex<HashMap<Digest, Vec<u8>>>);

#[async_trait::async_trait]
impl VectorStore for Memory {
    async fn load(&self, keys: &[Digest]) -> Result<Vec<Option<Vec<u8>>>> {
        tokio::task::yield_now().await;
        Ok(keys.iter().map(|key| self.0.lock().get(key).cloned()).collect())
    }

    async fn save(&self, vectors: Vec<(Digest, Vec<u8>)>) -> Result<()> {
        self.0.lock().extend(vectors);
        Ok(())
    }
}

struct Broken;

#[async_trait::async_trait]
impl VectorStore for Broken {
    async fn load(&self, _: &[Digest]) -> Result<Vec<Option<Vec<u8>>>> {
        Err(Error::internal("the database is away"))
    }

    async fn save(&self, _: Vec<(Digest, Vec<u8>)>) -> Result<()> {
        Err(Error::internal("the database is away"))
    }
}

fn documents(texts: &[impl AsRef<str>]) -> Vec<Document> {
    texts.iter().map(|text| Document { title: String::new(), text: text.as_ref().into() }).collect()
}

fn order(ranking: &Ranking) -> Vec<usize> {
    ranking.hits.iter().map(|hit| hit.document).collect()
}

async fn search(index: &Index, query: &str) -> Ranking {
    index.search(query, 10, &|_| true).await
}

async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..6000 {
        if let Some(found) = attempt().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("it never happened");
}

/// The first ranking that is not by words alone.
async fn hybrid(index: &Index, query: &str) -> Ranking {
    eventually(async || Some(search(index, query).await).filter(|found| found.lexical_only.is_none())).await
}

/// The first ranking whose `lexical_only` has these words.
async fn saying(index: &Index, query: &str, words: &str) -> Ranking {
    let says = |found: &Ranking| found.lexical_only.as_ref().is_some_and(|reason| reason.contains(words));
    eventually(async || Some(search(index, query).await).filter(says)).await
}

async fn serve(router: axum::Router) -> Url {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}
