//! `afterword memory`.

use afterword_client::{
    v1::*,
    wording::{evidence_lines, indented, origin},
};
use anyhow::{Result, ensure};

use super::Remote;
use crate::{
    args,
    args::{MemoryAction, Target},
    output,
};

pub(super) async fn run(remote: &Remote, args: args::Memory) -> Result<()> {
    let profile = remote.profile();
    let put = match args.action.unwrap_or(MemoryAction::List) {
        MemoryAction::List => return list(remote).await,
        MemoryAction::Add { content, target } => {
            let target = match target {
                Target::User => MemoryTarget::User,
                Target::Notes => MemoryTarget::Notes,
            };
            PutMemoryRequest { profile, content, target: target.into(), ..Default::default() }
        }
        MemoryAction::Edit { id, content } => {
            ensure!(!id.is_empty(), "the id is empty; `afterword memory` lists them");
            PutMemoryRequest { profile, memory_id: id, content, ..Default::default() }
        }
        MemoryAction::Delete { id, erase } => {
            let request =
                DeleteMemoryRequest { profile, memory_id: id.clone(), erase, ..Default::default() };
            let deleted = remote.client.knowledge().delete_memory(request).await?.into_inner();
            let verb = if erase { "Erased" } else { "Deleted" };
            return remote.output.item(&deleted, |_| format!("{verb} memory {id}"));
        }
    };
    let memory = remote.client.knowledge().put_memory(put).await?.into_inner().memory;
    remote.output.item(&memory.unwrap_or_default(), describe)
}

async fn list(remote: &Remote) -> Result<()> {
    let fetch = async |page_size, page_token| {
        let request = ListMemoriesRequest { profile: remote.profile(), page_size, page_token };
        let page = remote.client.knowledge().list_memories(request).await?.into_inner();
        Ok((page.memories, page.next_page_token))
    };
    if remote.print_list(0, fetch, describe).await? == 0 {
        output::note("No memories yet; `afterword refine` learns them from a conversation.");
    }
    Ok(())
}

fn describe(memory: &Memory) -> String {
    let target = if memory.target() == MemoryTarget::Notes { "notes" } else { "user" };
    let mut lines = vec![indented(&memory.content)];
    lines.extend(evidence_lines(&memory.evidence));
    lines.push(format!("  {}", origin(memory.author(), memory.updated_at, &memory.changeset_id)));
    lines.push(format!("  id: {} ({target}, version {})", memory.memory_id, memory.version));
    lines.join("\n")
}
