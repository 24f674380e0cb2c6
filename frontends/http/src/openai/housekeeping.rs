//! Tells the requests that a chat app makes for itself, for titles, tags or suggestions, from what a person says. Pure.
//!
//! A person's message that is taken for one is not stored, so each mark is an app's own wording.

use afterword_kit::text::cut;

use super::{labels::Labels, question::Question};

/// Every mark is this near to its text's start.
const HEAD_BYTES: usize = 400;

/// In lower case.
const MARKS: [&str; 9] = [
    // Open WebUI.
    "a concise, 3-5 word title with an emoji",
    "a concise, 3-5 word phrase as a header for the following query",
    "your task is to reflect the speaker's likely facial expression",
    "you have been provided with a set of responses from various models",
    // LibreChat.
    "concise, 5-word-or-less title for the conversation",
    "analyze this conversation and provide:\n1. the detected language",
    "write a concise title for this conversation in the detected language",
    // NextChat.
    "generate a four to five word title summarizing our conversation",
    // Chatbox.
    "based on the chat history, give this conversation a name",
];

/// A system message that opens by ordering a chat's title is an app's, in any words.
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
    // Other people begin with "### Task:" too, and do not enclose a chat.
    let is_open_webuis = prompt.starts_with("### task:")
        && (question.prompt.text.contains("</chat_history>")
            || prompt.contains("autocompletion system"));
    let opening = system.split(['.', '\n']).next().unwrap_or_default();
    let orders_a_title = has_any(opening, &ORDERS)
        && has_any(opening, &TITLES)
        && has_any(opening, &["conversation", "chat"]);
    has_any(&prompt, &MARKS)
        || question.history.is_empty()
            && (is_open_webuis || orders_a_title || has_any(&system, &MARKS))
}

/// Open WebUI's own requests are a lone prompt that is not streamed, under the chat's name. Taken for an edit of the
/// first prompt, one would hide the whole chat.
pub(super) fn may_be_about_a_chat(labels: &Labels, question: &Question) -> bool {
    labels.is_from_open_webui() && question.history.is_empty() && !question.is_streamed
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
            ("", "Create a concise, 3-5 word title for my essay on bees", false),
            ("", "Hi.\n### Task: fix the page title", false),
            ("You are my editor.\n### Task: suggest a title", "I keep bees", false),
            ("You are a chat assistant. When asked, write a short title.", "I keep bees", false),
        ] {
            let body = json!({"messages": [{"role": "system", "content": system}, {"role": "user", "content": prompt}]});
            assert_eq!(
                is_in(&Question::parse(body.to_string().as_bytes(), false).unwrap()),
                expected,
                "{prompt}"
            );
        }
    }
}
