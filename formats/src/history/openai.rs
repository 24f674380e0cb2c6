//! Files of OpenAI-style messages.
//!
//! A file is one JSON value, or one on each line. A value is a message, an object with `messages`, or a list of
//! either. The messages that stand alone in a file are one conversation.

use std::{collections::HashMap, path::Path};

use afterword_kit::{
    json,
    text::{cut, preview},
};
use afterword_proto::v1::{ImportSessionRequest, Message, Role, Visibility};
use anyhow::{Result, anyhow, ensure};
use prost_types::Timestamp;
use serde_json::{Value, value::RawValue};

use super::{Fingerprint, Sink, fingerprint, time};
use crate::{
    openai_messages::{ChatMessage, field, text},
    text_file,
    text_file::Lines,
};

const SOURCE: &str = "import";

pub async fn read<S: Sink>(sink: &mut S, path: &Path) -> Result<()> {
    let mut lines = Lines::open(path)?;
    let first = lines.next_line()?.ok_or_else(|| anyhow!("it is empty"))?;
    let is_named_so = path
        .extension()
        .is_some_and(|end| ["jsonl", "ndjson"].iter().any(|name| end.eq_ignore_ascii_case(name)));
    let is_by_line = match first.as_deref().map(str::trim) {
        // An editor has spread one value over many lines, whatever the file is called.
        Ok("[" | "{") => false,
        Ok(line) if !is_named_so => {
            serde_json::from_str::<&RawValue>(line).is_ok() && lines.next_line()?.is_some()
        }
        _ => is_named_so,
    };
    lines.seek(text_file::Place::default())?;

    let mut file =
        File { path, loose: Conversation::default(), openings: HashMap::new(), is_empty: true };
    if is_by_line {
        while let Some(line) = lines.next_line()? {
            let value = line.and_then(|line| {
                serde_json::from_str(&line).map_err(|error| text_file::in_line(&error))
            });
            file.take(sink, lines.place.line, value).await?;
        }
    } else {
        let whole = text_file::read(path)?;
        let whole = json::mended(&whole);
        let is_list = whole.trim_start().starts_with('[');
        let values: Vec<&RawValue> = if is_list {
            serde_json::from_str(&whole)?
        } else {
            vec![serde_json::from_str(&whole)?]
        };
        let (mut line, mut counted_to) = (1, 0);
        for raw in values {
            let start = raw.get().as_ptr().addr() - whole.as_ptr().addr();
            (line, counted_to) =
                (line + whole[counted_to..start].matches('\n').count() as u64, start);
            file.take(sink, line, serde_json::from_str(raw.get()).map_err(Into::into)).await?;
        }
    }
    ensure!(!file.is_empty, "it holds no messages");
    std::mem::take(&mut file.loose).finish(sink, &mut file).await
}

struct File<'a, S: Sink> {
    path: &'a Path,
    loose: Conversation<S>,
    /// How many of its conversations have begun in each way.
    openings: HashMap<Fingerprint, u32>,
    is_empty: bool,
}

/// One that has no id of its own gets it from its first prompt and what follows that, so its upload begins there.
struct Conversation<S: Sink> {
    id: String,
    title: String,
    opening: Vec<Message>,
    /// The latest that it has given, which is also that of a message without one.
    time: Option<Timestamp>,
    upload: Option<S::Upload>,
}

impl<S: Sink> Default for Conversation<S> {
    fn default() -> Self {
        Self {
            id: String::new(),
            title: String::new(),
            opening: Vec::new(),
            time: None,
            upload: None,
        }
    }
}

impl<S: Sink> File<'_, S> {
    async fn take(&mut self, sink: &mut S, line: u64, value: Result<Value>) -> Result<()> {
        let place = format!("{}, line {line}", self.path.display());
        self.is_empty = false;
        let value = match value {
            Ok(value) => value,
            Err(error) => return sink.go_on(&place, Err(error)),
        };
        let Some(messages) = value.as_array().or(field(&value, "messages").as_array()) else {
            let mut loose = std::mem::take(&mut self.loose);
            loose.add(sink, self, &place, value).await?;
            self.loose = loose;
            return Ok(());
        };
        let id =
            [text(&value, "session_id"), text(&value, "id")].into_iter().find(|id| !id.is_empty());
        let mut conversation = Conversation {
            id: id.unwrap_or_default(),
            title: text(&value, "title"),
            time: [&value].into_iter().chain(messages).find_map(|dated| time::of(dated).ok()?),
            ..Default::default()
        };
        let whole = async {
            for (number, message) in (1..).zip(messages) {
                conversation
                    .add(sink, self, &format!("{place}, message {number}"), message.clone())
                    .await?;
            }
            conversation.finish(sink, self).await
        };
        let outcome = whole.await;
        sink.go_on(&place, outcome)
    }

    fn session(&mut self, conversation: &Conversation<S>) -> ImportSessionRequest {
        let name = preview(&self.path.file_stem().unwrap_or_default().to_string_lossy(), 40);
        let first = conversation.opening.iter().rev().take(2).map(fingerprint);
        let opening = first.fold(0, |hash: Fingerprint, next| hash.rotate_left(1) ^ next);
        let session_id = match (
            &*conversation.id,
            *self.openings.entry(opening).and_modify(|count| *count += 1).or_insert(1),
        ) {
            ("", 1) => format!("{name}-{:08x}", opening >> 32),
            ("", count) => format!("{name}-{:08x}-{count}", opening >> 32),
            (id, _) => id.to_owned(),
        };
        ImportSessionRequest {
            session_id,
            title: cut(&conversation.title, 1000).into(),
            source: SOURCE.into(),
            ..Default::default()
        }
    }
}

impl<S: Sink> Conversation<S> {
    async fn add(
        &mut self,
        sink: &mut S,
        file: &mut File<'_, S>,
        place: &str,
        value: Value,
    ) -> Result<()> {
        sink.progress(1, 1);
        let time = time::of(&value);
        let ChatMessage { mut message, losses } = match ChatMessage::try_from(value) {
            Ok(read) => read,
            Err(why) => return sink.go_on(place, Err(anyhow!(why))),
        };
        losses.iter().for_each(|loss| sink.skip(place, loss));
        match time {
            Ok(time) => self.time = time.or(self.time),
            Err(why) => sink.skip(place, &why),
        }
        message.created_at = self.time;
        let is_prompt = |message: &Message| {
            (message.role(), message.visibility()) == (Role::User, Visibility::Normal)
        };
        let follows_prompt = self.opening.last().is_some_and(is_prompt);
        self.opening.push(message);
        if follows_prompt {
            self.upload = Some(sink.begin(file.session(self)).await?);
        }
        self.flush(sink).await
    }

    async fn flush(&mut self, sink: &mut S) -> Result<()> {
        let Some(upload) = &mut self.upload else { return Ok(()) };
        let first = self.opening.iter().find_map(|message| message.created_at);
        for mut message in self.opening.drain(..) {
            message.created_at = message.created_at.or(first);
            sink.add(upload, message).await?;
        }
        Ok(())
    }

    async fn finish(mut self, sink: &mut S, file: &mut File<'_, S>) -> Result<()> {
        if !self.opening.is_empty() {
            self.upload = Some(sink.begin(file.session(&self)).await?);
            self.flush(sink).await?;
        }
        match self.upload {
            Some(upload) => sink.finish(upload).await,
            None => Ok(()),
        }
    }
}
