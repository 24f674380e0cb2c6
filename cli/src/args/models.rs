//! The flags that describe a model, and the commands that try one.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use serde::Serialize;
use url::Url;

const PROVIDERS: [&str; 10] = [
    "compatible",
    "openai",
    "anthropic",
    "openrouter",
    "ollama",
    "llama.cpp",
    "vllm",
    "deepseek",
    "mistral",
    "gemini",
];
const APIS: [&str; 2] = ["chat", "responses"];
const REVIEW_MODES: [&str; 3] = ["auto", "tools", "structured"];

/// Each flag is the setting of the same name.
#[derive(Default, PartialEq, clap::Args, Serialize)]
pub(crate) struct ModelFlags {
    /// The default model: a configured one, one at --model-url, or a provider's whose key is set
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Its API's base, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "BASE_URL")]
    model_url: Option<String>,
    /// Which of OpenAI's APIs it speaks [default: responses at OpenAI, and chat elsewhere]
    #[arg(long, value_name = "API", value_parser = APIS)]
    model_api: Option<String>,
    /// Its preset [default: by its URL, or else by its name]
    #[arg(long, value_name = "NAME", value_parser = PROVIDERS)]
    provider: Option<String>,
    /// How the default model reviews; `structured` suits small models [default: tools]
    #[arg(long, value_name = "MODE", value_parser = REVIEW_MODES)]
    review_mode: Option<String>,
    /// The default model's window [default: the one that its server reports]
    #[arg(long, value_name = "TOKENS")]
    context_window: Option<u32>,
    /// How many requests the default model's server takes at once [default: no limit]
    #[arg(long, value_name = "N")]
    max_concurrent: Option<u32>,
    /// A configured model to do all reviews [default: each session's own]
    #[arg(long, value_name = "NAME")]
    review_model: Option<String>,
}

#[derive(Default, clap::Args)]
pub(crate) struct Setup {
    /// Whose model [default: a provider whose key is set, or an Ollama or llama.cpp on this machine]
    #[arg(long, value_name = "NAME", value_parser = PROVIDERS)]
    pub(crate) provider: Option<String>,
    /// Its API's base, such as http://127.0.0.1:8080/v1
    #[arg(long, value_name = "BASE_URL")]
    pub(crate) model_url: Option<Url>,
    /// The provider's name for the model [default: one that it lists]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) model: Option<String>,
    /// Which of OpenAI's APIs it speaks [default: responses at OpenAI, and chat elsewhere]
    #[arg(long, value_name = "API", value_parser = APIS)]
    pub(crate) model_api: Option<String>,
    /// The variable that holds its key [default: the provider's usual one]
    #[arg(long, value_name = "NAME")]
    pub(crate) key_env: Option<String>,
    /// How it reviews [default: tools, or structured if it takes none]
    #[arg(long, value_name = "MODE", value_parser = REVIEW_MODES)]
    pub(crate) review_mode: Option<String>,
    /// Its window [default: the one that its server reports]
    #[arg(long, value_name = "TOKENS")]
    pub(crate) context_window: Option<u32>,
    /// Ask nothing, as without a terminal: fail if the flags leave a choice
    #[arg(long)]
    pub(crate) no_input: bool,
}

#[derive(clap::Args)]
pub(crate) struct Eval {
    /// Conversations, each with what should and should not be learned from it, as JSONL
    pub(crate) cases: PathBuf,
    /// Run only the case with this id; may be repeated
    #[arg(long = "case", value_name = "ID")]
    pub(crate) only: Vec<String>,
    /// Print one JSON object for each case, and one for the totals
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) models: ModelFlags,
}

#[derive(clap::Args)]
pub(crate) struct Doctor {
    /// Print one JSON object for each check
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) models: ModelFlags,
}

#[derive(clap::Args)]
pub(crate) struct EvalRecall {
    /// Dated conversations, with questions and their evidence, as JSON
    pub(crate) conversations: PathBuf,
    /// How many memories a needed one is among [default: 2500, or 1000 with --implied]
    #[arg(long, value_name = "N")]
    pub(crate) memories: Option<usize>,
    /// Score these facts and prompts instead, as JSONL; the model reviews each fact
    #[arg(long, value_name = "FILE")]
    pub(crate) implied: Option<PathBuf>,
    /// Print one JSON object for each measure
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) models: ModelFlags,
}
