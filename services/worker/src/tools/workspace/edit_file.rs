//! The `edit_file` tool.

use afterword_workspace::{Error, text};
use serde::Deserialize;

use super::{change_file, told};
use crate::tools::toolbox::{Tool, typed};

const DESCRIPTION: &str =
    "Replace one piece of a file's text. `old_text` must be in the file exactly once.";

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "path": { "type": "string" },
    "old_text": { "type": "string" },
    "new_text": { "type": "string" }
  },
  "required": ["path", "old_text", "new_text"]
}"#;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    old_text: String,
    new_text: String,
}

pub(super) fn tool() -> Tool {
    Tool::new("edit_file", DESCRIPTION, SCHEMA, |toolbox, given| {
        typed(given, |Arguments { path, old_text, new_text }| {
            told(change_file(toolbox, path, move |old| match old {
                Some((bytes, _)) => text::edit(bytes, &old_text, &new_text),
                None => {
                    Err(Error::Refused("there is no such file; write_file makes one".to_owned()))
                }
            }))
        })
    })
}
