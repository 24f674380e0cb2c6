//! Tries a model or a profile's MCP servers as a run would use them, with no store and no session.

use std::{num::NonZero, time::Duration};

use afterword_kit::Result;
use afterword_proto::v1::{CheckModelResponse, Tool, ToolServerFailure};

use crate::{
    mcp::{McpOptions, Servers},
    model::{Model, ModelOptions, Request},
    tools,
};

/// So that a model which hangs does not keep the user waiting for as long as a turn would.
const PATIENCE: Duration = Duration::from_secs(120);
const ANSWER_TOKENS: Option<NonZero<u32>> = NonZero::new(32);
/// The tool that is offered takes more than this alone.
const TOOL_TOKENS: u64 = 80;

/// Asks for one word.
pub async fn check_model(name: &str, mut options: ModelOptions) -> CheckModelResponse {
    options.idle_timeout = options.idle_timeout.min(PATIENCE);
    if options.thinking_budget.is_none() {
        options.max_output_tokens = ANSWER_TOKENS;
    }
    let bare = Request::plain("Answer in one word, and call no tool.", "Say: ready".to_owned());
    let request = Request { tools: vec![tools::sample()], ..bare };
    let mut model = Model::alone(name, options);
    match model.probe(&request).await.map(|reply| reply.input_tokens()) {
        Ok(read) => CheckModelResponse {
            error: None,
            model: Some(model.description()),
            reports_usage: read > 0,
            ignores_tools: model.options.tools && (1..TOOL_TOKENS).contains(&read),
        },
        Err(error) => CheckModelResponse { error: Some(error.into()), ..Default::default() },
    }
}

/// The names of the models at this one's endpoint, the newest first if it tells their age.
pub async fn list_models(options: ModelOptions, patience: Duration) -> Result<Vec<String>> {
    Model::alone(&options.id.clone(), options).neighbours(patience).await
}

/// Starts the servers, lists their tools, and stops them. A failure ends with what its child last said.
pub async fn check_servers(options: McpOptions) -> (Vec<Tool>, Vec<ToolServerFailure>) {
    let servers = Servers::new(options);
    let mut found = servers.list(Duration::ZERO).await;
    servers.stop().await;
    for failure in &mut found.failures {
        let said = servers.last_words(&failure.server);
        if !said.is_empty() {
            failure.message = format!("{}. It said:\n{said}", failure.message);
        }
    }
    (found.tools, found.failures)
}
