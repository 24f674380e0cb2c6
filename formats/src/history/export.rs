//! A service's data export: lists of conversations, of which one at a time is held.

use std::path::Path;

use anyhow::{Context, Result};

use super::{
    Conversation, Sink,
    bundle::{Bundle, Member},
    object::Object,
};

/// Reads one conversation. The bundle has the files that it refers to.
pub(super) type Reader = for<'a> fn(&Object<'a>, &'a mut Bundle) -> Result<Conversation<'a>>;

pub(super) async fn read(sink: &mut impl Sink, path: &Path, reader: Reader) -> Result<()> {
    // A ZIP gives one file at a time, and a conversation's images are read in the middle of its list.
    let (mut lists, mut uploads) = (Bundle::open(path)?, Bundle::open(path)?);
    let members = lists.conversations()?;
    sink.progress(members.iter().map(|member| member.size).sum(), 0);
    for member in &members {
        let outcome = read_list(sink, &mut lists, member, &mut uploads, reader).await;
        sink.go_on(&member.name, outcome)?;
    }
    Ok(())
}

async fn read_list(
    sink: &mut impl Sink,
    lists: &mut Bundle,
    member: &Member,
    uploads: &mut Bundle,
    reader: Reader,
) -> Result<()> {
    let (mut values, mut offset) = (lists.values(member)?, 0);
    for number in 1.. {
        let Some(found) = values.next()? else { break };
        let bytes = values.offset() - std::mem::replace(&mut offset, values.offset());
        let import = async {
            let text = found.text?;
            let object = Object::parse(&text)?;
            let name = object.any_text(&["id", "conversation_id", "uuid"]);
            let conversation = reader(&object, uploads)
                .with_context(|| format!("`{}`", afterword_kit::text::preview(&name, 60)))?;
            sink.take(conversation, bytes).await
        };
        let outcome = import.await;
        sink.go_on(&format!("{}, conversation {number}", member.name), outcome)?;
    }
    Ok(())
}
