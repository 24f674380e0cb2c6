//! The `write_file` tool.

use afterword_workspace::{Error, text};
use serde::Deserialize;

use super::{change_file, told};
use crate::tools::toolbox::{Tool, typed};

const DESCRIPTION: &str = "Make a file, or replace all of one that you have read.";

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "path": { "type": "string" },
    "content": { "type": "string" }
  },
  "required": ["path", "content"]
}"#;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    content: String,
}

pub(super) fn tool() -> Tool {
    Tool::new("write_file", DESCRIPTION, SCHEMA, |toolbox, given| {
        typed(given, |Arguments { path, content }| {
            told(change_file(toolbox, path, move |old| match old {
                None | Some(([], _)) => Ok(content.into_bytes()),
                Some((bytes, true)) => text::rewrite(bytes, &content),
                Some((_, false)) => Err(Error::Refused(
                    "that file exists; read it before you replace it".to_owned(),
                )),
            }))
        })
    })
}
