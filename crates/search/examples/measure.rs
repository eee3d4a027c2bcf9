//! Measures quality and CPU time on a data file. docs/search.md describes the files and the output.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use mesh_search::{DEFAULT_MODEL, Document, Embedder, Index, Source, State, VectorStore};
use mesh_wire::Digest;
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

const USAGE: &str = "usage: measure DATA.json [--model none|FOLDER|ID] [--queries DATA.json] \
    [--repeat-to COUNT] [--vectors FILE]";

#[derive(Default)]
struct Memory(Mutex<HashMap<Digest, Vec<u8>>>);

#[async_trait::async_trait]
impl VectorStore for Memory {
    async fn load(&self, keys: &[Digest]) -> mesh_wire::Result<Vec<Option<Vec<u8>>>> {
        let stored = self.0.lock();
        Ok(keys.iter().map(|key| stored.get(key).cloned()).collect())
    }

    async fn save(&self, vectors: Vec<(Digest, Vec<u8>)>) -> mesh_wire::Result<()> {
        self.0.lock().extend(vectors);
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let data = read(&arguments.next().context(USAGE)?)?;
    let (mut source, mut queries, mut repeat_to) = (Source::Hub(DEFAULT_MODEL.into()), None, None);
    let mut kept = None;
    while let Some(option) = arguments.next() {
        match (&*option, arguments.next().context(USAGE)?) {
            ("--model", model) if model == "none" => source = Source::None,
            ("--model", model) if PathBuf::from(&model).is_dir() => source = Source::Folder(model.into()),
            ("--model", model) => source = Source::Hub(model),
            ("--queries", path) => queries = Some(read(&path)?),
            ("--repeat-to", count) => repeat_to = Some(count.parse()?),
            ("--vectors", path) => kept = Some(path),
            _ => bail!(USAGE),
        }
    }
    let (names, documents): (Vec<&str>, Vec<Document>) =
        list(&data["tools"]).iter().map(tool).chain(list(&data["documents"]).iter().map(passage)).unzip();
    let store = Arc::new(Memory::default());
    if let Some(Ok(file)) = kept.as_ref().map(std::fs::read) {
        let vectors: Vec<([u8; 32], Vec<u8>)> = serde_json::from_slice(&file)?;
        store.0.lock().extend(vectors.into_iter().map(|(key, vector)| (Digest(key), vector)));
    }
    let embedder = Embedder::new(source, "target/models".into(), store.clone());

    // The model is loaded apart, so that the time to embed is only that.
    settle(&Index::new(documents.iter().take(1).cloned().collect(), &embedder), &embedder).await?;
    for count in [documents.len()].into_iter().chain(repeat_to) {
        let documents = documents.iter().cycle().take(count).cloned().collect();
        let started = cpu();
        let index = Index::new(documents, &embedder);
        let (built, wall) = (cpu(), Instant::now());
        settle(&index, &embedder).await?;
        let mut report = json!({
            "documents": count,
            "indexCpuSeconds": (built - started).as_secs_f64(),
            "embedCpuSeconds": (cpu() - built).as_secs_f64(),
            "embedWallSeconds": wall.elapsed().as_secs_f64(),
        });

        let (mut times, mut sums) = (Vec::new(), [0.0; 3]);
        for query in list(&queries.as_ref().unwrap_or(&data)["queries"]) {
            let started = cpu();
            let ranking = index.search(text(&query["text"]), 10, &|_| true).await;
            times.push((cpu() - started).as_secs_f64() * 1000.0);
            if let Some(reason) = ranking.lexical_only {
                bail!(reason);
            }
            let found: Vec<&str> = ranking.hits.iter().map(|hit| names[hit.document % names.len()]).collect();
            let scores = quality(&found, list(&query["right"]));
            sums.iter_mut().zip(scores).for_each(|(sum, score)| *sum += score);
        }
        times.sort_by(f64::total_cmp);
        report["queryCpuMsMedian"] = json!(times.get(times.len() / 2));
        report["queryCpuMsP99"] = json!(times.get(times.len() * 99 / 100));
        // Another file's queries, or repeated documents, are good for timing only.
        if queries.is_none() && count == names.len() {
            for (name, sum) in ["hitAt1", "hitAt5", "ndcgAt10"].into_iter().zip(sums) {
                report[name] = json!(sum / times.len() as f64);
            }
        }
        println!("{report}");
    }
    if let Some(path) = kept {
        let vectors: Vec<_> = store.0.lock().drain().map(|(key, vector)| (key.0, vector)).collect();
        std::fs::write(path, serde_json::to_vec(&vectors)?)?;
    }
    Ok(())
}

/// Waits until every document has its vector.
async fn settle(index: &Index, embedder: &Embedder) -> Result<()> {
    while let Some(reason) = index.search("ready", 1, &|_| true).await.lexical_only {
        if let State::Failed { reason } = embedder.state() {
            bail!(reason);
        }
        eprint!("{reason:70}\r");
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

/// hit@1, hit@5 and nDCG@10.
fn quality(found: &[&str], right: &[Value]) -> [f64; 3] {
    let ranks = || (0..found.len()).filter(|&rank| right.iter().any(|right| right == found[rank]));
    let hit = |within| f64::from(ranks().any(|rank| rank < within));
    let gain = |rank: usize| (rank as f64 + 2.0).log2().recip();
    [hit(1), hit(5), ranks().map(gain).sum::<f64>() / (0..right.len().clamp(1, 10)).map(gain).sum::<f64>()]
}

fn tool(tool: &Value) -> (&str, Document) {
    let parameters = tool["inputSchema"]["properties"].as_object().into_iter().flat_map(|all| all.keys());
    let mut words = vec![text(&tool["description"])];
    words.extend(parameters.map(String::as_str));
    words.push(text(&tool["server"]));
    let name = text(&tool["name"]);
    (name, Document { title: name.into(), text: words.join(" ") })
}

fn passage(passage: &Value) -> (&str, Document) {
    let document = Document { title: text(&passage["title"]).into(), text: text(&passage["text"]).into() };
    (text(&passage["id"]), document)
}

fn read(path: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&std::fs::read(path).with_context(|| format!("cannot read {path}"))?)?)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Of all threads together.
fn cpu() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
