//! Markdown as lines of a terminal. Pure. It takes any text, also one that stops in mid-construct.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::{
    style::Style,
    text::{Line, Span},
};

use super::{ACCENT, CODE, FAINT, code::highlight, text::wrap};

pub(super) fn render(markdown: &str, width: usize) -> Vec<Line<'static>> {
    let mut page = Page { width, ..Page::default() };
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for (event, place) in Parser::new_ext(markdown, options).into_offset_iter() {
        // A block that is still growing would be parsed anew for each piece.
        if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = &event
            && markdown[place].trim_end().ends_with(['`', '~'])
        {
            page.language = language.to_string();
        }
        page.take(event);
    }
    page.flush();
    page.lines
}

#[derive(Default)]
struct Page {
    width: usize,
    lines: Vec<Line<'static>>,
    /// The paragraph or the cell so far.
    spans: Vec<Span<'static>>,
    styles: Vec<Style>,
    /// For each open quote or item: what begins its next line, and what begins those after.
    margins: Vec<(Span<'static>, Span<'static>)>,
    /// For each open list, the number of its next item.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    /// Of the open block of code, if it is to be highlighted.
    language: String,
    table: Vec<Vec<Vec<Span<'static>>>>,
    /// A block has ended, and an empty line has to come before the next.
    wants_gap: bool,
}

impl Page {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Code(code) => self.write(&code, CODE),
            Event::SoftBreak | Event::HardBreak => self.write("\n", Style::new()),
            Event::TaskListMarker(is_done) => {
                self.write(if is_done { "[x] " } else { "[ ] " }, FAINT)
            }
            Event::Rule => {
                self.flush();
                self.write(&"─".repeat(self.width.min(40)), FAINT);
                self.end_block();
            }
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.write(&text, Style::new()),
        }
    }

    fn open(&mut self, tag: Tag<'_>) {
        let style = match &tag {
            Tag::Heading { .. } => ACCENT.bold(),
            Tag::Strong | Tag::TableHead => Style::new().bold(),
            Tag::Emphasis | Tag::BlockQuote(_) => Style::new().italic(),
            Tag::Strikethrough => Style::new().crossed_out(),
            Tag::Link { .. } | Tag::Image { .. } => Style::new().underlined(),
            Tag::CodeBlock(_) => CODE,
            _ => Style::new(),
        };
        self.styles.push(self.style().patch(style));
        match tag {
            Tag::BlockQuote(_) => self.indent(Span::styled("┃ ", FAINT), Span::styled("┃ ", FAINT)),
            Tag::CodeBlock(_) => self.indent("  ".into(), "  ".into()),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let number = self
                    .lists
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|next| std::mem::replace(next, next.saturating_add(1)));
                let mark = Span::styled(
                    number.map_or("• ".to_owned(), |number| format!("{number}. ")),
                    ACCENT,
                );
                let space = " ".repeat(mark.width());
                self.indent(mark, space.into());
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.to_string())
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            Tag::Paragraph | Tag::Heading { .. } | Tag::Table(_) | Tag::HtmlBlock => self.flush(),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock => {
                let code: String = self.spans.iter().map(|span| &*span.content).collect();
                if let Some(spans) = highlight(&std::mem::take(&mut self.language), &code) {
                    self.spans = spans;
                }
                self.end_block();
                self.margins.pop();
            }
            TagEnd::Item => {
                self.flush();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            // A link's words may say anything, so where it leads is shown too.
            TagEnd::Link | TagEnd::Image => {
                let url = self.links.pop().unwrap_or_default();
                if self.spans.last().is_none_or(|words| words.content != url) {
                    self.write(&format!(" ({url})"), FAINT);
                }
            }
            TagEnd::TableCell => self
                .table
                .last_mut()
                .into_iter()
                .for_each(|row| row.push(std::mem::take(&mut self.spans))),
            TagEnd::Table => self.lay_out_table(),
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: Style) {
        self.spans.push(Span::styled(text.to_owned(), self.style().patch(style)));
    }

    fn indent(&mut self, first: Span<'static>, rest: Span<'static>) {
        self.flush();
        self.leave_gap();
        self.margins.push((first, rest));
    }

    fn end_block(&mut self) {
        self.flush();
        self.wants_gap = true;
    }

    fn leave_gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) {
            self.lines.push(self.margin().map(|(_, rest)| rest.clone()).collect());
        }
    }

    /// However deep the nesting, half of the width is left for the text.
    fn margin(&self) -> impl Iterator<Item = &(Span<'static>, Span<'static>)> {
        let mut used = 0;
        self.margins.iter().take_while(move |(first, _)| {
            used += first.width();
            used <= self.width / 2
        })
    }

    fn flush(&mut self) {
        let mut spans = std::mem::take(&mut self.spans);
        let Some(last) = spans.last_mut() else { return };
        last.content = last.content.trim_end_matches('\n').to_owned().into();
        self.leave_gap();
        let (first, rest): (Vec<_>, Vec<_>) = self.margin().cloned().unzip();
        self.lines.extend(wrap(&spans, self.width, &first, &rest));
        self.margins.iter_mut().take(first.len()).for_each(|(first, rest)| first.clone_from(rest));
    }

    /// In columns if those fit, and else with each cell after its heading.
    fn lay_out_table(&mut self) {
        let rows = std::mem::take(&mut self.table);
        let width_of = |cell: &Vec<Span<'_>>| cell.iter().map(Span::width).sum::<usize>();
        let Some(head) = rows.first() else { return };
        let widest =
            |column| rows.iter().filter_map(|row| row.get(column)).map(width_of).max().unwrap_or(0);
        let widths: Vec<_> = (0..head.len()).map(widest).collect();
        let fits = widths.iter().map(|width| width + 3).sum::<usize>() <= self.width + 3;
        for (number, row) in rows.iter().enumerate().skip(usize::from(!fits && rows.len() > 1)) {
            for (column, ((cell, heading), width)) in row.iter().zip(head).zip(&widths).enumerate()
            {
                if fits {
                    self.write(if column > 0 { " │ " } else { "" }, FAINT);
                    self.spans.extend(
                        cell.iter().cloned().chain([" ".repeat(width - width_of(cell)).into()]),
                    );
                } else {
                    self.spans.extend(
                        heading
                            .iter()
                            .cloned()
                            .chain([": ".into()])
                            .chain(cell.iter().cloned())
                            .chain(["\n".into()]),
                    );
                }
            }
            self.flush();
            self.wants_gap = !fits;
            if fits && number == 0 {
                self.write(
                    &widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─"),
                    FAINT,
                );
                self.flush();
            }
        }
        self.wants_gap = true;
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn shown(markdown: &str, width: usize) -> String {
        render(markdown, width)
            .iter()
            .map(|line| format!("{}\n", line.to_string().trim_end()))
            .collect()
    }

    #[test]
    fn lists_quotes_code_links_and_tables_keep_their_shape() {
        let markdown = "# Soup\n1. Rinse the **red** lentils\n   - twice\n2. Boil\n\n> Slowly\n\n```sh\nstir  *now*\n```\n\
                        [here](http://a)\n\n|g|what|\n|-|-|\n|200|豆|";
        let expected = "Soup\n\n1. Rinse the red\n   lentils\n   • twice\n2. Boil\n\n┃ Slowly\n\n  stir  *now*\n\n\
                        here (http://a)\n\ng   │ what\n────┼─────\n200 │ 豆\n";
        assert_eq!(shown(markdown, 20), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_fits_and_cannot_steer_the_terminal(
            markdown in r"(>|- |1\. |```|\n|\*|\||-\||\[|\]\(|\)|&#27;|\x1b|word |茶|    ){0,40}",
            width in 8..30usize,
        ) {
            for line in render(&markdown, width) {
                prop_assert!(line.width() <= width && !line.to_string().contains(char::is_control), "{line:?}");
            }
        }
    }
}
