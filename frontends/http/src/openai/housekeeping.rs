//! Tells the requests that a chat app makes for itself, for titles, tags or suggestions, from what a person says. Pure.
//!
//! A person's message that is taken for one is not stored, so each mark is an app's own wording.

use afterword_kit::text::cut;

use super::{exchange::marks, labels::Labels, question::Question};

/// Every mark is this near to its text's start.
const HEAD_BYTES: usize = 400;

/// A text has to have both parts of one, in lower case.
const MARKS: [(&str, &str); 12] = [
    // Open WebUI. Its prompt for answering from documents begins alike, and has none of these.
    ("### task:", "title"),
    ("### task:", "tags"),
    ("### task:", "follow-up"),
    ("### task:", "chat history"),
    ("### task:", "autocompletion"),
    ("### task:", "image generation"),
    ("generate a concise, 3-5 word title", "chat history"),
    ("create a concise, 3-5 word", "title"),
    // LibreChat.
    ("5-word-or-less title", "conversation"),
    ("analyze this conversation and provide:", "title"),
    // NextChat.
    ("generate a four to five word title", "conversation"),
    // Chatbox.
    ("based on the chat history", "give this conversation a name"),
];

/// Nobody types a system message in the course of a chat, so there a looser mark will do.
const ORDERS: [&str; 5] = ["generate a", "generates", "create a", "summarize the", "write a"];
const TITLES: [&str; 6] = [
    "short title",
    "concise title",
    "chat title",
    "conversation title",
    "into a title",
    "title for this conversation",
];

pub(super) fn is_in(question: &Question) -> bool {
    let [prompt, system] = [&question.prompt.text, &question.instructions]
        .map(|text| cut(text.trim_start(), HEAD_BYTES).to_lowercase());
    let has_any = |text: &str, marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
    let is_marked =
        |text: &str| MARKS.iter().any(|(one, other)| text.contains(one) && text.contains(other));
    // Other people begin with "### Task:" too, and do not enclose a chat.
    let is_persons = prompt.starts_with("### task:")
        && !has_any(&question.prompt.text, &["<chat_history>", "<text>"])
        && !prompt.contains("chat history");
    is_marked(&prompt) && !is_persons
        || is_marked(&system) && !system.starts_with("### task:")
        || question.history.is_empty()
            && has_any(&system, &ORDERS)
            && has_any(&system, &TITLES)
            && has_any(&system, &["conversation", "chat"])
}

/// Open WebUI's own requests are a lone prompt that is not streamed, under the chat's name. Taken for an edit of the
/// first prompt, one would hide the whole chat.
pub(super) fn may_be_about_a_chat(labels: &Labels, question: &Question) -> bool {
    let sends_all = labels.name.as_ref().is_some_and(|name| name.sends_all);
    sends_all && question.history.is_empty() && !question.is_streamed
}

pub(super) fn quotes(prompt: &str, preview: &str) -> bool {
    let [prompt, start] =
        [prompt, preview.trim_end_matches('…')].map(|text| String::from_iter(marks(text)));
    !start.is_empty() && prompt.contains(&start) && !prompt.starts_with(&start)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_person_who_asks_for_a_title_is_no_app() {
        for (system, prompt, expected) in [
            (
                "",
                "### Task:\nGenerate 1-3 broad tags.\n<chat_history>\nUSER: hi\n</chat_history>",
                true,
            ),
            ("", "Please generate a four to five word title summarizing our conversation.", true),
            (
                "You will generate a short title from the first message of a conversation.",
                "I keep bees",
                true,
            ),
            (
                "",
                "### Task:\nRespond to the user query using the provided context.\n<context>a</context>",
                false,
            ),
            ("", "### Task:\nFind a title and tags for my post on bees.", false),
            ("", "Give me a short title for this conversation between two bees.", false),
            ("You are a helpful chat assistant.", "Generate a concise title for my essay.", false),
        ] {
            let body = json!({"messages": [{"role": "system", "content": system}, {"role": "user", "content": prompt}]});
            assert_eq!(
                is_in(&Question::parse(body.to_string().as_bytes()).unwrap()),
                expected,
                "{prompt}"
            );
        }
    }
}
