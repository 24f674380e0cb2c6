//! The small questions of a second opinion and of a structured review, as a scripted model sees them.

use serde_json::{Value, json};

use super::{Reply, Request};

/// Each by a field or a choice that no later one's answer has.
const MARKS: [(&str, &str); 22] = [
    ("besides", "\"besides\":{"),
    ("speaker", "\"borrowed\""),
    ("game", "\"earnest\""),
    ("quit", "\"quit\":{"),
    ("ending", "\"milestone\""),
    ("alone", "\"needs\":{"),
    ("sentence", "\"chat\""),
    ("routine", "\"routine\""),
    ("kind", "\"bio\""),
    ("support", "\"person\":{"),
    ("standing", "\"question\":{"),
    ("instead", "\"things\":{"),
    ("overtaken", "\"untrue\""),
    ("compare", "\"changed\""),
    ("which", "\"meant\":{"),
    ("facts", "\"wish\":{"),
    ("split", "\"facts\":{"),
    ("steps", "\"title\":{"),
    ("when", "\"topics\":{"),
    ("reach", "\"medical\""),
    ("scope", "\"project\""),
    ("skill", "\"account\":{"),
];

impl Request {
    /// The name of the question that it asks, in either of OpenAI's dialects.
    pub fn question(&self) -> Option<&'static str> {
        let schemas = ["/response_format/json_schema/schema", "/text/format/schema"];
        let schema = schemas.iter().find_map(|path| self.body.pointer(path))?.to_string();
        let named = MARKS.iter().find(|(_, mark)| schema.contains(mark)).map(|(name, _)| *name);
        named.or(Some(if self.input("Topic").is_empty() { "job" } else { "focus" }))
    }

    /// Empty if the question has none of this name.
    pub fn input(&self, name: &str) -> String {
        let given =
            self.last_text().lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        given.map(|text| serde_json::from_str(text).unwrap()).unwrap_or_default()
    }

    /// An answer that takes each of the user's sentences that begins with "I" for a fact, agrees with each proposal, and
    /// finds that none bears on another.
    pub fn agreeable_answer(&self) -> Option<Value> {
        Some(match self.question()? {
            "facts" => {
                let said = self.input("The user wrote");
                let sentences = said.split_inclusive('.').map(str::trim);
                let facts: Vec<_> =
                    sentences.filter(|sentence| sentence.starts_with("I ")).collect();
                json!({"facts": facts, "wish": "nothing"})
            }
            "support" => json!({"person": "user", "time": "lasting", "verdict": "yes"}),
            "besides" | "speaker" => json!({"verdict": "own"}),
            "split" => json!({"facts": [self.input("Note")]}),
            "ending" => json!({"kind": "lasting"}),
            "when" => json!({"topics": ""}),
            "compare" => json!({"verdict": "separate"}),
            "standing" | "overtaken" => json!({"verdict": "holds"}),
            "instead" => json!({"verdict": "also"}),
            "kind" => json!({"verdict": "bio"}),
            "routine" => json!({"verdict": "once"}),
            "game" => json!({"verdict": "earnest"}),
            "sentence" => json!({"kind": "chat"}),
            "reach" => json!({"verdict": "other"}),
            "scope" => json!({"verdict": "person"}),
            "job" | "quit" => json!({"verdict": "no"}),
            _ => json!({"verdict": "yes"}),
        })
    }
}

impl Reply {
    /// [`Request::agreeable_answer`], and "Done." to all else.
    pub fn agreeable(request: &Request) -> Self {
        Self::text(
            &request.agreeable_answer().map_or("Done.".to_owned(), |answer| answer.to_string()),
        )
    }
}
