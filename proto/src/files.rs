//! What a mutator of history did to a workspace's files, in words for the server's commands and for frontends.

use crate::v1::{EditTurnResponse, IrreversibleCall, RedoResponse, RetryResponse, UndoResponse};

const MAX_NAMED: usize = 20;

macro_rules! about_files {
    ($($response:ty),+) => {$(
        impl $response {
            /// Lines that each begin with a line break, so that it can follow any sentence. Empty if there is nothing to say.
            pub fn about_files(&self) -> String {
                about_files(&self.restored_files, &self.conflicts, &self.irreversible_calls, &self.copies)
            }
        }
    )+};
}

about_files!(UndoResponse, RedoResponse, EditTurnResponse, RetryResponse);

fn about_files(
    restored: &[String],
    conflicts: &[String],
    calls: &[IrreversibleCall],
    copies: &String,
) -> String {
    let calls = calls.iter().map(|call| format!("{} {}: {}", call.tool, call.summary, call.why));
    let lists = [
        ("Put back or removed", restored),
        ("Left alone, as changed by someone else or not writable", conflicts),
        ("Not taken back", &Vec::from_iter(calls)),
        (
            "If you saved one of them while a command ran, your version is in",
            std::slice::from_ref(copies),
        ),
    ];
    let mut text = String::new();
    for (heading, items) in
        lists.into_iter().filter(|(_, items)| items.iter().any(|item| !item.is_empty()))
    {
        text.push_str(&format!("\n{heading}:"));
        text.extend(
            items
                .iter()
                .take(MAX_NAMED)
                .map(|item| format!("\n  {}", item.replace(char::is_control, " "))),
        );
        text.extend(
            (items.len() > MAX_NAMED).then(|| format!("\n  and {} more", items.len() - MAX_NAMED)),
        );
    }
    text
}
