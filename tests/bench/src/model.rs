//! An OpenAI-compatible model that costs next to nothing: unless it follows a rule, it parses no JSON, and its replies
//! are made in advance.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc, LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy_buf, sink},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::oneshot,
};

use crate::{
    corpus::{Corpus, MESSAGE_BYTES},
    responses,
};

/// How many of the corpus's replies it gives, in order, before it starts over.
pub(crate) const REPLIES: usize = 5_000;
const RESPONSES: usize = 100;
/// In tokens. No history here comes near it, so nothing is compacted.
pub(crate) const CONTEXT_WINDOW: u32 = 4_000_000;
/// The length of every delta.
pub(crate) const DELTA_BYTES: usize = MESSAGE_BYTES / 20;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Clone, Copy)]
pub(crate) enum Pace {
    /// A message of the corpus, in 20 deltas and one write.
    Instant,
    /// Each delta says when it was sent, for [`age`].
    Stamped { deltas: usize, every: Duration },
    /// The message that a rule makes of the request's body, as one delta. With `None`, as `Instant`.
    Ruled(fn(&Value) -> Option<Value>),
    /// In the Responses API, each turn runs one command first.
    Commanding,
}

/// How long ago a stamped delta left the model.
pub(crate) fn age(delta: &str) -> Result<Duration> {
    let sent = Duration::from_micros(u64::from_str_radix(delta, 16)?);
    Ok(EPOCH.elapsed().saturating_sub(sent))
}

/// A chat request that has been read to its end.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) at: Instant,
    pub(crate) bytes: usize,
}

/// Serves on a thread of its own, until it is dropped.
pub(crate) struct Model {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

struct Shared {
    pace: Pace,
    replies: Vec<String>,
    /// The first few of the same, in the Responses API.
    responses: Vec<String>,
    requests: AtomicUsize,
    first: Mutex<Option<Arrival>>,
}

impl Model {
    pub(crate) fn start(corpus: &Corpus, pace: Pace) -> Result<Self> {
        let pieces = |turn| {
            let (reply, starts) = (corpus.reply(turn), (0..MESSAGE_BYTES).step_by(DELTA_BYTES));
            starts.map(move |start| &reply[start..start + DELTA_BYTES])
        };
        let shared = Arc::new(Shared {
            pace,
            replies: (0..REPLIES).map(|turn| pieces(turn).map(delta).collect()).collect(),
            responses: (0..RESPONSES).map(|turn| responses::message(pieces(turn))).collect(),
            requests: 0.into(),
            first: Mutex::default(),
        });

        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            socket.listen(4096)?
        };
        runtime.spawn(accept(listener, shared.clone()));
        let (stop, stopped) = oneshot::channel();
        std::thread::Builder::new()
            .name("model".into())
            .spawn(move || runtime.block_on(stopped))?;
        Ok(Self { address, shared, _stop: stop })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Goes back to the first reply, and forgets the first request.
    pub(crate) fn rewind(&self) {
        self.shared.requests.store(0, Ordering::Relaxed);
        *self.shared.first() = None;
    }

    /// The first since [`rewind`](Self::rewind).
    pub(crate) fn first_request(&self) -> Option<Arrival> {
        *self.shared.first()
    }
}

impl Shared {
    fn first(&self) -> MutexGuard<'_, Option<Arrival>> {
        self.first.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a request, and gives its number.
    fn count(&self, bytes: usize) -> usize {
        self.first().get_or_insert(Arrival { at: Instant::now(), bytes });
        self.requests.fetch_add(1, Ordering::Relaxed)
    }

    fn respond(&self, request_bytes: usize, body: &[u8]) -> io::Result<String> {
        let number = self.count(request_bytes);
        let call = match self.pace {
            Pace::Commanding => responses::command(&serde_json::from_slice(body)?, number),
            _ => None,
        };
        let reply = call.unwrap_or_else(|| self.responses[number % RESPONSES].clone());
        Ok(reply + &responses::ending(request_bytes / 4, MESSAGE_BYTES / 4))
    }

    async fn complete(
        &self,
        socket: &mut TcpStream,
        request_bytes: usize,
        body: &[u8],
    ) -> io::Result<()> {
        let number = self.count(request_bytes);
        let ending = ending(request_bytes);
        match self.pace {
            Pace::Instant | Pace::Ruled(_) | Pace::Commanding => {
                let ruled = match self.pace {
                    Pace::Ruled(rule) => rule(&serde_json::from_slice(body)?),
                    _ => None,
                };
                let ruled = ruled
                    .map(|delta| chunk(&format!(r#""choices":[{{"index":0,"delta":{delta}}}]"#)));
                let reply = ruled.as_ref().unwrap_or(&self.replies[number % REPLIES]);
                let head = head("200 OK", "text/event-stream", reply.len() + ending.len());
                socket
                    .write_all([&head, reply, &ending].map(String::as_str).concat().as_bytes())
                    .await
            }
            Pace::Stamped { deltas, every } => {
                let stamped = || delta(&format!("{:0DELTA_BYTES$x}", EPOCH.elapsed().as_micros()));
                let length = stamped().len() * deltas + ending.len();
                socket.write_all(head("200 OK", "text/event-stream", length).as_bytes()).await?;
                let mut ticks = tokio::time::interval(every);
                for _ in 0..deltas {
                    ticks.tick().await;
                    socket.write_all(stamped().as_bytes()).await?;
                }
                socket.write_all(ending.as_bytes()).await
            }
        }
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    while let Ok((socket, _)) = listener.accept().await {
        // A connection that breaks fails its turn, which the scenario notices.
        tokio::spawn(converse(socket, shared.clone()));
    }
}

async fn converse(socket: TcpStream, shared: Arc<Shared>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::with_capacity(64 * 1024, socket);
    loop {
        let request = read_line(&mut socket).await?;
        let mut body = Vec::new();
        let bytes = match shared.pace {
            Pace::Ruled(_) | Pace::Commanding => read_body(&mut socket, &mut body).await?,
            Pace::Instant | Pace::Stamped { .. } => read_body(&mut socket, &mut sink()).await?,
        };
        let (status, body) = match request.split(' ').nth(1).unwrap_or_default() {
            "/v1/chat/completions" => {
                shared.complete(socket.get_mut(), bytes, &body).await?;
                continue;
            }
            "/v1/responses" => {
                let events = shared.respond(bytes, &body)?;
                let response = head("200 OK", "text/event-stream", events.len()) + &events;
                socket.write_all(response.as_bytes()).await?;
                continue;
            }
            // Hermes probes a local server before every turn, until it has recognised one.
            "/version" => ("200 OK", r#"{"version":"1.0.0"}"#.to_owned()),
            "/v1/models" => (
                "200 OK",
                format!(r#"{{"data":[{{"id":"instant","context_length":{CONTEXT_WINDOW}}}]}}"#),
            ),
            _ => ("404 Not Found", "{}".to_owned()),
        };
        let response = head(status, "application/json", body.len()) + &body;
        socket.write_all(response.as_bytes()).await?;
    }
}

/// Passes over the headers, and returns the body's length.
async fn read_body(
    socket: &mut BufReader<TcpStream>,
    body: &mut (impl AsyncWrite + Unpin),
) -> io::Result<usize> {
    let (mut length, mut is_chunked) = (0, false);
    while let Some((name, value)) = read_line(socket).await?.split_once(':') {
        match name {
            "content-length" => length = value.trim().parse().map_err(io::Error::other)?,
            "transfer-encoding" => is_chunked = true,
            _ => {}
        }
    }
    copy_buf(&mut socket.take(length as u64), body).await?;
    while is_chunked {
        let size = read_line(socket).await?;
        let size = usize::from_str_radix(size.trim(), 16).map_err(io::Error::other)?;
        copy_buf(&mut socket.take(size as u64), body).await?;
        read_line(socket).await?;
        length += size;
        is_chunked = size > 0;
    }
    Ok(length)
}

/// In lower case.
async fn read_line(socket: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut line = String::new();
    if socket.read_line(&mut line).await? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    line.make_ascii_lowercase();
    Ok(line)
}

fn head(status: &str, content_type: &str, length: usize) -> String {
    format!("HTTP/1.1 {status}\r\ncontent-type: {content_type}\r\ncontent-length: {length}\r\n\r\n")
}

fn chunk(fields: &str) -> String {
    let common = r#""id":"c","object":"chat.completion.chunk","created":0,"model":"instant""#;
    format!("data: {{{common},{fields}}}\n\n")
}

/// The text needs no escaping.
fn delta(text: &str) -> String {
    chunk(&format!(r#""choices":[{{"index":0,"delta":{{"content":"{text}"}}}}]"#))
}

/// The usage is plausible, because a far smaller one makes a server suspect that its request was cut.
fn ending(request_bytes: usize) -> String {
    let (input, output) = (request_bytes / 4, MESSAGE_BYTES / 4);
    let total = input + output;
    let usage =
        format!(r#""prompt_tokens":{input},"completion_tokens":{output},"total_tokens":{total}"#);
    chunk(r#""choices":[{"index":0,"delta":{},"finish_reason":"stop"}]"#)
        + &chunk(&format!(r#""choices":[],"usage":{{{usage}}}"#))
        + "data: [DONE]\n\n"
}
