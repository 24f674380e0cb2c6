//! The `read_file` tool.

use std::num::NonZero;

use afterword_kit::{
    blob,
    text::{abridge, cut, preview},
};
use afterword_workspace::{Bounds, Error, Folder, Place, text};
use serde::Deserialize;

use super::{Handled, told};
use crate::{
    mcp::Output,
    tools::{
        outcome::Outcome,
        toolbox::{Tool, Toolbox, typed},
    },
    workspace::{Desk, TEMPORARY},
};

const DESCRIPTION: &str = "Read a text file or an image, or list a folder.";

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "path": { "type": "string" },
    "offset": { "type": "integer", "description": "The first line, from 1." },
    "limit": { "type": "integer", "description": "How many lines." }
  },
  "required": ["path"]
}"#;

const DEFAULT_LINES: usize = 2000;
/// As much as every provider takes.
const MAX_IMAGE_BYTES: usize = 5 << 20;

#[derive(Deserialize)]
struct Arguments {
    path: String,
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    limit: usize,
}

pub(super) fn tool() -> Tool {
    Tool {
        is_read_only: true,
        // It fits its own result, and says where that ends.
        answers_whole: true,
        ..Tool::new("read_file", DESCRIPTION, SCHEMA, |toolbox, given| {
            typed(given, |arguments| told(run(toolbox, arguments)))
        })
    }
}

async fn run(toolbox: &Toolbox<'_>, Arguments { path, offset, limit }: Arguments) -> Handled {
    let (desk, room) = (toolbox.setting.desk().await?, toolbox.result_room());
    let (folder, place) = desk.work(move |desk| locate(desk, &path)).await??;
    toolbox.permit_file(&place, String::new()).await?;
    let range = (offset.max(1), NonZero::new(limit).map_or(DEFAULT_LINES, NonZero::get));
    Ok(desk.work(move |desk| read(desk, &folder, &place, range, room)).await??)
}

fn locate(desk: &Desk, path: &str) -> Result<(Folder, Place), Error> {
    let (folder, path) = match path.strip_prefix(TEMPORARY) {
        Some(rest) => (desk.temporary()?, rest.trim_start_matches('/')),
        None => (desk.folder.clone(), path),
    };
    folder.locate(path).map(|place| (folder, place))
}

fn read(
    desk: &Desk,
    folder: &Folder,
    place: &Place,
    range: (usize, usize),
    room: usize,
) -> Result<Outcome, Error> {
    if let Ok(names) = folder.list(place) {
        return Ok(Outcome::Done(format!(
            "A folder with {} entries:\n{}",
            names.len(),
            abridge(&names.join("\n"), room)
        )));
    }
    let missing =
        || Error::Refused("there is no such file; search_files finds files by name".to_owned());
    let entry = folder
        .get(place.path(), Bounds::FILE_BYTES)?
        .filter(|entry| entry.is_file())
        .ok_or_else(missing)?;
    if let Some(text) = text::decode(&entry.data) {
        let lines = lines(&text, range, room)?;
        if folder.path() == desk.path() {
            desk.checkpoints(|checkpoints| {
                checkpoints.note_read(&desk.reader, place.path(), &entry)
            })?;
        }
        return Ok(Outcome::Done(lines));
    }
    let (name, bytes) = (
        preview(&place.path().file_name().unwrap_or_default().to_string_lossy(), 50),
        entry.data.len(),
    );
    match blob::attachment(name, entry.data) {
        Ok(image) if bytes <= MAX_IMAGE_BYTES => Ok(Outcome::Outside(Output {
            text: "An image.".to_owned(),
            images: vec![image],
            failed: false,
        })),
        Ok(_) => Err(Error::Refused(format!("that image has over {MAX_IMAGE_BYTES} bytes"))),
        Err(_) => Err(Error::Refused(format!(
            "its {bytes} bytes are neither text nor a PNG, JPEG, GIF or WebP image"
        ))),
    }
}

/// They have no numbers, which a model would copy into its edits.
fn lines(text: &str, (first, limit): (usize, usize), room: usize) -> Result<String, Error> {
    let total = text.lines().count();
    if total == 0 {
        return Ok("(The file is empty.)".to_owned());
    } else if first > total {
        return Err(Error::Refused(format!("that file ends at line {total}")));
    }
    let (mut shown, mut last) = (String::new(), first - 1);
    for line in text.lines().skip(first - 1).take(limit) {
        if shown.len() + line.len() >= room && last >= first {
            break;
        }
        shown.extend([
            cut(line, room),
            if line.len() > room { " [The rest of this line is left out.]\n" } else { "\n" },
        ]);
        last += 1;
    }
    Ok(match (first, last < total) {
        (1, false) => shown,
        (_, false) => format!("{shown}[Lines {first} to {last}, which is the last.]"),
        (_, true) => {
            format!("{shown}[Lines {first} to {last} of {total}. Go on with offset {}.]", last + 1)
        }
    })
}
