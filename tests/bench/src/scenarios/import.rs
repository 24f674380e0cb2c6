//! Imports of large histories, by the command that a user runs.

use std::{
    fs::File,
    io::{BufWriter, Seek, Write},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{lab::Lab, meter::kernel_bytes, rows::Figure};

const TURNS_PER_CONVERSATION: usize = 10;
/// Of the corpus's messages.
const REPLY_LENGTH: usize = 12;
const RESULT_LENGTH: usize = 40;
const TURNS_PER_COMPACTION: usize = 20;
const READING_INTERVAL: Duration = Duration::from_millis(5);

/// About half of a real export is the fields around the texts.
pub(super) async fn export(lab: &Lab, row: &str, megabytes: usize) -> Result<Vec<Figure>> {
    let conversation = |number: usize, file: &mut BufWriter<File>| {
        let mut mapping = json!({"0": {"parent": null, "message": null}});
        for place in 1..=2 * TURNS_PER_CONVERSATION {
            let (role, length) =
                if place % 2 == 1 { ("user", 1) } else { ("assistant", REPLY_LENGTH) };
            let content = json!({"content_type": "text", "parts": [text(lab, number * 100 + place * 5, length)]});
            let metadata = json!({"model_slug": "m", "content_references": vec![json!({"type": "hidden", "url": "https://example.org/a/page"}); 20]});
            let message = json!({"author": {"role": role}, "create_time": 1_700_000_000 + number + place, "content": content, "metadata": metadata});
            mapping[place.to_string()] =
                json!({"parent": (place - 1).to_string(), "message": message});
        }
        let leaf = (2 * TURNS_PER_CONVERSATION).to_string();
        let whole = json!({"id": format!("c{number}"), "title": "A title", "current_node": leaf, "mapping": mapping});
        write!(file, "{}{whole}", if number == 0 { "[" } else { "," })?;
        Ok(2 * TURNS_PER_CONVERSATION)
    };
    measure(lab, row, ("chatgpt", megabytes), conversation, "]").await
}

/// Each compaction repeats all prompts before it, as Codex's do.
pub(super) async fn rollout(lab: &Lab, row: &str, megabytes: usize) -> Result<Vec<Figure>> {
    let said = |role: &str, text: String| json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]});
    let turn = |number: usize, file: &mut BufWriter<File>| {
        let (prompt, call_id) = (text(lab, number, 1), format!("call_{number}"));
        let mut rows =
            Vec::from_iter((number == 0).then(|| ("session_meta", json!({"id": "long"}))));
        rows.extend([
            ("response_item", said("user", prompt.clone())),
            ("event_msg", json!({"type": "user_message", "message": prompt})),
            ("response_item", json!({"type": "function_call", "call_id": call_id, "name": "shell", "arguments": "{}"})),
            ("response_item", json!({"type": "function_call_output", "call_id": call_id, "output": text(lab, number * 7, RESULT_LENGTH)})),
            ("response_item", said("assistant", text(lab, number * 3, REPLY_LENGTH))),
        ]);
        let compacts = (number + 1).is_multiple_of(TURNS_PER_COMPACTION);
        rows.extend(compacts.then(|| {
            let history =
                Vec::from_iter((0..=number).map(|earlier| said("user", text(lab, earlier, 1))));
            (
                "compacted",
                json!({"message": text(lab, number, REPLY_LENGTH), "replacement_history": history}),
            )
        }));
        for (kind, payload) in rows {
            writeln!(
                file,
                r#"{{"timestamp":"2025-01-01T00:00:00Z","type":"{kind}","payload":{payload}}}"#
            )?;
        }
        Ok(4 + usize::from(compacts))
    };
    measure(lab, row, ("codex", megabytes), turn, "").await
}

fn text(lab: &Lab, first: usize, messages: usize) -> String {
    Vec::from_iter(lab.corpus.span(first, messages)).join(" ")
}

/// `piece` writes one more, and gives how many messages that has.
async fn measure(
    lab: &Lab,
    row: &str,
    (source, megabytes): (&str, usize),
    piece: impl Fn(usize, &mut BufWriter<File>) -> Result<usize>,
    end: &str,
) -> Result<Vec<Figure>> {
    let saved = tempfile::NamedTempFile::new_in(lab.scratch())?;
    let (mut file, mut messages) = (BufWriter::new(saved.reopen()?), 0);
    let bytes = lab.size(megabytes * 1_000_000, 300_000) as u64;
    for number in 0.. {
        messages += piece(number, &mut file)?;
        if file.stream_position()? >= bytes {
            break;
        }
    }
    write!(file, "{end}")?;
    file.into_inner()?.sync_all()?;

    let (server, _) = lab.start().await?;
    let began = Instant::now();
    let (totals, client) = run(server.client(), source, saved.path()).await?;
    let seconds = began.elapsed().as_secs_f64();
    ensure!(totals["messages"] == messages, "{messages} messages gave {totals}");
    let own = server.processes().0.into_iter().map(peak).sum::<Result<f64>>()?;
    Ok(vec![
        Figure::new(row, bytes as f64 / 1e6 / seconds)
            .with_note(format!("{messages} messages in {seconds:.0} s")),
        Figure::new(&format!("{row}-memory"), client + own)
            .with_note(format!("{:.0} MiB of it the command's", client / f64::from(1 << 20))),
    ])
}

/// Its totals, and its peak at the last reading before it ended.
async fn run(
    mut command: tokio::process::Command,
    source: &str,
    path: &Path,
) -> Result<(Value, f64)> {
    let child =
        command.args(["import", source, "--json"]).arg(path).stdout(Stdio::piped()).spawn()?;
    let (id, mut highest) = (child.id().context("it has ended")?, 0.0);
    let mut ended = Box::pin(child.wait_with_output());
    let output = loop {
        highest = peak(id).unwrap_or(highest);
        if let Ok(output) = tokio::time::timeout(READING_INTERVAL, &mut ended).await {
            break output?;
        }
    };
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    Ok((serde_json::from_slice::<Value>(&output.stdout)?["totals"].take(), highest))
}

fn peak(process: u32) -> Result<f64> {
    kernel_bytes(&format!("/proc/{process}/status"), "VmHWM:")
}
