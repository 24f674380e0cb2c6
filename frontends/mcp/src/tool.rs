//! What every tool is: its arguments, with a name, a schema and a handler.

use std::pin::Pin;

use afterword_client::{Call, Client};
use anyhow::{Context, Result};
use rmcp::model::{self, JsonObject, ToolAnnotations};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Connects to the server, and starts it if need be.
pub type Reach =
    Box<dyn Fn() -> Pin<Box<dyn Future<Output = Result<Client>> + Send>> + Send + Sync>;

pub(crate) struct Profile {
    pub(crate) reach: Reach,
    pub(crate) name: String,
    /// Empty if the agent works in none.
    pub(crate) project: String,
}

impl Profile {
    pub(crate) async fn call<C: Call>(&self, request: C) -> Result<C::Response> {
        Ok((self.reach)().await?.call(request).await?)
    }
}

pub(crate) trait Tool: DeserializeOwned {
    const NAME: &str;
    const DESCRIPTION: &str;
    const REQUIRED: &str;
    const ONLY_READS: bool;

    fn properties() -> Value;

    /// `caller` is what the agent calls itself.
    async fn run(self, profile: &Profile, caller: &str) -> Result<String>;

    fn listed() -> model::Tool {
        let schema = [
            ("type", json!("object")),
            ("properties", Self::properties()),
            ("required", json!([Self::REQUIRED])),
        ];
        let schema: JsonObject =
            schema.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let hints =
            ToolAnnotations::new().read_only(Self::ONLY_READS).destructive(false).open_world(false);
        model::Tool::new(Self::NAME, Self::DESCRIPTION, schema).annotate(hints)
    }

    async fn call(mut arguments: JsonObject, profile: &Profile, caller: &str) -> Result<String> {
        // Some models send every field, with null for those that they do not mean.
        arguments.retain(|_, value| !value.is_null());
        let tool: Self =
            serde_json::from_value(arguments.into()).context("the arguments do not fit")?;
        tool.run(profile, caller).await
    }
}
