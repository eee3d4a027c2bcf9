//! A sentence-transformers model of the BERT family, run on the CPU.

mod bert;
pub(crate) mod math;
mod matrix;
mod tokenizer;
mod weights;

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use mesh_wire::Digest;
use ring::digest;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use self::{bert::Bert, tokenizer::Tokenizer, weights::Weights};
use crate::vectors;

const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const MODULES: &str = "modules.json";
const LIMITS: &str = "sentence_bert_config.json";
const POOLING: &str = "1_Pooling/config.json";
const PROMPTS: &str = "config_sentence_transformers.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";

/// The files that are read, and whether a model must have them. The weights come last.
pub(crate) const FILES: [(&str, bool); 7] = [
    (CONFIG, true),
    (TOKENIZER, true),
    (MODULES, false),
    (LIMITS, false),
    (POOLING, false),
    (PROMPTS, false),
    (WEIGHTS, true),
];

pub(crate) struct Model {
    setup: Setup,
    bert: Bert,
    /// A digest of all that was read, so that a changed folder is another model.
    pub(crate) identity: Digest,
}

/// Whether a model could be run, judging by all but its weights.
pub(crate) fn check(folder: &Path) -> Result<()> {
    Setup::read(folder, &mut digest::Context::new(&digest::SHA256)).map(drop)
}

impl Model {
    pub(crate) fn load(folder: &Path) -> Result<Self> {
        let mut read = digest::Context::new(&digest::SHA256);
        let setup = Setup::read(folder, &mut read)?;
        let path = folder.join(WEIGHTS);
        let bert = Weights::open(&path, &mut read)
            .and_then(|mut weights| Bert::load(&setup.config, &mut weights))
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { setup, bert, identity: Digest::of(read.finish()) })
    }

    pub(crate) fn dimensions(&self) -> usize {
        self.setup.config.hidden_size
    }

    pub(crate) fn query(&self, query: &str) -> Vec<f32> {
        self.embed(&self.setup.query_prompt, &[query]).remove(0)
    }

    pub(crate) fn documents(&self, texts: &[String]) -> Vec<Vec<f32>> {
        self.embed(&self.setup.document_prompt, texts)
    }

    fn embed(&self, prompt: &str, texts: &[impl AsRef<str>]) -> Vec<Vec<f32>> {
        let Setup { tokenizer, max_tokens, first_token_only, .. } = &self.setup;
        let encode = |text: &str| tokenizer.encode(&format!("{prompt}{text}"), *max_tokens);
        let texts: Vec<Vec<u32>> = texts.iter().map(|text| encode(text.as_ref())).collect();
        let states = self.bert.forward(&texts);
        let mut rows = states.chunks_exact(self.dimensions());
        let pool = |tokens: &Vec<u32>| {
            let mut sum = vec![0.0; self.dimensions()];
            for (at, row) in rows.by_ref().take(tokens.len()).enumerate() {
                if at == 0 || !first_token_only {
                    math::add(&mut sum, row);
                }
            }
            vectors::normalise(&mut sum);
            sum
        };
        texts.iter().map(pool).collect()
    }
}

/// What a model's small files say.
struct Setup {
    config: bert::Config,
    tokenizer: Tokenizer,
    max_tokens: usize,
    /// Otherwise a text's vector is the mean over its tokens.
    first_token_only: bool,
    query_prompt: String,
    document_prompt: String,
}

#[derive(Deserialize)]
struct Module {
    r#type: String,
}

impl Setup {
    fn read(folder: &Path, read: &mut digest::Context) -> Result<Self> {
        let missing = |name| format!("{} is missing", folder.join(name).display());
        let config: Value = json(folder, CONFIG, read)?.with_context(|| missing(CONFIG))?;
        let config = bert::Config::parse(config)?;
        let tokenizer = json(folder, TOKENIZER, read)?.with_context(|| missing(TOKENIZER))?;
        let tokenizer = Tokenizer::new(tokenizer, config.vocab_size)?;

        for Module { r#type } in json::<Vec<_>>(folder, MODULES, read)?.unwrap_or_default() {
            let known = ["Transformer", "Pooling", "Normalize"].iter().any(|name| r#type.ends_with(name));
            ensure!(known, "the model has a module that is not supported: {type}");
        }
        let limits: Value = json(folder, LIMITS, read)?.unwrap_or_default();
        let max_tokens = limits["max_seq_length"].as_u64().map_or(usize::MAX, |limit| limit as usize);

        let pooling: Map<String, Value> = json(folder, POOLING, read)?.unwrap_or_default();
        let flagged = pooling.iter().filter(|(_, on)| **on == true);
        let flagged = flagged.filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
        let modes: Vec<&str> = flagged.chain(pooling.get("pooling_mode").and_then(Value::as_str)).collect();
        let first_token_only = matches!(modes[..], ["cls_token" | "cls"]);
        let mean = matches!(modes[..], [] | ["mean_tokens" | "mean"]);
        ensure!(first_token_only || mean, "the model's pooling is not supported: {}", modes.join(", "));

        let prompts: Value = json(folder, PROMPTS, read)?.unwrap_or_default();
        let prompt = |names: &[&str]| {
            let mut given = names.iter().filter_map(|name| prompts["prompts"][name].as_str());
            given.find(|prompt| !prompt.is_empty()).unwrap_or_default().to_owned()
        };
        Ok(Self {
            max_tokens: max_tokens.clamp(2, config.max_position_embeddings),
            config,
            tokenizer,
            first_token_only,
            query_prompt: prompt(&["query"]),
            document_prompt: prompt(&["document", "passage"]),
        })
    }
}

fn json<T: DeserializeOwned>(folder: &Path, name: &str, read: &mut digest::Context) -> Result<Option<T>> {
    let path = folder.join(name);
    let context = || format!("cannot read {}", path.display());
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes.with_context(context)?,
    };
    read.update(&bytes);
    serde_json::from_slice(&bytes).with_context(context)
}
