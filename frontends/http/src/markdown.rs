//! Markdown for the page, as steps from which that builds its elements. No HTML is made, so none can get through.
//!
//! A step is a text, `null` to close an element, or an object that opens one by its `tag`.

use afterword_highlight::Token;
use afterword_kit::{Error, ProfileName, pool};
use afterword_proto::v1::ListProfilesRequest;
use axum::{body::Body, response::Response};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag};
use serde_json::{Value, json};
use tonic::Status;
use url::Url;

use crate::{body, caller::Caller, connect::failure};

const MAX_REQUEST_BYTES: usize = 1 << 20;
/// Of one request's code. The rest stays plain.
const MAX_HIGHLIGHTED_BYTES: usize = 64 << 10;
/// What is nested deeper keeps only its text.
const MAX_DEPTH: usize = 24;

/// Takes a list of texts, and gives the steps of each.
pub(crate) async fn render(caller: Caller, given: Body) -> Response {
    let rendered = async {
        // This checks the token, and names a profile whose share of the pool the work can take.
        let own = caller
            .profiles()
            .list_profiles(ListProfilesRequest { page_size: 1, ..Default::default() })
            .await?;
        let own = own
            .get_ref()
            .profiles
            .first()
            .map(|profile| ProfileName::parse(&profile.name))
            .transpose()?;
        let given = body::read(given, MAX_REQUEST_BYTES).await?;
        let render = move || {
            let texts: Vec<String> = serde_json::from_slice(&given)
                .map_err(|_| Error::invalid("body", "is no list of texts"))?;
            let mut room = MAX_HIGHLIGHTED_BYTES;
            Ok::<_, Error>(body::json(&texts.iter().map(|text| steps(text, &mut room)).collect()))
        };
        Ok::<_, Status>(
            pool::run(&own.unwrap_or_else(ProfileName::default_profile), render).await??,
        )
    };
    rendered.await.unwrap_or_else(|status| failure::response(&status))
}

fn steps(text: &str, room: &mut usize) -> Vec<Value> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut steps, mut depth, mut table) = (Vec::new(), 0, Table::default());
    let mut events = Parser::new_ext(text, options);
    while let Some(event) = events.next() {
        match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                let text = |event| {
                    if let Event::Text(text) = event { Some(text.into_string()) } else { None }
                };
                let language =
                    if let CodeBlockKind::Fenced(language) = &kind { &**language } else { "" };
                // This takes the block's end too.
                steps.extend(code_block(
                    language,
                    &String::from_iter(events.by_ref().map_while(text)),
                    room,
                ));
            }
            Event::Start(tag) => {
                depth += 1;
                steps.extend((depth <= MAX_DEPTH).then(|| opening(tag, &mut table)));
            }
            Event::End(_) => {
                steps.extend((depth <= MAX_DEPTH).then_some(Value::Null));
                depth -= 1;
            }
            Event::Code(code) => steps.extend([json!({"tag": "code"}), json!(*code), Value::Null]),
            Event::SoftBreak | Event::HardBreak => {
                steps.extend([json!({"tag": "br"}), Value::Null])
            }
            Event::Rule => steps.extend([json!({"tag": "hr"}), Value::Null]),
            Event::TaskListMarker(is_done) => {
                steps.push(json!(if is_done { "☑ " } else { "☐ " }))
            }
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => steps.push(json!(*text)),
        }
    }
    steps
}

#[derive(Default)]
struct Table {
    columns: Vec<Alignment>,
    column: usize,
    in_head: bool,
}

fn opening(tag: Tag<'_>, table: &mut Table) -> Value {
    let name = match tag {
        Tag::Paragraph => "p",
        Tag::HtmlBlock => return json!({"tag": "p", "class": "verbatim"}),
        // The page's own headings come above these.
        Tag::Heading { level, .. } => {
            return json!({"tag": format!("h{}", (level as u8 + 1).min(6))});
        }
        Tag::BlockQuote(_) => "blockquote",
        Tag::List(Some(start)) => return json!({"tag": "ol", "start": start}),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        Tag::Link { dest_url, .. } => return link(&dest_url, "link"),
        // To load one would tell its server what the model has put in the address.
        Tag::Image { dest_url, .. } => return link(&dest_url, "image"),
        Tag::Table(columns) => {
            table.columns = columns;
            "table"
        }
        Tag::TableHead | Tag::TableRow => {
            (table.column, table.in_head) = (0, tag == Tag::TableHead);
            "tr"
        }
        Tag::TableCell => {
            let class = match table.columns.get(table.column) {
                Some(Alignment::Right) => "right",
                Some(Alignment::Center) => "centre",
                _ => "left",
            };
            table.column += 1;
            return json!({"tag": if table.in_head { "th" } else { "td" }, "class": class});
        }
        _ => "span",
    };
    json!({"tag": name})
}

fn link(address: &str, class: &str) -> Value {
    match Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "mailto"))
    {
        Some(url) => json!({"tag": "a", "class": class, "href": url.as_str()}),
        None => json!({"tag": "span"}),
    }
}

fn code_block(language: &str, code: &str, room: &mut usize) -> Vec<Value> {
    let tokens =
        (code.len() <= *room).then(|| afterword_highlight::tokens(language, code)).flatten();
    *room -= tokens.as_ref().map_or(0, |_| code.len());
    let mut steps = vec![json!({"tag": "pre"})];
    for (token, text) in tokens.unwrap_or_else(|| vec![(Token::Plain, code)]) {
        let class = match token {
            Token::Plain => {
                steps.push(json!(text));
                continue;
            }
            Token::Comment => "comment",
            Token::Text | Token::Inserted => "text",
            Token::Constant => "constant",
            Token::Keyword => "keyword",
            Token::Name => "name",
            Token::Builtin => "builtin",
            Token::Deleted => "deleted",
        };
        steps.extend([json!({"tag": "span", "class": class}), json!(text), Value::Null]);
    }
    steps.push(Value::Null);
    steps
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    const PIECES: [&str; 16] = [
        "> > > > > > > > > ",
        "- ",
        "1. ",
        "\n",
        "\n\n",
        "```",
        "*",
        "word",
        "|a|b|\n|-|-:|\n",
        "<script>",
        "<img src=x onerror=y>",
        "[a](javascript:alert(1))",
        "![a](https://example.org/a.png)",
        "<data:text/html,a>",
        "[a](//example.org)",
        "# ",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn steps_are_balanced_and_shallow_and_neither_run_nor_load_anything(pieces in vec(select(&PIECES[..]), 0..24)) {
            let mut depth = 0_usize;
            for step in steps(&pieces.concat(), &mut 0) {
                depth = depth + usize::from(step.is_object()) - usize::from(step.is_null());
                prop_assert!(depth <= MAX_DEPTH + 2);
                prop_assert!(!["img", "script"].contains(&step["tag"].as_str().unwrap_or_default()));
                prop_assert!(step["href"].as_str().is_none_or(|href| href.starts_with("https://")));
            }
            prop_assert_eq!(depth, 0);
        }
    }
}
