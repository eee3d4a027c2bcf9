//! The model in this process, from a folder and from a scripted hub.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use axum::{Router, body::Body, extract::Path, response::Redirect, routing::get};
use futures_util::{StreamExt, stream};
use http::StatusCode;
use tempfile::{TempDir, tempdir};

use super::*;
use crate::{Embedder, Source, State, model::Model};

const TEXTS: [&str; 2] = ["Red apples", "green: apple pie, green"];

fn folder(seed: u32) -> TempDir {
    let folder = tempdir().unwrap();
    tiny::write(folder.path(), seed);
    folder
}

#[test]
fn gives_the_vectors_that_transformers_gives() {
    // From Python's `BertModel` with the same weights, one text at a time.
    let expected: [[f32; 6]; 2] = [
        [-0.43231, 0.76301, 0.32751, -0.07588, -0.06138, -0.33785],
        [-0.63635, 0.59079, 0.3527, 0.21927, -0.14361, -0.23008],
    ];
    let vectors = Model::load(folder(1).path()).unwrap().documents(&TEXTS.map(String::from));
    for (x, y) in vectors.concat().iter().zip(expected.concat()) {
        assert!((x - y).abs() < 2e-5, "{vectors:?}");
    }
}

#[test]
fn a_model_is_known_by_its_contents() {
    let [a, same, other] = [1, 1, 2].map(|seed| Model::load(folder(seed).path()).unwrap().identity);
    assert!(a == same && a != other);
}

#[test]
fn says_why_a_model_cannot_run() {
    let weights = fs::read(folder(1).path().join("model.safetensors")).unwrap();
    for (name, contents, reason) in [
        ("config.json", &br#"{"model_type":"mpnet"}"#[..], "mpnet"),
        ("tokenizer.json", b"{}", "WordPiece"),
        ("modules.json", br#"[{"type":"models.Dense"}]"#, "Dense"),
        ("model.safetensors", b"version https://git-lfs", "not a safetensors file"),
        ("model.safetensors", &weights[..weights.len() - 1], "cut short"),
    ] {
        let folder = folder(1);
        fs::write(folder.path().join(name), contents).unwrap();
        let error = format!("{:#}", Model::load(folder.path()).err().unwrap());
        assert!(error.contains(reason), "{error}");
    }
}

#[tokio::test]
async fn a_missing_folder_is_named_to_admins_alone_and_tried_again() {
    let folder = tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let embedder = Embedder::new(Source::Folder(path.into()), "unused".into(), Arc::new(Memory::default()));
    let index = Index::new(documents(&["red apples", "", &"green ".repeat(5000)]), &embedder);
    assert!(!saying(&index, "red", "unavailable").await.lexical_only.unwrap().contains(path));
    assert!(matches!(embedder.state(), State::Failed { reason } if reason.contains(path)));
    tiny::write(folder.path(), 1);
    assert_eq!(order(&hybrid(&index, "red apples").await)[0], 0);
}

#[tokio::test]
async fn downloads_whole_or_not_at_all_and_only_once() {
    let (served, models) = (Arc::new(folder(1)), tempdir().unwrap());
    let cut = Arc::new(AtomicBool::new(true));
    let gate = Arc::new(tokio::sync::RwLock::new(()));
    let (cutting, waiting) = (cut.clone(), gate.clone());
    let file = async move |Path(name): Path<String>| {
        let mut head = fs::read(served.path().join(&name)).map_err(|_| StatusCode::NOT_FOUND)?;
        if name != "model.safetensors" {
            return Ok::<_, StatusCode>(Body::from(head));
        }
        let (tail, cut, gate) = (head.split_off(1000), cutting.load(Relaxed), waiting.clone());
        let tail = stream::once(async move {
            drop(gate.read().await);
            if cut { Err("cut") } else { Ok(tail) }
        });
        Ok(Body::from_stream(stream::iter([Ok(head)]).chain(tail)))
    };
    let redirect = async |Path(name): Path<String>| Redirect::temporary(&format!("/files/{name}"));
    let hub = Router::new().route("/files/{*name}", get(file));
    let hub = serve(hub.route("/org/tiny/resolve/main/{*name}", get(redirect))).await;
    let start = |id: &str| {
        let (source, store) = (Source::Hub(id.into()), Arc::new(Memory::default()));
        let embedder = Embedder::with_hub(source, models.path().into(), store, Some(hub.clone()));
        (Index::new(documents(&TEXTS), &embedder), embedder)
    };

    let closed = gate.write().await;
    let (index, embedder) = start("org/tiny");
    saying(&index, "red", "being downloaded").await;
    eventually(async || (embedder.state() == State::Downloading { bytes: 1000, total: None }).then_some(()))
        .await;
    drop(closed);
    saying(&index, "red", "unavailable").await;
    assert_eq!(fs::read_dir(models.path()).unwrap().count(), 0);
    cut.store(false, Relaxed);
    hybrid(&index, "red").await;

    cut.store(true, Relaxed);
    hybrid(&start("org/tiny").0, "red").await;

    for (id, expected) in [("org/other", "404"), ("../tiny", "not a model's id")] {
        let (index, embedder) = start(id);
        saying(&index, "red", "unavailable").await;
        assert!(matches!(embedder.state(), State::Failed { reason } if reason.contains(expected)));
    }
}
