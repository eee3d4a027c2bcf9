//! BERT's forward pass. Texts run together as the rows of one matrix, without padding.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{
    math::{self, vectorized},
    matrix::Packed,
    weights::Weights,
};

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Config {
    pub(super) vocab_size: usize,
    pub(super) hidden_size: usize,
    pub(super) max_position_embeddings: usize,
    type_vocab_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
}

impl Config {
    pub(super) fn parse(file: Value) -> Result<Self> {
        let needs = [("model_type", "bert"), ("hidden_act", "gelu"), ("position_embedding_type", "absolute")];
        for (key, supported) in needs {
            let given = file[key].as_str().unwrap_or(supported);
            ensure!(given == supported, "the model's {key} is {given:?}; only {supported:?} is supported");
        }
        let this = Self::deserialize(file).context("the model's configuration is incomplete")?;
        let sizes = [this.hidden_size, this.intermediate_size, this.type_vocab_size];
        let sound = !sizes.contains(&0)
            && this.hidden_size.is_multiple_of(this.num_attention_heads)
            && this.max_position_embeddings >= 2;
        ensure!(sound, "the sizes in the model's configuration do not fit together");
        Ok(this)
    }
}

pub(super) struct Bert {
    config: Config,
    words: Vec<f32>,
    /// With the embedding of the first token type added, the only one in use.
    positions: Vec<f32>,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    attended: Linear,
    attended_norm: Norm,
    up: Linear,
    down: Linear,
    down_norm: Norm,
}

impl Bert {
    pub(super) fn load(config: &Config, weights: &mut Weights) -> Result<Self> {
        let (hidden, wide) = (config.hidden_size, config.intermediate_size);
        let mut table =
            |name, rows| weights.tensor(&format!("embeddings.{name}_embeddings.weight"), &[rows, hidden]);
        let words = table("word", config.vocab_size)?;
        let mut positions = table("position", config.max_position_embeddings)?;
        let types = table("token_type", config.type_vocab_size)?;
        positions.chunks_exact_mut(hidden).for_each(|row| math::add(row, &types));
        let norm = Norm::load(weights, "embeddings", config)?;
        let layer = |number| {
            let name = |part| format!("encoder.layer.{number}.{part}");
            Ok(Layer {
                query: Linear::load(weights, &name("attention.self.query"), hidden, hidden)?,
                key: Linear::load(weights, &name("attention.self.key"), hidden, hidden)?,
                value: Linear::load(weights, &name("attention.self.value"), hidden, hidden)?,
                attended: Linear::load(weights, &name("attention.output.dense"), hidden, hidden)?,
                attended_norm: Norm::load(weights, &name("attention.output"), config)?,
                up: Linear::load(weights, &name("intermediate.dense"), hidden, wide)?,
                down: Linear::load(weights, &name("output.dense"), wide, hidden)?,
                down_norm: Norm::load(weights, &name("output"), config)?,
            })
        };
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        Ok(Self { config: *config, words, positions, norm, layers })
    }

    /// The last layer's row for each token of each text.
    pub(super) fn forward(&self, texts: &[Vec<u32>]) -> Vec<f32> {
        let hidden = self.config.hidden_size;
        let (mut state, mut change) = (Vec::new(), Vec::new());
        for tokens in texts {
            for &token in tokens {
                state.extend_from_slice(&self.words[token as usize * hidden..][..hidden]);
            }
            change.extend_from_slice(&self.positions[..tokens.len() * hidden]);
        }
        self.norm.of_sum(&mut state, &change);

        let [mut queries, mut keys, mut values, mut mixed] = [(); 4].map(|()| vec![0.0; state.len()]);
        let mut wide = vec![0.0; state.len() / hidden * self.config.intermediate_size];
        let scale = ((hidden / self.config.num_attention_heads) as f32).sqrt().recip();
        for layer in &self.layers {
            layer.query.apply(&state, &mut queries, move |x| x * scale);
            layer.key.apply(&state, &mut keys, |x| x);
            layer.value.apply(&state, &mut values, |x| x);
            let mut start = 0;
            for tokens in texts {
                let end = start + tokens.len() * hidden;
                self.attend([&queries, &keys, &values].map(|all| &all[start..end]), &mut mixed[start..end]);
                start = end;
            }
            layer.attended.apply(&mixed, &mut change, |x| x);
            layer.attended_norm.of_sum(&mut state, &change);
            layer.up.apply(&state, &mut wide, math::gelu);
            layer.down.apply(&wide, &mut change, |x| x);
            layer.down_norm.of_sum(&mut state, &change);
        }
        state
    }

    /// Self-attention within one text.
    fn attend(&self, [queries, keys, values]: [&[f32]; 3], mixed: &mut [f32]) {
        let hidden = self.config.hidden_size;
        let (tokens, size) = (mixed.len() / hidden, hidden / self.config.num_attention_heads);
        let mut scores = vec![0.0; tokens * tokens];
        for head in (0..hidden).step_by(size) {
            let keys = Packed::new(size, tokens, |at, token| keys[token * hidden + head + at]);
            keys.multiply(tokens, (&queries[head..], hidden), (&mut scores, tokens));
            vectorized(
                #[inline(always)]
                || {
                    for row in scores.chunks_exact_mut(tokens) {
                        math::softmax(row);
                    }
                },
            );
            let values = Packed::new(tokens, size, |token, at| values[token * hidden + head + at]);
            values.multiply(tokens, (&scores, tokens), (&mut mixed[head..], hidden));
        }
    }
}

struct Linear {
    inputs: usize,
    weight: Packed,
    bias: Vec<f32>,
}

impl Linear {
    fn load(weights: &mut Weights, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        let weight = weights.tensor(&format!("{name}.weight"), &[outputs, inputs])?;
        let weight = Packed::new(inputs, outputs, |input, output| weight[output * inputs + input]);
        Ok(Self { inputs, weight, bias: weights.tensor(&format!("{name}.bias"), &[outputs])? })
    }

    fn apply(&self, rows: &[f32], out: &mut [f32], activation: impl Fn(f32) -> f32 + Copy) {
        self.weight.multiply(rows.len() / self.inputs, (rows, self.inputs), (out, self.bias.len()));
        vectorized(
            #[inline(always)]
            move || {
                for row in out.chunks_exact_mut(self.bias.len()) {
                    for (x, bias) in row.iter_mut().zip(&self.bias) {
                        *x = activation(*x + bias);
                    }
                }
            },
        );
    }
}

struct Norm {
    weight: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Norm {
    fn load(weights: &mut Weights, name: &str, config: &Config) -> Result<Self> {
        let mut tensor = |part| weights.tensor(&format!("{name}.LayerNorm.{part}"), &[config.hidden_size]);
        Ok(Self { weight: tensor("weight")?, bias: tensor("bias")?, epsilon: config.layer_norm_eps })
    }

    /// Adds `change` to `state`, and normalises each row.
    fn of_sum(&self, state: &mut [f32], change: &[f32]) {
        vectorized(
            #[inline(always)]
            || {
                let width = self.bias.len();
                for (row, change) in state.chunks_exact_mut(width).zip(change.chunks_exact(width)) {
                    math::add(row, change);
                    math::layer_norm(row, &self.weight, &self.bias, self.epsilon);
                }
            },
        );
    }
}
