//! Hermes Agent's homes, databases and exports.

mod carried;
mod conversation;
mod copies;
mod home;
mod images;
mod lineage;
mod row;
mod source;

use std::path::Path;

use anyhow::Result;

pub use self::home::{Home, Skills, memories};
use self::{home::DATABASE, source::Source};
use super::Sink;

pub async fn read(sink: &mut impl Sink, file: &Path) -> Result<()> {
    let (mut source, mut headers) = Source::open(file, sink).await?;
    let home = file.parent().filter(|folder| folder.join(DATABASE).exists());
    lineage::mark_subagents(&mut headers);
    for chain in lineage::chains(&headers) {
        let subject = format!("{}, session {}", file.display(), chain[0].id);
        let outcome = Box::pin(conversation::read(sink, &mut source, &chain, &subject, home)).await;
        sink.go_on(&subject, outcome)?;
    }
    source.close().await
}
