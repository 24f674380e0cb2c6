//! The `search_files` tool.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use afterword_kit::text::preview;
use afterword_proto::v1::Approval;
use afterword_workspace::{Found, search};
use serde::Deserialize;

use super::{Handled, told};
use crate::tools::{
    outcome::Outcome,
    toolbox::{Tool, Toolbox, typed},
};

const DESCRIPTION: &str = "Find the lines that match a regular expression, in the files that git does not ignore. Without a pattern, list the files.";

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "pattern": { "type": "string" },
    "glob": { "type": "string", "description": "Only these files, such as src/**/*.rs" }
  }
}"#;

const MAX_LINES: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    pattern: String,
    glob: String,
}

/// Tells a search that nobody waits for it any more.
struct Waiting(Arc<AtomicBool>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(super) fn tool() -> Tool {
    Tool {
        is_read_only: true,
        ..Tool::new("search_files", DESCRIPTION, SCHEMA, |toolbox, given| {
            typed(given, |arguments| told(run(toolbox, arguments)))
        })
    }
}

async fn run(toolbox: &Toolbox<'_>, Arguments { pattern, glob }: Arguments) -> Handled {
    let desk = toolbox.setting.desk().await?;
    let summary = preview(&format!("{glob} {pattern}"), 1000);
    toolbox
        .permit(
            Approval { summary, grants: vec![toolbox.call.name.clone()], ..Approval::default() },
            false,
        )
        .await?;
    let waiting = Waiting(Arc::default());
    let is_abandoned = Arc::clone(&waiting.0);
    let Found { lines, mut has_more } = desk
        .work(move |desk| search(&desk.folder, &pattern, &glob, MAX_LINES, &is_abandoned))
        .await??;

    let mut shown = String::new();
    for (path, number, text) in lines {
        if shown.len() > toolbox.result_room() {
            has_more = true;
            break;
        }
        shown.push_str(&if number == 0 {
            format!("{}\n", path.display())
        } else {
            format!("{}:{number}:{text}\n", path.display())
        });
    }
    Ok(Outcome::Done(match has_more {
        true => shown + "[There are more. Narrow the pattern or the glob.]",
        false if shown.is_empty() => "Nothing matches.".to_owned(),
        false => shown,
    }))
}
