//! A made-up embedding model, and a model hub that serves it.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, Method, Uri},
    response::Response,
};
use futures::{StreamExt, stream};
use serde_json::{Map, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

const WIDTH: usize = 16;
const WEIGHTS: &str = "model.safetensors";

/// A BERT without layers, to which the words of each topic mean the same and all others nothing.
pub struct TinyModel(BTreeMap<&'static str, Vec<u8>>);

impl TinyModel {
    /// Each topic is words with spaces between.
    pub fn new(topics: &[&str]) -> Self {
        let (mut vocabulary, mut rows) =
            (Map::from_iter([("[UNK]".to_owned(), 0.into())]), vec![0.0_f32; WIDTH]);
        for (topic, word) in topics
            .iter()
            .enumerate()
            .flat_map(|(topic, words)| words.split(' ').map(move |word| (topic, word)))
        {
            vocabulary.insert(word.to_owned(), vocabulary.len().into());
            rows.extend(
                (0..WIDTH)
                    .map(|place| if place / 2 == topic { [1.0, -1.0][place % 2] } else { 0.0 }),
            );
        }
        // Two models differ here too, as any two that were trained do.
        let scale = vec![vocabulary.len() as f32; WIDTH];
        let tensors = [
            ("word_embeddings.weight", vec![vocabulary.len(), WIDTH], rows),
            ("position_embeddings.weight", vec![64, WIDTH], vec![0.0; 64 * WIDTH]),
            ("token_type_embeddings.weight", vec![1, WIDTH], vec![0.0; WIDTH]),
            ("LayerNorm.weight", vec![WIDTH], scale),
            ("LayerNorm.bias", vec![WIDTH], vec![0.0; WIDTH]),
        ];
        let (mut header, mut data) = (Map::new(), Vec::new());
        for (name, shape, values) in tensors {
            let start = data.len();
            data.extend(values.into_iter().flat_map(f32::to_le_bytes));
            header.insert(
                format!("embeddings.{name}"),
                json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]}),
            );
        }
        let header = serde_json::to_vec(&header).unwrap();
        let files = [
            (
                "config.json",
                json!({
                    "model_type": "bert", "hidden_size": WIDTH, "max_position_embeddings": 64, "hidden_act": "gelu",
                    "intermediate_size": WIDTH, "layer_norm_eps": 1e-12, "num_attention_heads": 1, "num_hidden_layers": 0,
                }),
            ),
            ("sentence_bert_config.json", json!({"max_seq_length": 64})),
            (
                "1_Pooling/config.json",
                json!({"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true}),
            ),
            (
                "tokenizer.json",
                json!({
                    "version": "1.0", "added_tokens": [], "truncation": null, "padding": null, "post_processor": null, "decoder": null,
                    "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "strip_accents": null, "lowercase": true},
                    "pre_tokenizer": {"type": "BertPreTokenizer"},
                    "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": vocabulary},
                }),
            ),
        ];
        let weights = [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat();
        Self(
            files
                .map(|(name, json)| (name, json.to_string().into_bytes()))
                .into_iter()
                .chain([(WEIGHTS, weights)])
                .collect(),
        )
    }

    pub fn write(&self, folder: &Path) {
        fs::create_dir_all(folder.join("1_Pooling")).unwrap();
        self.0.iter().for_each(|(name, data)| fs::write(folder.join(name), data).unwrap());
    }
}

/// Serves one model under any name. The first download of its weights stops half-way, and never ends.
pub struct ModelHub {
    pub url: String,
    shelf: Arc<Shelf>,
    _server: AbortOnDropHandle<()>,
}

struct Shelf {
    model: TinyModel,
    offsets: Mutex<Vec<usize>>,
}

impl ModelHub {
    pub async fn start(model: TinyModel) -> Self {
        let (listener, shelf) = (
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
            Arc::new(Shelf { model, offsets: Mutex::default() }),
        );
        let (url, router) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Router::new().fallback(serve).with_state(Arc::clone(&shelf)),
        );
        Self {
            url,
            shelf,
            _server: AbortOnDropHandle::new(tokio::spawn(async {
                axum::serve(listener, router).await.unwrap()
            })),
        }
    }

    /// Where each download of the weights began.
    pub fn offsets(&self) -> Vec<usize> {
        self.shelf.offsets.lock().unwrap().clone()
    }
}

async fn serve(
    State(shelf): State<Arc<Shelf>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let name = uri.path().splitn(6, '/').last().unwrap();
    let data = &shelf.model.0[name];
    let range = headers
        .get("range")
        .and_then(|range| range.to_str().ok()?.strip_prefix("bytes=")?.strip_suffix('-'));
    let offset = range.map_or(0, |offset| offset.parse().unwrap());
    let mut offsets = shelf.offsets.lock().unwrap();
    let is_download = method == Method::GET && name == WEIGHTS;
    offsets.extend(is_download.then_some(offset));
    let body = match is_download && offsets.len() == 1 {
        true => Body::from_stream(
            stream::iter([std::io::Result::Ok(data[..data.len() / 2].to_vec())])
                .chain(stream::pending()),
        ),
        false => Body::from(data[offset..].to_vec()),
    };
    let etag: String = Sha256::digest(data).iter().map(|byte| format!("{byte:02x}")).collect();
    let response = Response::builder().status(if range.is_some() { 206 } else { 200 });
    response
        .header("x-repo-commit", "abc123")
        .header("x-linked-etag", etag)
        .header("x-linked-size", data.len())
        .body(body)
        .unwrap()
}
