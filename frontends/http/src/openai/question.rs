//! A request's body. Whatever is in it is either honoured or refused by name. Pure.

use afterword_kit::{blob, json::mended};
use afterword_proto::v1::{Attachment, Message, Sampling};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    exchange::{Exchange, Prompt},
    failure::Failure,
};

/// They say how OpenAI should account for a request, or what to do with tools that are not there, and ask nothing of a reply.
const MOOT: [&str; 7] = [
    "metadata",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
    "service_tier",
    "parallel_tool_calls",
    "stream_options",
];
/// How Open WebUI's default template for documents goes on after its heading.
const DOCUMENTS: &str = "Respond to the user query using the provided context";
const ONE_USER: &str = "all of a conversation's prompts count as one person's; give them one name";
const OWN_TOOLS: &str =
    "the agent calls the server's tools, and none of the client's; switch the client's off";

pub(super) struct Question {
    /// Empty for the default.
    pub(super) model: String,
    /// The system messages.
    pub(super) instructions: String,
    /// What its app has put before the prompt.
    documents: String,
    pub(super) history: Vec<Exchange>,
    pub(super) prompt: Prompt,
    pub(super) sampling: Sampling,
    /// The client's name for the person.
    pub(super) user: String,
    /// Its `store`, if it says.
    pub(super) store: Option<bool>,
    pub(super) is_streamed: bool,
    pub(super) wants_usage: bool,
}

struct Fields(Map<String, Value>);

impl Fields {
    fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Failure> {
        serde_json::from_value(self.0.remove(name).unwrap_or_default())
            .map_err(|error| Failure::invalid(name, format!("is wrong: {error}")))
    }

    /// Refuses what is left, unless it has the value that it would have if it were left out.
    fn finish(self) -> Result<(), Failure> {
        let is_usual = |name: &str, value: &Value| match name {
            "n" => value == 1,
            "modalities" => *value == json!(["text"]),
            "tool_choice" | "function_call" => value == "none" || value == "auto",
            _ => MOOT.contains(&name) || [json!(false), json!([]), json!({})].contains(value),
        };
        match self
            .0
            .iter()
            .find(|(name, value)| !value.is_null() && !is_usual(name, value))
            .map(|(name, _)| &**name)
        {
            Some(name @ ("tools" | "functions" | "tool_choice" | "function_call")) => {
                Err(Failure::unsupported(name, OWN_TOOLS))
            }
            Some("n") => Err(Failure::unsupported("n", "a turn has one reply; give 1")),
            Some(name) => Err(Failure::unsupported(name, "leave it out")),
            None => Ok(()),
        }
    }
}

impl Question {
    pub(super) fn parse(body: &[u8], is_from_open_webui: bool) -> Result<Self, Failure> {
        let body = str::from_utf8(body).map_err(|_| Failure::invalid("body", "is not UTF-8"))?;
        // An app that cuts a text may leave half of an emoji.
        let fields = serde_json::from_str(&mended(body))
            .map_err(|error| Failure::invalid("body", format!("is no JSON object: {error}")));
        let mut fields = Fields(fields?);
        let (instructions, mut history) =
            conversation(fields.take("messages")?.unwrap_or_default())?;
        let last = history.pop().filter(|last| last.reply.is_empty() && !last.prompt.is_empty());
        let mut prompt = last
            .ok_or_else(|| {
                Failure::invalid(
                    "messages",
                    "must end with a message of the user's that is not empty",
                )
            })?
            .prompt;
        let question = Self {
            model: fields.take("model")?.unwrap_or_default(),
            instructions,
            documents: take_documents(&mut prompt.text, is_from_open_webui),
            history,
            prompt,
            sampling: sampling(&mut fields)?,
            user: fields.take("user")?.unwrap_or_default(),
            store: fields.take("store")?,
            is_streamed: fields.take("stream")?.unwrap_or(false),
            wants_usage: fields
                .0
                .get("stream_options")
                .is_some_and(|options| options["include_usage"] == true),
        };
        fields.finish().map(|()| question)
    }

    pub(super) fn all_instructions(&self) -> String {
        let both = [&*self.instructions, &self.documents].into_iter();
        Vec::from_iter(both.filter(|text| !text.is_empty())).join("\n\n")
    }

    pub(super) fn has_new_images(&self) -> bool {
        self.prompt.attachments.iter().any(Attachment::is_image)
    }

    /// Its history from an exchange on.
    pub(super) fn messages_from(&self, first: usize, with_first_prompt: bool) -> Vec<Message> {
        let later = self.history.iter().skip(first).enumerate();
        later
            .flat_map(|(place, exchange)| exchange.messages(place > 0 || with_first_prompt))
            .collect()
    }
}

/// Open WebUI puts what it found in documents and on the web into the user's message, where it would pass for their words.
fn take_documents(prompt: &mut String, is_from_open_webui: bool) -> String {
    let is_its_template = prompt
        .trim_start()
        .strip_prefix("### Task:")
        .is_some_and(|rest| is_from_open_webui || rest.trim_start().starts_with(DOCUMENTS));
    let after = |mark: &str| prompt.rfind(mark).map(|at| at + mark.len());
    let Some(end) = after("</context>").filter(|_| is_its_template) else {
        return String::new();
    };
    let end = after("</user_query>").unwrap_or(end).max(end);
    match prompt[end..].trim_start().to_owned() {
        own if own.is_empty() => String::new(),
        own => std::mem::replace(prompt, own)[..end].to_owned(),
    }
}

fn sampling(fields: &mut Fields) -> Result<Sampling, Failure> {
    let stop = match fields.0.get("stop") {
        Some(Value::String(_)) => Vec::from_iter(fields.take("stop")?),
        _ => fields.take("stop")?.unwrap_or_default(),
    };
    let format: Value = fields.take("response_format")?.unwrap_or(json!({"type": "text"}));
    let json_schema = match (format["type"].as_str(), &format["json_schema"]["schema"]) {
        (Some("text"), _) => String::new(),
        (Some("json_object"), _) => json!({"type": "object"}).to_string(),
        (Some("json_schema"), schema @ Value::Object(_)) => schema.to_string(),
        _ => {
            return Err(Failure::invalid(
                "response_format",
                "must be `text`, `json_object`, or `json_schema` with a schema",
            ));
        }
    };
    let limit: Option<i64> = fields.take("max_completion_tokens")?.or(fields.take("max_tokens")?);
    // Many clients spell the usual values out, and some models take no other.
    let mut unless =
        |name, usual: f64| Ok::<_, Failure>(fields.take(name)?.filter(|given| *given != usual));
    let sampling = Sampling {
        top_p: unless("top_p", 1.0)?,
        frequency_penalty: unless("frequency_penalty", 0.0)?,
        presence_penalty: unless("presence_penalty", 0.0)?,
        temperature: fields.take("temperature")?,
        seed: fields.take("seed")?,
        max_output_tokens: limit.map(|limit| u32::try_from(limit.max(0)).unwrap_or(u32::MAX)),
        reasoning_effort: fields.take("reasoning_effort")?.unwrap_or_default(),
        stop,
        json_schema,
    };
    match sampling.fault() {
        None => Ok(sampling),
        Some(("max_output_tokens", advice)) => Err(Failure::invalid("max_tokens", advice)),
        Some(("json_schema", advice)) => Err(Failure::invalid("response_format", advice)),
        Some((name, advice)) => Err(Failure::invalid(name, advice)),
    }
}

/// The instructions, and the rest.
fn conversation(messages: Vec<Value>) -> Result<(String, Vec<Exchange>), Failure> {
    let (mut instructions, mut history) = (Vec::new(), Vec::<Exchange>::new());
    let users = messages.iter().enumerate().filter(|(_, message)| message["role"] == "user");
    let mut names = users.filter_map(|(place, message)| Some((place, message["name"].as_str()?)));
    if let Some((_, first)) = names.next()
        && let Some((place, _)) = names.find(|(_, name)| *name != first)
    {
        return Err(Failure::unsupported(&format!("messages[{place}].name"), ONE_USER));
    }
    for (place, mut message) in messages.into_iter().enumerate() {
        let at = format!("messages[{place}]");
        let given = message.get_mut("content").map(Value::take).unwrap_or_default();
        let content = content(given, &format!("{at}.content"))?;
        let has_calls = message["tool_calls"].as_array().is_some_and(|calls| !calls.is_empty())
            || message["function_call"].is_object();
        match message["role"].as_str() {
            Some("tool" | "function") => return Err(Failure::unsupported(&at, OWN_TOOLS)),
            _ if has_calls => return Err(Failure::unsupported(&at, OWN_TOOLS)),
            Some("user") => history.push(Exchange { prompt: content, reply: String::new() }),
            Some("system" | "developer" | "assistant") if !content.attachments.is_empty() => {
                return Err(Failure::unsupported(
                    &at,
                    "only a user's message can have an image or a file",
                ));
            }
            Some("system" | "developer") => {
                instructions.extend((!content.is_empty()).then_some(content.text))
            }
            Some("assistant") => {
                let mut last = history.pop().unwrap_or_default();
                last.add_reply(without_thinking(&content.text));
                history.push(last);
            }
            _ => {
                return Err(Failure::invalid(
                    &format!("{at}.role"),
                    "must be `system`, `developer`, `user` or `assistant`",
                ));
            }
        }
    }
    Ok((instructions.join("\n\n"), history))
}

/// Some clients put the reasoning that they were sent at the head of its reply.
fn without_thinking(reply: &str) -> &str {
    let after = |(open, close)| {
        Some(reply.trim_start().strip_prefix(open)?.split_once(close)?.1.trim_start())
    };
    [("<think>", "</think>"), ("<details type=\"reasoning\"", "</details>")]
        .into_iter()
        .find_map(after)
        .unwrap_or(reply)
}

fn content(given: Value, at: &str) -> Result<Prompt, Failure> {
    let parts = match given {
        Value::Null => Vec::new(),
        Value::String(text) => return Ok(Prompt { text, attachments: Vec::new() }),
        Value::Array(parts) => parts,
        _ => return Err(Failure::invalid(at, "must be a text, or a list of parts")),
    };
    let (mut texts, mut attachments) = (Vec::new(), Vec::new());
    for (place, part) in parts.iter().enumerate() {
        let at = format!("{at}[{place}]");
        let text = |path| part.pointer(path).and_then(Value::as_str);
        match (text("/type"), text("/text").or(text("/refusal"))) {
            (Some("text" | "refusal"), Some(text)) => texts.push(text),
            (Some("image_url"), _) => attachments.push(attachment(
                "image",
                text("/image_url/url").or(text("/image_url")),
                &at,
            )?),
            (Some("file"), _) => attachments.push(attachment(
                text("/file/filename").unwrap_or("file"),
                text("/file/file_data"),
                &at,
            )?),
            _ => {
                return Err(Failure::unsupported(
                    &at,
                    "a part is a `text`, an `image_url` or a `file`",
                ));
            }
        }
    }
    Ok(Prompt { text: texts.join("\n"), attachments })
}

/// The server fetches no address for a client, since that could be one on its own network.
fn attachment(name: &str, url: Option<&str>, at: &str) -> Result<Attachment, Failure> {
    let encoded = url.and_then(|url| Some(url.strip_prefix("data:")?.split_once(";base64,")?.1));
    let encoded = encoded.ok_or_else(|| {
        Failure::unsupported(at, "send the data itself, as a `data:` URL in base64")
    })?;
    let data =
        BASE64_STANDARD.decode(encoded).map_err(|_| Failure::invalid(at, "is not in base64"))?;
    blob::attachment(name.to_owned(), data).map_err(|why| Failure::invalid(at, why))
}
