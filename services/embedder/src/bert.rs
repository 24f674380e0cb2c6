//! BERT's encoder, for one text at a time, on rten's kernels.
//!
//! The table of words is most of a model and a text needs a few rows of it, so it stays in its file.

use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_tensor::NdTensorView;
use rten_vecmath::{Gelu, Softmax};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{
    error::{Error, Result},
    weights::Weights,
};

const WORDS: &str = "embeddings.word_embeddings.weight";
const POSITIONS: &str = "embeddings.position_embeddings.weight";

/// Of `config.json`.
#[derive(Deserialize)]
pub(crate) struct Config {
    pub(crate) hidden_size: usize,
    pub(crate) max_position_embeddings: usize,
    hidden_act: String,
    intermediate_size: usize,
    layer_norm_eps: f32,
    num_attention_heads: usize,
    num_hidden_layers: usize,
}

pub(crate) struct Bert {
    pub(crate) config: Config,
    weights: Weights,
    /// What is added to every token, as all are of the first sentence.
    token_type: Vec<f32>,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    /// For the queries, the keys and the values.
    projections: [Linear; 3],
    attended: Linear,
    attended_norm: Norm,
    widen: Linear,
    narrow: Linear,
    norm: Norm,
}

struct Linear {
    weight: PackedBMatrix<f32>,
    inputs: usize,
    bias: Vec<f32>,
}

struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Bert {
    pub(crate) fn read(config: Config, weights: Weights) -> Result<Self> {
        let Config {
            hidden_size: width, intermediate_size: wide, num_attention_heads: heads, ..
        } = config;
        if config.hidden_act != "gelu" || width == 0 || wide == 0 || !width.is_multiple_of(heads) {
            return Err(Error("its config.json is not that of a BERT with `gelu`".into()));
        }
        let gemm = GemmExecutor::new();
        let linear = |name: String, inputs, outputs| -> Result<Linear> {
            let weight = weights.read(&format!("{name}.weight"), &[outputs, inputs])?;
            let weight = gemm
                .prepack_b(NdTensorView::from_data([outputs, inputs], &weight[..]).transposed());
            Ok(Linear { weight, inputs, bias: weights.read(&format!("{name}.bias"), &[outputs])? })
        };
        let norm = |name: &str| -> Result<Norm> {
            let part = |part| weights.read(&format!("{name}.LayerNorm.{part}"), &[width]);
            Ok(Norm { scale: part("weight")?, bias: part("bias")?, epsilon: config.layer_norm_eps })
        };
        let layer = |number| -> Result<Layer> {
            let name = |part: &str| format!("encoder.layer.{number}.{part}");
            let projection = |part| linear(name(&format!("attention.self.{part}")), width, width);
            Ok(Layer {
                projections: [projection("query")?, projection("key")?, projection("value")?],
                attended: linear(name("attention.output.dense"), width, width)?,
                attended_norm: norm(&name("attention.output"))?,
                widen: linear(name("intermediate.dense"), width, wide)?,
                narrow: linear(name("output.dense"), wide, width)?,
                norm: norm(&name("output"))?,
            })
        };
        let (norm, layers) =
            (norm("embeddings")?, (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?);
        let token_type = weights.row("embeddings.token_type_embeddings.weight", 0, width)?;
        Ok(Self { config, weights, token_type, norm, layers })
    }

    /// Of weights that any training moves. It is positive.
    pub(crate) fn fingerprint(&self) -> i64 {
        let norms = self.layers.iter().map(|layer| &layer.norm).chain([&self.norm]);
        let weights =
            norms.flat_map(|norm| norm.scale.iter().chain(&norm.bias)).chain(&self.token_type);
        let hash =
            weights.fold(Sha256::new(), |hash, weight| hash.chain_update(weight.to_le_bytes()));
        let [a, b, c, d, e, f, g, ..]: [u8; 32] = hash.finalize().into();
        i64::from_be_bytes([1, a, b, c, d, e, f, g])
    }

    /// Each token's final state, one after another.
    pub(crate) fn encode(&self, tokens: &[u32]) -> Result<Vec<f32>> {
        let (width, gemm) = (self.config.hidden_size, GemmExecutor::new());
        let (mut states, mut placed) = (Vec::new(), Vec::new());
        for (position, &token) in tokens.iter().enumerate() {
            states.extend(self.weights.row(WORDS, token as usize, width)?);
            let place = self.weights.row(POSITIONS, position, width)?;
            placed.extend(place.iter().zip(&self.token_type).map(|(place, kind)| place + kind));
        }
        self.norm.add(&mut states, &placed);
        for layer in &self.layers {
            let attended = layer.attended.apply(&gemm, &self.attend(&gemm, layer, &states)?)?;
            layer.attended_norm.add(&mut states, &attended);
            let mut wide = layer.widen.apply(&gemm, &states)?;
            Gelu {}.map_mut(&mut wide);
            layer.norm.add(&mut states, &layer.narrow.apply(&gemm, &wide)?);
        }
        Ok(states)
    }

    fn attend(&self, gemm: &GemmExecutor, layer: &Layer, states: &[f32]) -> Result<Vec<f32>> {
        let Config { hidden_size: width, num_attention_heads: heads, .. } = self.config;
        let (count, size) = (states.len() / width, width / heads);
        let [queries, keys, values] =
            layer.projections.each_ref().map(|projection| projection.apply(gemm, states));
        let all = [queries?, keys?, values?];
        let (mut attended, mut shares, mut mixed) =
            (vec![0.0; states.len()], vec![0.0; count * count], vec![0.0; count * size]);
        for first in (0..width).step_by(size) {
            let whole = all.each_ref().map(|all| NdTensorView::from_data([count, width], &all[..]));
            let [queries, keys, values] =
                whole.each_ref().map(|all| all.slice((.., first..first + size)));
            let scaled =
                GemmOptions { alpha: (size as f32).sqrt().recip(), ..GemmOptions::default() };
            multiply(gemm, &mut shares, queries, GemmInputB::Unpacked(keys.transposed()), scaled)?;
            for row in shares.chunks_mut(count) {
                Softmax::new_mut(row).dispatch();
            }
            let shares = NdTensorView::from_data([count, count], &shares[..]);
            multiply(
                gemm,
                &mut mixed,
                shares,
                GemmInputB::Unpacked(values),
                GemmOptions::default(),
            )?;
            for (row, head) in attended.chunks_mut(width).zip(mixed.chunks(size)) {
                row[first..first + size].copy_from_slice(head);
            }
        }
        Ok(attended)
    }
}

impl Linear {
    fn apply(&self, gemm: &GemmExecutor, rows: &[f32]) -> Result<Vec<f32>> {
        let count = rows.len() / self.inputs;
        let mut output = vec![0.0; count * self.bias.len()];
        let biased =
            GemmOptions { bias: Some(BiasVector::Row(&self.bias)), ..GemmOptions::default() };
        let rows = NdTensorView::from_data([count, self.inputs], rows);
        multiply(gemm, &mut output, rows, GemmInputB::Packed(&self.weight), biased).map(|()| output)
    }
}

impl Norm {
    /// Adds `change` to the states, and normalises each.
    fn add(&self, states: &mut [f32], change: &[f32]) {
        states.iter_mut().zip(change).for_each(|(state, change)| *state += change);
        let width = self.scale.len();
        for state in states.chunks_mut(width) {
            let mean = state.iter().sum::<f32>() / width as f32;
            let variance =
                state.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / width as f32;
            let shrink = (variance + self.epsilon).sqrt().recip();
            for ((value, scale), bias) in state.iter_mut().zip(&self.scale).zip(&self.bias) {
                *value = (*value - mean) * shrink * scale + bias;
            }
        }
    }
}

fn multiply(
    gemm: &GemmExecutor,
    output: &mut [f32],
    left: NdTensorView<'_, f32, 2>,
    right: GemmInputB<'_, f32>,
    options: GemmOptions<'_, f32, f32, f32>,
) -> Result<()> {
    gemm.gemm(output, GemmInputA::Unpacked(left), right, options)
        .map_err(|error| Error(error.to_string()))
}
