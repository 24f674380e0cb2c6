//! The tool `read_skill`.

use afterword_client::v1::GetSkillRequest;
use afterword_kit::text::abridge;
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::{Profile, Tool};

const MAX_FILE_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
pub(crate) struct ReadSkill {
    name: String,
    #[serde(default)]
    path: String,
}

impl Tool for ReadSkill {
    const NAME: &str = "read_skill";
    const DESCRIPTION: &str =
        "Read a skill that `recall` has found: how the user wants a job done.";
    const REQUIRED: &str = "name";
    const ONLY_READS: bool = true;

    fn properties() -> Value {
        json!({
            "name": {"type": "string"},
            "path": {"type": "string", "description": "One of its files, in place of its steps."},
        })
    }

    async fn run(self, profile: &Profile, _: &str) -> Result<String> {
        let whole = !self.path.is_empty();
        let request =
            GetSkillRequest { profile: profile.name.clone(), name: self.name, whole, version: 0 };
        let skill = profile.call(request).await?.skill.context("the server sent no skill")?;
        if whole {
            let file = skill.files.iter().find(|file| file.path == self.path);
            let file =
                file.context("the skill has no such file; read it without `path` for a list")?;
            let text = str::from_utf8(&file.data).ok().context("that file is not text")?;
            return Ok(abridge(text, MAX_FILE_BYTES).into_owned());
        }
        let files: String = skill.files.iter().map(|file| format!("\n- {}", file.path)).collect();
        let heading = if files.is_empty() { "" } else { "\n\nIts files:" };
        Ok(format!("{}\n\n{}{heading}{files}", skill.description, skill.body.trim_end()))
    }
}
