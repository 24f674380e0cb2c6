//! A file that `afterword export` printed. It is stored whole or not at all.

use std::path::Path;

use afterword_client::{Reason, v1::ImportSessionRequest};
use anyhow::{Context, Result, ensure};
use prost_reflect::DynamicMessage;

use super::{
    Importer,
    files::{self, Lines},
    upload,
};
use crate::output;

pub(super) async fn import(importer: &mut Importer, path: &Path) -> Result<()> {
    let (mut lines, mut pieces) = (Lines::open(path)?, Vec::new());
    while let Some(line) = lines.next()? {
        let piece = line.and_then(|line| {
            let (descriptor, mut json) = (
                output::descriptor::<ImportSessionRequest>()?,
                serde_json::Deserializer::from_str(&line),
            );
            Ok(DynamicMessage::deserialize(descriptor, &mut json)
                .map_err(|error| files::in_line(&error))?
                .transcode_to()?)
        });
        let piece: ImportSessionRequest =
            piece.with_context(|| format!("line {} is not part of an export", lines.place.line))?;
        pieces.push(ImportSessionRequest { profile: importer.profile.clone(), ..piece });
    }
    let announced = pieces.first().and_then(|first| first.extras.as_ref()?.message_count);
    ensure!(announced.is_some(), "it does not begin as an export does");
    if let Some(client) = &importer.client {
        match upload::store(client, pieces).await {
            Err(error) if error.reason == Some(Reason::SessionExists) => {
                importer
                    .report
                    .skip(&path.display().to_string(), "the profile has a session with its id");
                return Ok(());
            }
            outcome => drop(outcome?),
        }
    }
    importer.report.totals.sessions += 1;
    importer.report.totals.messages += announced.unwrap_or_default();
    Ok(())
}
