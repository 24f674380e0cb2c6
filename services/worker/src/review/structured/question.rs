//! The small questions of a structured review. Each is a file: an instruction, the answers that it allows,
//! and worked examples, which a server with a prompt cache reads only once.

use std::{collections::HashSet, sync::LazyLock};

use afterword_kit::json::mended;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{conversation::Entry, model::Request};

const MAX_ENTRIES: usize = 12;

macro_rules! questions {
    ($($name:ident = $file:literal;)+) => {$(
        pub(super) static $name: LazyLock<Question> =
            LazyLock::new(|| Question::new(include_str!(concat!("../../../prompts/questions/", $file))));
    )+};
}

questions! {
    KIND = "kind.json";
    FOCUS = "focus.json";
    OUTDATED = "outdated.json";
    TITLE = "title.json";
    WHEN = "when.json";
    REACH = "reach.json";
    SCOPE = "scope.json";
}

#[derive(Deserialize)]
pub(super) struct Question {
    instruction: String,
    /// The answer's one field.
    field: String,
    /// Empty allows any text.
    choices: Vec<String>,
    /// Each an input and its answer.
    examples: Vec<(String, String)>,
    #[serde(skip)]
    schema: String,
}

impl Question {
    fn new(file: &str) -> Self {
        #[expect(clippy::expect_used, reason = "the files are compiled in, and a test reads them")]
        let question: Self = serde_json::from_str(file).expect("a valid question");
        let answer = match &question.choices[..] {
            [] => json!({"type": "string"}),
            choices => json!({"type": "string", "enum": choices}),
        };
        let field = &question.field;
        let schema = json!({"type": "object", "properties": {field: answer}, "required": [field], "additionalProperties": false});
        Self { schema: schema.to_string(), ..question }
    }

    pub(super) fn request(&self, input: String) -> Request<'_> {
        let shown = self.examples.iter().flat_map(|(input, answer)| {
            [
                Entry::prompt(input),
                Entry::reply(format!("{{{}: {}}}", json!(self.field), json!(answer))),
            ]
        });
        let entries = shown.chain([Entry::prompt(input)]).collect();
        Request {
            system: &self.instruction,
            entries,
            schema: Some(&self.schema),
            ..Request::default()
        }
    }

    /// `None` unless the reply is an answer to this question.
    pub(super) fn read(&self, reply: &str) -> Option<String> {
        let answer =
            serde_json::from_str::<Value>(&mended(reply)).ok()?[&self.field].as_str()?.to_owned();
        (self.choices.is_empty() || self.choices.contains(&answer)).then_some(answer)
    }

    /// The first distinct entries of an answer that is a list. A small model may repeat itself until it is cut off.
    pub(super) fn read_list(&self, reply: &str) -> String {
        let answer =
            self.read(reply).or_else(|| self.read(&format!("{reply}\"}}"))).unwrap_or_default();
        let mut seen = HashSet::new();
        let entries = answer.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        Vec::from_iter(entries.filter(|entry| seen.insert(entry.to_lowercase())).take(MAX_ENTRIES))
            .join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Block;

    #[test]
    fn a_list_that_runs_in_circles_gives_each_entry_once() {
        let reply = format!("{{\"topics\": \"meals, {}", "recipes, Meals, ".repeat(50));
        assert_eq!(WHEN.read_list(&reply), "meals, recipes");
    }

    #[test]
    fn every_example_is_an_answer_that_the_review_can_read() {
        for question in [&KIND, &FOCUS, &OUTDATED, &TITLE, &WHEN, &REACH, &SCOPE] {
            let entries = question.request(String::new()).entries;
            let answers = entries.iter().filter_map(|entry| match entry {
                Entry::Reply(blocks) => match &blocks[..] {
                    [Block::Text { text, .. }] => question.read(text),
                    _ => None,
                },
                Entry::Prompt(_) => None,
            });
            assert!(answers.count() == question.examples.len() && !question.examples.is_empty());
        }
    }
}
