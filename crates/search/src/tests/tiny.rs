//! A BERT model of a few kilobytes, with seeded weights.

use std::{fs, path::Path};

use mesh_wire::Digest;
use serde_json::{Map, Value, json};

const PIECES: [&str; 8] = ["[UNK]", "[CLS]", "[SEP]", "red", "green", "apple", "##s", ":"];
const HIDDEN: usize = 6;
const WIDE: usize = 20;

pub(crate) fn tokenizer(pieces: &[&str]) -> Value {
    let vocab: Map<_, _> = pieces.iter().zip(0..).map(|(&piece, id)| (piece.into(), json!(id))).collect();
    json!({
        "normalizer": { "type": "BertNormalizer", "lowercase": true },
        "model": { "continuing_subword_prefix": "##", "vocab": vocab },
    })
}

pub(super) fn write(folder: &Path, seed: u32) {
    let config = json!({
        "model_type": "bert", "vocab_size": PIECES.len(), "hidden_size": HIDDEN, "intermediate_size": WIDE,
        "num_attention_heads": 2, "num_hidden_layers": 2, "max_position_embeddings": 16,
        "type_vocab_size": 2, "layer_norm_eps": 1e-12,
    });
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    fs::write(folder.join("tokenizer.json"), tokenizer(&PIECES).to_string()).unwrap();

    let (mut header, mut data) = (Map::new(), Vec::new());
    for (name, shape) in tensors() {
        let (start, mut state) = (data.len(), seed + u32::from(Digest::of(&name).0[0]));
        for _ in 0..shape.iter().product() {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let centre = if name.ends_with("LayerNorm.weight") { 1.0 } else { 0.0 };
            data.extend((centre + (state >> 16) as f32 / 65536.0 - 0.5).to_le_bytes());
        }
        header.insert(name, json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, data.len()] }));
    }
    let header = Value::from(header).to_string();
    let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat();
    fs::write(folder.join("model.safetensors"), file).unwrap();
}

fn tensors() -> Vec<(String, Vec<usize>)> {
    let mut modules = vec![("embeddings.LayerNorm".to_owned(), vec![HIDDEN])];
    for layer in 0..2 {
        let square = ["self.query", "self.key", "self.value", "output.dense"];
        let square = square.map(|part| (format!("attention.{part}"), vec![HIDDEN, HIDDEN]));
        let others = [
            ("attention.output.LayerNorm".to_owned(), vec![HIDDEN]),
            ("intermediate.dense".to_owned(), vec![WIDE, HIDDEN]),
            ("output.dense".to_owned(), vec![HIDDEN, WIDE]),
            ("output.LayerNorm".to_owned(), vec![HIDDEN]),
        ];
        let parts = square.into_iter().chain(others);
        modules.extend(parts.map(|(part, shape)| (format!("encoder.layer.{layer}.{part}"), shape)));
    }
    let modules = modules.into_iter().flat_map(|(name, shape)| {
        [(format!("{name}.bias"), vec![shape[0]]), (format!("{name}.weight"), shape)]
    });
    let tables = [("word", PIECES.len()), ("position", 16), ("token_type", 2)]
        .map(|(name, rows)| (format!("embeddings.{name}_embeddings.weight"), vec![rows, HIDDEN]));
    modules.chain(tables).collect()
}
