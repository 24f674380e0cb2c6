//! A model's files in Hugging Face's cache, which other programs share, and their download.
//!
//! A file appears in its snapshot only once it is whole and has its hash. The hf-hub crate would bring a second
//! transfer protocol along, which takes longer to build than all of this crate's other dependencies.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::{Client, ClientBuilder, Response, StatusCode, header::RANGE, redirect::Policy};
use sha2::{Digest, Sha256};
use tokio::{fs, io::AsyncWriteExt, task::spawn_blocking};

use crate::{
    error::{Error, Result, at},
    model::FILES,
};

/// The revisions that have been measured. Any other model stays at the one that is first downloaded.
const PINNED: &[(&str, &str)] = &[
    ("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"),
    (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
];
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Hub {
    /// Such as `https://huggingface.co`.
    pub endpoint: String,
    /// Such as `~/.cache/huggingface/hub`.
    pub cache: PathBuf,
    pub is_offline: bool,
}

#[derive(Clone)]
pub struct Repository {
    hub: Hub,
    name: String,
}

/// What the hub says of a file.
struct Listing {
    commit: String,
    /// Of a large file, its SHA-256.
    etag: String,
    bytes: Option<u64>,
}

impl Repository {
    /// `None` unless `name` has the form `OWNER/MODEL`.
    pub fn new(hub: Hub, name: &str) -> Option<Self> {
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let (owner, model) = name.split_once('/')?;
        (is_part(owner) && is_part(model)).then(|| Self { hub, name: name.to_owned() })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The snapshot's folder, if it has every file.
    pub(crate) fn cached(&self) -> Option<PathBuf> {
        let folder = self.root().join("snapshots").join(self.revision()?);
        FILES.iter().all(|file| folder.join(file).is_file()).then_some(folder)
    }

    /// `progress` is told the share of the current file, in percent. Only the last is large.
    pub(crate) async fn download(&self, progress: impl Fn(u64)) -> Result<()> {
        let (Hub { endpoint, is_offline, .. }, root) = (&self.hub, self.root());
        if *is_offline {
            return Err(Error(format!(
                "it is not in {}, and HF_HUB_OFFLINE is set",
                root.display()
            )));
        }
        tracing::info!(model = self.name, into = %root.display(), "downloading the embedding model; recall is by words until it is here");
        progress(0);
        let mut revision = self.revision().unwrap_or_else(|| "main".to_owned());
        for file in FILES {
            let url = |revision: &str| {
                format!(
                    "{}/{}/resolve/{revision}/{file}",
                    endpoint.trim_end_matches('/'),
                    self.name
                )
            };
            let listing =
                list(&url(&revision)).await.map_err(|error| Error(format!("`{file}`: {error}")))?;
            revision.clone_from(&listing.commit);
            let (blob, link) = (
                root.join("blobs").join(&listing.etag),
                root.join("snapshots").join(&revision).join(file),
            );
            if !link.is_file() {
                fetch(&url(&revision), &listing, &blob, &progress).await?;
                let target = "../".repeat(file.split('/').count() + 1) + "blobs/" + &listing.etag;
                make_parent(&link).await?;
                let _ = fs::remove_file(&link).await;
                fs::symlink(target, &link).await.map_err(at(&link))?;
            }
        }
        if self.revision().is_none() {
            let main = root.join("refs/main");
            make_parent(&main).await?;
            fs::write(&main, revision).await.map_err(at(&main))?;
        }
        tracing::info!(model = self.name, "the embedding model is here");
        Ok(())
    }

    fn root(&self) -> PathBuf {
        self.hub.cache.join(format!("models--{}", self.name.replace('/', "--")))
    }

    fn revision(&self) -> Option<String> {
        match PINNED.iter().find(|(name, _)| *name == self.name) {
            Some((_, revision)) => Some((*revision).to_owned()),
            None => std::fs::read_to_string(self.root().join("refs/main"))
                .ok()
                .filter(|commit| is_hex(commit)),
        }
    }
}

/// The hub names a file in its own answer, and sends a client elsewhere for a large one's bytes.
async fn list(url: &str) -> Result<Listing> {
    let own_host = Policy::custom(|next| match next.previous() {
        [first, ..] if first.origin() == next.url().origin() && next.previous().len() < 5 => {
            next.follow()
        }
        _ => next.stop(),
    });
    let response = send(client().redirect(own_host), |client| client.head(url)).await?;
    let header = |names: &[&str]| {
        let value = names.iter().find_map(|name| response.headers().get(*name))?.to_str().ok()?;
        Some(value.trim_start_matches("W/").trim_matches('"').to_owned())
    };
    // Both become parts of paths.
    let [commit, etag] = [&["x-repo-commit"][..], &["x-linked-etag", "etag"]]
        .map(|names| header(names).filter(|value| is_hex(value)));
    let (commit, etag) =
        commit.zip(etag).ok_or_else(|| Error("the answer is not a model hub's".into()))?;
    let bytes = header(&["x-linked-size", "content-length"]).and_then(|bytes| bytes.parse().ok());
    Ok(Listing { commit, etag, bytes })
}

async fn fetch(url: &str, listing: &Listing, blob: &Path, progress: &impl Fn(u64)) -> Result<()> {
    make_parent(blob).await?;
    let partial = blob.with_extension("afterword-partial");
    let file = File::options().create(true).append(true).open(&partial).map_err(at(&partial))?;
    file.try_lock().map_err(|_| Error("another process is downloading it".into()))?;
    if blob.is_file() {
        return fs::remove_file(&partial).await.map_err(at(&partial));
    }
    let mut have = file.metadata().map_err(at(&partial))?.len();
    let mut file = fs::File::from_std(file);
    if have == 0 || Some(have) != listing.bytes {
        let mut response =
            send(client(), |client| client.get(url).header(RANGE, format!("bytes={have}-")))
                .await?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            file.set_len(0).await.map_err(at(&partial))?;
            have = 0;
        }
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            file.write_all(&chunk).await.map_err(at(&partial))?;
            have += chunk.len() as u64;
            progress(
                listing.bytes.and_then(|all| (have * 100).checked_div(all)).unwrap_or(0).min(99),
            );
        }
    }
    file.flush().await.and(file.sync_all().await).map_err(at(&partial))?;
    if listing.etag.len() == 64
        && sha256(partial.clone()).await.map_err(at(&partial))? != listing.etag
    {
        fs::remove_file(&partial).await.map_err(at(&partial))?;
        return Err(Error("a file arrived damaged".into()));
    }
    fs::rename(&partial, blob).await.map_err(at(blob))
}

async fn sha256(path: PathBuf) -> io::Result<String> {
    let hash = move || {
        let (mut file, mut hash) =
            (io::BufReader::with_capacity(1 << 20, File::open(path)?), Sha256::new());
        loop {
            let piece = io::BufRead::fill_buf(&mut file)?;
            if piece.is_empty() {
                return Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect());
            }
            hash.update(piece);
            let read = piece.len();
            io::BufRead::consume(&mut file, read);
        }
    };
    spawn_blocking(hash).await?
}

fn client() -> ClientBuilder {
    let agent = concat!("afterword/", env!("CARGO_PKG_VERSION"));
    Client::builder().user_agent(agent).connect_timeout(PATIENCE).read_timeout(PATIENCE)
}

async fn send(
    builder: ClientBuilder,
    request: impl FnOnce(Client) -> reqwest::RequestBuilder,
) -> Result<Response> {
    let response =
        request(builder.build().map_err(unreachable)?).send().await.map_err(unreachable)?;
    match response.status() {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
            Err(Error("the hub has no such public file; check `recall.model`".into()))
        }
        _ => response.error_for_status().map_err(unreachable),
    }
}

fn unreachable(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let cause =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source())
            .last();
    Error(format!("the download failed ({})", cause.unwrap_or(&error)))
}

async fn make_parent(path: &Path) -> Result<()> {
    fs::create_dir_all(path.with_file_name("")).await.map_err(at(path))
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
