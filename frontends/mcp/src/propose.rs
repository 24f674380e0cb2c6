//! The tool `propose_memory`.

use afterword_client::v1::{EditOutcome, EditReason, ProposeMemoryRequest};
use afterword_kit::text::preview;
use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::{Profile, Tool};

#[derive(Deserialize)]
pub(crate) struct Propose {
    content: String,
    #[serde(default)]
    scope: Scope,
    #[serde(default)]
    when: String,
}

#[derive(Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
enum Scope {
    #[default]
    Everywhere,
    Project,
}

impl Tool for Propose {
    const NAME: &str = "propose_memory";
    const DESCRIPTION: &str = "Propose one lasting fact or preference that the user has stated, in words close to theirs. It is kept \
        once they approve it, or once their own message is found to say so.";
    const REQUIRED: &str = "content";
    const ONLY_READS: bool = false;

    fn properties() -> Value {
        json!({
            "content": {"type": "string", "description": "One sentence, without secrets."},
            "scope": {"type": "string", "enum": ["everywhere", "project"], "description": "`project` if it holds only in this one."},
            "when": {"type": "string", "description": "A few words on the situations in which it matters."},
        })
    }

    async fn run(self, profile: &Profile, caller: &str) -> Result<String> {
        ensure!(
            self.scope == Scope::Everywhere || !profile.project.is_empty(),
            "this folder belongs to no project; propose it for `everywhere`, if it holds there"
        );
        let request = ProposeMemoryRequest {
            profile: profile.name.clone(),
            content: self.content,
            project: if self.scope == Scope::Project {
                profile.project.clone()
            } else {
                String::new()
            },
            when: self.when,
            proposer: preview(&caller.replace(char::is_control, " "), 40),
            ..Default::default()
        };
        let answer = profile.call(request).await?;
        match (answer.outcome(), answer.reason()) {
            (EditOutcome::Pending, _) => Ok(format!(
                "It is pending, and not yet remembered. The user can run `afterword changes approve {}`.",
                afterword_client::handle(&answer.changeset_id)
            )),
            (_, EditReason::Duplicate) => Ok(format!("Nothing to do: {}.", answer.explanation)),
            (_, EditReason::Outdated) => {
                bail!("Refused: the user has turned that down, or taken it back.")
            }
            _ => bail!("Refused: {}.", answer.explanation),
        }
    }
}
