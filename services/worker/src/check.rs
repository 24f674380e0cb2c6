//! Tries a model or a profile's MCP servers as a run would use them, with no store and no session.

use std::time::Duration;

use afterword_kit::Result;
use afterword_proto::v1::{Tool, ToolServerFailure};

use crate::{
    McpOptions, ModelOptions,
    mcp::Servers,
    model::{Model, Request},
    tools,
};

/// What a model that answered showed of itself.
pub struct ModelFindings {
    pub reports_usage: bool,
    /// It was offered tools, and counted too few tokens to have been shown them.
    pub ignores_tools: bool,
}

/// Asks for one word.
pub async fn check_model(name: &str, options: ModelOptions) -> Result<ModelFindings> {
    let bare = Request::plain("Answer in one word, and call no tool.", "Say: ready".to_owned());
    let request = Request { tools: vec![tools::Tool::Memory.definition()], ..bare };
    let has_tools = options.tools;
    let read = Model::probe(name, options, &request).await?.input_tokens();
    // The tool alone takes more than this.
    Ok(ModelFindings {
        reports_usage: read > 0,
        ignores_tools: has_tools && (1..80).contains(&read),
    })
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
