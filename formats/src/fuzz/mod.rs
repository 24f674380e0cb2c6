//! No damaged file makes a reader panic, and what it does read can be stored.

use std::{collections::HashSet, fs, path::Path};

use afterword_fuzz::{fuzz, fuzz_text};
use afterword_proto::v1::{ImportSessionRequest, Message};
use anyhow::Result;

use crate::{
    history::{Conversation, Entry, Kind, Sink, chatgpt, claude, claude_code, codex, openai},
    mcp::{
        self,
        variables::{Bare, Variables},
    },
    skill_folder, text_file,
};

/// The role of each message, and the start of each complaint.
#[derive(Default)]
struct Shape(Vec<String>);

impl Sink for Shape {
    type Upload = ();

    async fn begin(&mut self, _: ImportSessionRequest) -> Result<()> {
        Ok(())
    }

    async fn add(&mut self, (): &mut (), message: Message) -> Result<()> {
        let year_10_000 = 253_402_300_800;
        assert!(
            message.created_at.is_none_or(|time| time.seconds < year_10_000 && time.nanos >= 0)
        );
        self.0.push(format!("{}{}", message.role, message.rewound));
        Ok(())
    }

    async fn finish(&mut self, (): ()) -> Result<()> {
        Ok(())
    }

    /// An import is resumed by its messages' ids.
    async fn take(&mut self, mut conversation: Conversation<'_>, _: u64) -> Result<()> {
        let mut read = || {
            let message = |entry| match entry {
                Ok(Entry::Message(message) | Entry::Summary(message)) => Some(Ok(message)),
                Ok(Entry::Loss(_)) => None,
                Err(error) => Some(Err(error)),
            };
            conversation.entries().filter_map(message).collect::<Result<Vec<_>>>()
        };
        let (messages, mut ids) = (read()?, HashSet::new());
        assert_eq!(messages, read()?);
        for message in messages {
            assert!(!message.external_id.is_empty() && ids.insert(message.external_id.clone()));
            self.add(&mut (), message).await?;
        }
        Ok(())
    }

    fn progress(&mut self, _: u64, _: u64) {}

    fn skip(&mut self, _: &str, why: &str) {
        self.tally(why);
    }

    fn tally(&mut self, what: &str) {
        self.0.push(what.chars().take(12).collect());
    }

    fn go_on(&mut self, _: &str, outcome: Result<()>) -> Result<()> {
        outcome.unwrap_or_else(|error| self.tally(&error.to_string()));
        Ok(())
    }
}

fn history(name: &str, sample: &str, read: impl AsyncFn(&mut Shape, &Path) -> Result<()>) {
    let folder = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    fuzz(name, &[sample], |bytes| {
        let (path, mut shape) = (folder.path().join(name), Shape::default());
        fs::write(&path, bytes).unwrap();
        Kind::of(&path);
        runtime.block_on(read(&mut shape, &path)).map_err(|error| error.to_string())?;
        let has_message = shape.0.iter().any(|shown| shown.ends_with("false"));
        if has_message { Ok(shape.0.concat()) } else { Err(shape.0.concat()) }
    });
}

#[test]
fn a_chatgpt_export() {
    history("chatgpt.json", include_str!("chatgpt.json"), async |sink, path| {
        chatgpt::read(sink, path).await
    });
}

#[test]
fn a_claude_export() {
    history("claude.json", include_str!("claude.json"), async |sink, path| {
        claude::read(sink, path).await
    });
}

#[test]
fn a_claude_code_transcript() {
    history("claude-code.jsonl", include_str!("claude-code.jsonl"), async |sink, path| {
        claude_code::read(sink, &claude_code::find(path)?[0]).await
    });
}

#[test]
fn a_codex_rollout() {
    history("rollout-codex.jsonl", include_str!("codex.jsonl"), async |sink, path| {
        codex::read(sink, &codex::find(path)?[0]).await
    });
}

#[test]
fn openai_messages() {
    history("openai.jsonl", include_str!("openai.jsonl"), async |sink, path| {
        openai::read(sink, path).await
    });
}

#[test]
fn front_matter() {
    let samples = [
        "---\nname: tea\ndescription: Brews tea: green # or black\nlicense: 'MIT'\nallowed-tools: [Read, Bash(ls:*)]\n---\nBody.\n",
        "---\r\nname: Tea Time\r\ndescription: >-\r\n  Brews\r\n  tea.\r\nmetadata:\r\n  a: &x {b: [1, \"c\"]}\r\n  d: *x\r\nversion: 1.0\r\n---\r\n",
    ];
    fuzz_text("front matter", &samples, |text| {
        let skill = skill_folder::parse(text, "folder", &mut Vec::new())
            .map_err(|error| format!("{error:#}"))?;
        let again =
            skill_folder::parse(&skill_folder::render(&skill), "folder", &mut Vec::new()).unwrap();
        assert_eq!(
            (&again.name, &again.description, &again.body),
            (&skill.name, &skill.description, &skill.body)
        );
        Ok(skill.metadata.into_keys().collect())
    });
}

#[test]
fn mcp_configs() {
    let json = r#"{"inputs": [{"id": "k", "default": "x"}], "mcp": {"excluded": ["c"]}, // A comment.
        "mcpServers": {
            "a": {"command": "${workspaceFolder}/a", "args": ["${HOME:-x}", 1, "${input:k}"], "env": {"A": "$B"}, "timeout": 5000, "cwd": "~/a"},
            "b": {"type": "http", "url": "https://a.example/${env:PATH}", "headers": {"A": "b"}, "includeTools": ["x(y)"], "disabled": false,},
        }}"#;
    let toml = "[mcp_servers.a]\ncommand = \"a\"\nargs = [\"b\"]\nstartup_timeout_sec = 1.5\ntool_timeout_sec = 2\ndisabled_tools = [\"x\"]\nenv = { A = \"b\" }\n";
    let folder = tempfile::tempdir().unwrap();
    for (name, sample) in [("mcp.json", json), ("mcp.toml", toml)] {
        fuzz_text(name, &[sample], |text| {
            let path = folder.path().join(name);
            fs::write(&path, text).unwrap();
            let listed =
                mcp::file::read(&path, text_file::read).map_err(|error| format!("{error:#}"))?;
            let use_all = |mcp::file::Listed { entry, origin }| {
                let (entry, variables) = (
                    entry?,
                    Variables {
                        origin: &origin,
                        environment: &|name| Some(format!("${{{name}}}")),
                        from_file: Default::default(),
                        data_folder: &|| Ok("/data".into()),
                    },
                );
                let _ = (
                    entry.call_timeout(),
                    entry.startup_timeout(),
                    entry.forbidden_tools().count(),
                );
                let _ = (
                    entry.only_tools().map(Iterator::count),
                    variables.expand(text, Bare::Filled),
                    variables.expand_path(text),
                );
                entry.check_keys().and(entry.target().map(drop))
            };
            Ok(listed
                .into_values()
                .filter_map(|one| use_all(one).err())
                .map(|error| error.to_string())
                .collect())
        });
    }
}

#[test]
fn env_files() {
    fuzz_text(".env", &["# A comment.\nexport A=b # c\nB=\"d\\n\ne\"\nC='f'\n"], |text| {
        Ok(mcp::env_file::parse(text).map_err(|error| error.to_string())?.len().to_string())
    });
}
