//! A file that `afterword export` printed. It is stored whole or not at all.

use std::path::Path;

use afterword_client::{Reason, v1::ImportSessionRequest};
use afterword_formats::text_file::Lines;
use anyhow::{Context, Result, ensure};

use super::{Importer, batch};
use crate::output;

pub(super) async fn import(importer: &mut Importer, path: &Path, is_alone: bool) -> Result<()> {
    let (mut lines, mut pieces) = (Lines::open(path)?, Vec::new());
    while let Some(line) = lines.next_line()? {
        let piece = line.and_then(|line| output::from_json(&line));
        let piece: ImportSessionRequest =
            piece.with_context(|| format!("line {} is not part of an export", lines.place.line))?;
        pieces.push(ImportSessionRequest { profile: importer.profile.clone(), ..piece });
    }
    let announced = pieces.first().and_then(|first| first.extras.as_ref()?.row_count);
    ensure!(announced.is_some(), "it does not begin as an export does");
    if let Some(client) = &importer.client {
        let (file, mut lost_model) = (path.display().to_string(), None);
        let mut outcome = batch::store(client, pieces.clone()).await;
        if outcome.as_ref().is_err_and(|error| error.reason == Some(Reason::ModelNotConfigured)) {
            lost_model = pieces.first().map(|first| first.model.clone());
            pieces.iter_mut().for_each(|piece| piece.model.clear());
            outcome = batch::store(client, pieces).await;
        }
        match outcome {
            Err(error) if error.reason == Some(Reason::SessionExists) => {
                match is_alone {
                    true => importer.report.skip(&file, "the profile has a session with its id"),
                    false => importer.report.tally("sessions whose id the profile has"),
                }
                return Ok(());
            }
            outcome => drop(outcome?),
        }
        if let Some(model) = lost_model {
            importer.report.skip(
                &format!("the model of {file}"),
                &format!("`{model}` is not configured, so the session gets the default model; `/model NAME` changes it"),
            );
        }
    }
    importer.report.totals.sessions += 1;
    importer.report.totals.messages += announced.unwrap_or_default();
    Ok(())
}
