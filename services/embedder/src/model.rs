//! A model that has been read, and the two threads that it runs on.

use std::{path::Path, sync::Arc};

use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, de::DeserializeOwned};
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationParams};
use tokio::sync::oneshot;

use crate::{
    bert::Bert,
    error::{Error, Result, at},
    weights::Weights,
};

const CONFIG: &str = "config.json";
const LIMITS: &str = "sentence_bert_config.json";
const POOLING: &str = "1_Pooling/config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
/// All that a model's folder must have, the largest last.
pub(crate) const FILES: [&str; 5] = [CONFIG, LIMITS, POOLING, TOKENIZER, WEIGHTS];

/// Attention costs the square of a text's length, and a longer text says no one thing.
const MAX_TOKENS: usize = 256;
/// More than that many tokens take in any script.
const MAX_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub enum Priority {
    /// Someone waits for it.
    Query,
    /// It gets only the time that nothing else wants.
    Background,
}

pub struct Model {
    id: i64,
    encoder: Arc<Encoder>,
    queries: ThreadPool,
    background: ThreadPool,
}

struct Encoder {
    tokenizer: Tokenizer,
    options: EncodeOptions,
    bert: Bert,
    pooling: Pooling,
}

#[derive(Deserialize)]
struct Kind {
    model_type: String,
}

#[derive(Deserialize)]
struct Limits {
    max_seq_length: usize,
}

#[derive(Deserialize)]
struct Pooling {
    pooling_mode_cls_token: bool,
    pooling_mode_mean_tokens: bool,
}

impl Model {
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let Kind { model_type } = json(&folder.join(CONFIG))?;
        let (Limits { max_seq_length }, pooling): (_, Pooling) =
            (json(&folder.join(LIMITS))?, json(&folder.join(POOLING))?);
        if model_type != "bert"
            || pooling.pooling_mode_cls_token == pooling.pooling_mode_mean_tokens
        {
            let wanted = "choose a `bert` that takes the mean of its tokens, or its first";
            return Err(Error(format!("it is a model of type `{model_type}`; {wanted}")));
        }
        let weights = Weights::open(&folder.join(WEIGHTS))?;
        let bert = Bert::read(json(&folder.join(CONFIG))?, weights)?;
        let max_length = max_seq_length.min(bert.config.max_position_embeddings).min(MAX_TOKENS);
        let options = EncodeOptions::default()
            .without_padding()
            .with_truncation(Override::With(TruncationParams::new(max_length)));
        let tokenizer =
            tokenizers::from_file(folder.join(TOKENIZER)).map_err(at(&folder.join(TOKENIZER)))?;
        let encoder = Encoder { tokenizer, options, bert, pooling };
        encoder.embed("A trial.")?;
        Ok(Self {
            id: encoder.bert.fingerprint(),
            encoder: Arc::new(encoder),
            queries: thread("embed-query", || {})?,
            background: thread("embed", give_way)?,
        })
    }

    /// The same for two models only if their vectors can be compared. It is never 0.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// A vector of length 1, for the beginning of `text`.
    pub async fn embed(&self, text: &str, priority: Priority) -> Result<Vec<f32>> {
        let (encoder, text) =
            (Arc::clone(&self.encoder), text[..text.floor_char_boundary(MAX_BYTES)].to_owned());
        let (done, vector) = oneshot::channel();
        let thread = match priority {
            Priority::Query => &self.queries,
            Priority::Background => &self.background,
        };
        thread.spawn_fifo(move || {
            if !done.is_closed() {
                let _ = done.send(encoder.embed(&text));
            }
        });
        vector.await.map_err(|_| Error("it ended abruptly".into()))?
    }
}

impl Encoder {
    fn embed(&self, text: &str) -> Result<Vec<f32>> {
        // The library's own message may repeat the text.
        let untaken = || Error("its tokenizer does not take a text".into());
        let encoded = self.tokenizer.encode(text, &self.options).wait().map_err(|_| untaken())?;
        let tokens = encoded
            .first()
            .map(|encoded| encoded.ids())
            .filter(|tokens| !tokens.is_empty())
            .ok_or_else(untaken)?;
        let (states, width) = (self.bert.encode(tokens)?, self.bert.config.hidden_size);
        let pooled = if self.pooling.pooling_mode_cls_token { 1 } else { tokens.len() };
        let mut vector = vec![0.0_f32; width];
        for state in states.chunks(width).take(pooled) {
            vector.iter_mut().zip(state).for_each(|(sum, value)| *sum += value);
        }
        let length =
            vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
        Ok(vector.into_iter().map(|value| value / length).collect())
    }
}

/// The kernels use whichever pool they are called in, so this keeps them to one thread.
fn thread(name: &'static str, begin: fn()) -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(1).thread_name(move |_| name.into());
    let builder = builder.start_handler(move |_| begin()).panic_handler(drop);
    builder.build().map_err(|error| Error(error.to_string()))
}

/// Linux counts a core that runs only such a thread as idle, and gives it at once to any thread that wakes.
fn give_way() {
    use thread_priority::*;
    #[cfg(target_os = "linux")]
    let outcome = set_thread_priority_and_policy(
        thread_native_id(),
        ThreadPriority::Min,
        ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle),
    );
    #[cfg(not(target_os = "linux"))]
    let outcome = set_current_thread_priority(ThreadPriority::Min);
    if let Err(error) = outcome {
        tracing::warn!(%error, "cannot lower the embedder's priority");
    }
}

fn json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&std::fs::read(path).map_err(at(path))?).map_err(at(path))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use thread_priority::*;

    #[test]
    fn background_work_takes_only_idle_time() {
        let policy =
            super::thread("embed", super::give_way).unwrap().install(thread_schedule_policy);
        assert_eq!(policy, Ok(ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle)));
    }
}
