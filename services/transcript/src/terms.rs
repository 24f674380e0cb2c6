//! The index's terms for a message or a query, and the snippets that show a match. Pure.

use std::{collections::BTreeSet, ops::Range};

use afterword_kit::text::{cut, preview};
use afterword_knowledge::terms::{spans, term, terms};
use afterword_proto::v1::search_hit::Highlight;

const MAX_QUERY_TERMS: usize = 64;
const SNIPPET_BYTES: usize = 240;
const BYTES_BEFORE_MATCH: usize = 60;

/// A message's distinct terms, with spaces between.
pub(crate) fn of_message(text: &str) -> String {
    terms(text, false).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
}

/// The terms that a message must all have.
pub(crate) struct Query(BTreeSet<String>);

impl Query {
    pub(crate) fn new(text: &str) -> Self {
        Self(terms(text, true).take(MAX_QUERY_TERMS).collect())
    }

    /// Whether the index would find a message with this text.
    pub(crate) fn finds(&self, text: &str) -> bool {
        self.0.is_subset(&terms(text, false).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn joined(&self, quote: &str) -> String {
        self.0.iter().map(|term| format!("{quote}{term}{quote}")).collect::<Vec<_>>().join(" ")
    }

    /// One line from around the first match, and the matches in it.
    pub(crate) fn snippet(&self, text: &str) -> (String, Vec<Highlight>) {
        let first = self.matches(text).next().map_or(0, |span| span.start);
        let start = text.ceil_char_boundary(first.saturating_sub(BYTES_BEFORE_MATCH));
        let shown = cut(&text[start..], SNIPPET_BYTES);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        let (before, after) = (mark(start > 0), mark(start + shown.len() < text.len()));
        let snippet = format!("{before}{}{after}", preview(shown, usize::MAX));

        let mut highlights: Vec<Highlight> = Vec::new();
        for span in self.matches(&snippet) {
            let [start, end] = [span.start, span.end].map(|at| at.try_into().unwrap_or(u32::MAX));
            match highlights.last_mut() {
                Some(last) if start <= last.end => last.end = last.end.max(end),
                _ => highlights.push(Highlight { start, end }),
            }
        }
        (snippet, highlights)
    }

    fn matches(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        spans(text, false).filter(move |span| self.0.contains(&term(&text[span.clone()])))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn finds(query: &str, text: &str) -> bool {
        let indexed = of_message(text);
        Query::new(query).0.iter().all(|term| indexed.split(' ').any(|known| known == term))
    }

    #[test]
    fn whole_words_and_runs_of_unspaced_scripts_are_found() {
        assert!(finds("CAFE noir", "Un café, très noir") && finds("ｒｕｓｔ", "用Rust写"));
        assert!(finds("lodz soren STRASSE", "Łódź søren Straße") && finds("محمد", "مُحَمَّد"));
        assert!(finds("台北", "我住在台北市") && finds("北", "台北") && finds("서울", "서울에서"));
        assert!(finds("❤️", "I ❤ it") && finds("ค้น", "การค้นหา"));
        assert!(!finds("cat", "catalogue") && !finds("北台", "台北") && !finds("かき", "がき"));
    }

    #[test]
    fn a_snippet_is_a_marked_line_from_around_the_match() {
        let text = format!("{}\n我住在台北市。{}", "a ".repeat(100), "b ".repeat(200));
        let (snippet, highlights) = Query::new("台北市").snippet(&text);
        assert!(snippet.starts_with('…') && snippet.ends_with('…') && !snippet.contains('\n'));
        let [Highlight { start, end }] = highlights[..] else { panic!("{highlights:?}") };
        assert_eq!(&snippet[start as usize..end as usize], "台北市");
    }

    #[test]
    fn snippets_are_linear() {
        afterword_linear::check(|text| Query::new("word800 台").snippet(text));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_finds_itself_and_gives_no_syntax(text in any::<String>()) {
            prop_assert!(finds(&text, &text));
            let query = Query::new(&text);
            prop_assert!(query.0.iter().flat_map(|t| t.chars()).all(|c| !c.is_ascii() || c.is_ascii_alphanumeric()));
            let (snippet, highlights) = query.snippet(&text);
            prop_assert!(highlights.iter().all(|h| snippet.get(h.start as usize..h.end as usize).is_some()));
        }
    }
}
