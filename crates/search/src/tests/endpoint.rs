//! The life of an index, against a scripted embeddings endpoint.

use axum::{Json, Router, routing::post};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::*;
use crate::{Embedder, Source, State};

const TEXTS: [&str; 3] = ["a cat", "a car", "some rain"];

#[derive(Default)]
struct Script {
    seen: Mutex<Vec<String>>,
    /// Answered in place of the vectors.
    answer: Mutex<Option<Value>>,
    /// Requests wait while it is locked for writing.
    gate: RwLock<()>,
}

impl Script {
    async fn embed(&self, headers: HeaderMap, request: Value) -> Result<Json<Value>, StatusCode> {
        assert_eq!(headers["authorization"], "Bearer key");
        let texts: Vec<String> = serde_json::from_value(request["input"].clone()).unwrap();
        self.seen.lock().extend(texts.clone());
        drop(self.gate.read().await);
        if texts.iter().any(|text| text == "refused") {
            return Err(StatusCode::BAD_REQUEST);
        }
        let topics = [["cat", "kitten"], ["car", "vehicle"], ["rain", "weather"]];
        let vector = |text: &str| topics.map(|words| u8::from(words.iter().any(|word| text.contains(word))));
        let data =
            texts.iter().enumerate().map(|(at, text)| json!({ "index": at, "embedding": vector(text) }));
        Ok(Json(self.answer.lock().clone().unwrap_or(json!({ "data": data.rev().collect::<Vec<_>>() }))))
    }

    fn times_seen(&self, text: &str) -> usize {
        self.seen.lock().iter().filter(|seen| *seen == text).count()
    }
}

async fn scripted(store: Arc<dyn VectorStore>) -> (Arc<Script>, Arc<Embedder>) {
    let script = Arc::new(Script::default());
    let shared = script.clone();
    let embed =
        async move |headers: HeaderMap, Json(request): Json<Value>| shared.embed(headers, request).await;
    let url = serve(Router::new().route("/v1/embeddings", post(embed))).await.join("v1/").unwrap();
    let source = Source::Endpoint { url, model: "m".into(), key: Some("key".into()) };
    (script, Embedder::new(source, "unused".into(), store))
}

#[tokio::test]
async fn answers_by_words_until_the_model_is_ready_even_without_a_store() {
    let (script, embedder) = scripted(Arc::new(Broken)).await;
    let index = Index::new(documents(&TEXTS), &embedder);
    let gate = script.gate.write().await;
    tokio::task::yield_now().await;
    assert_eq!(embedder.state(), State::Unused);
    assert_eq!(order(&saying(&index, "cars", "being loaded").await), [1]);
    drop(gate);
    assert_eq!(order(&hybrid(&index, "kitten").await)[0], 0);
    assert_eq!(order(&index.search("kitten", 5, &|at| at == 2).await), [2]);
    assert_eq!(embedder.state(), State::Ready);
}

#[tokio::test]
async fn embeds_each_text_once_across_indexes_and_restarts() {
    let store = Arc::new(Memory::default());
    let (script, embedder) = scripted(store.clone()).await;
    hybrid(&Index::new(documents(&["a cat", "a car", "a cat"]), &embedder), "kitten").await;

    let first = search(&Index::new(documents(&TEXTS), &embedder), "weather").await;
    assert_eq!((order(&first)[0], first.lexical_only), (2, None));

    let restarted = Embedder::new(embedder.source().clone(), "unused".into(), store.clone());
    hybrid(&Index::new(documents(&TEXTS), &restarted), "kitten").await;
    assert_eq!(TEXTS.map(|text| script.times_seen(text)), [1; 3]);

    store.0.lock().values_mut().for_each(|vector| vector.truncate(5));
    assert_eq!(order(&hybrid(&Index::new(documents(&TEXTS), &embedder), "vehicle").await)[0], 1);
}

#[tokio::test]
async fn falls_back_to_words_while_the_endpoint_answers_rubbish() {
    let (script, embedder) = scripted(Arc::new(Memory::default())).await;
    let index = Index::new(documents(&TEXTS), &embedder);
    *script.answer.lock() = Some(json!({ "data": [] }));
    saying(&index, "cat", "unavailable").await;
    for rubbish in [json!("key"), json!({ "data": [{ "embedding": [1.0] }] })] {
        *script.answer.lock() = None;
        hybrid(&index, "cat").await;
        *script.answer.lock() = Some(rubbish);
        assert_eq!(order(&saying(&index, "cat", "not answering").await), [0]);
        assert!(matches!(embedder.state(), State::Failed { reason } if !reason.contains("key")));
    }
}

#[tokio::test]
async fn a_refused_text_holds_back_no_other() {
    let (_, embedder) = scripted(Arc::new(Memory::default())).await;
    let texts = (0..17).map(|n| format!("filler {n}")).chain(["a cat", "a car", "refused"].map(String::from));
    let index = Index::new(documents(&texts.collect::<Vec<_>>()), &embedder);
    assert_eq!(order(&saying(&index, "kitten", "95%").await)[0], 17);
    // Whoever may not see that text hears nothing of it.
    assert_eq!(index.search("kitten", 1, &|at| at != 19).await.lexical_only, None);
}

#[tokio::test]
async fn dropping_an_index_ends_its_work() {
    let (script, embedder) = scripted(Arc::new(Memory::default())).await;
    embedder.engine().await;
    let _gate = script.gate.write().await;
    let index = Index::new(documents(&TEXTS), &embedder);
    saying(&index, "cat", "0% done").await;
    drop(index);
    eventually(async || (Arc::strong_count(&embedder) == 1).then_some(())).await;
}
