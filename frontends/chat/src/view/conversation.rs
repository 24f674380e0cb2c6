//! The conversation: its messages, and after them whatever is going on. Only those near the screen are laid out.

use std::{collections::HashMap, rc::Rc};

use afterword_client::{
    state::SessionState,
    v1::{part::Kind, *},
    wording::diff_tone,
};
use afterword_kit::text::{abridge, counted};
use ratatui::{
    Frame,
    layout::Rect,
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::Paragraph,
};

use super::{
    ACCENT, BAD, FAINT, GOOD, markdown, style,
    text::{fit, marked, wrap},
};
use crate::{app::App, scroll::Blocks, visit::Visit};

const MAX_LAYOUTS: usize = 2000;
/// Of one text. Laying out more would be felt.
const MAX_BYTES: usize = 256 << 10;
/// Of a reply in progress, which is laid out at every drawing.
const MAX_DRAFT_BYTES: usize = 32 << 10;

/// Of a diff, and of a command's output, while they are folded.
const DIFF_LINES: usize = 24;
const OUTPUT_LINES: usize = 6;

type Lines = Vec<Line<'static>>;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Look {
    /// Two profiles may have a message of one id.
    visit: u64,
    width: usize,
    is_unfolded: bool,
}

/// Messages as they were last laid out, by id.
#[derive(Default)]
pub(crate) struct Layouts(Look, HashMap<String, Layout>);

/// Of a message with the tools' results that follow it, which are laid out together.
struct Layout {
    messages: usize,
    running: Vec<ToolProgress>,
    lines: Rc<Lines>,
}

struct Conversation<'a> {
    state: &'a SessionState,
    layouts: &'a mut Layouts,
    tail: Rc<Lines>,
}

impl<'a> Conversation<'a> {
    /// The message at `index` and the results after it. A result has none, since it is among those of another.
    fn exchange(&self, index: usize) -> &'a [Message] {
        let rest = &self.state.messages()[index..];
        match rest.split_first() {
            Some((first, after)) if index == 0 || first.role() != Role::Tool => {
                &rest[..=after.iter().take_while(|next| next.role() == Role::Tool).count()]
            }
            _ => &[],
        }
    }

    fn lines(&mut self, index: usize) -> Rc<Lines> {
        let (all, shown) = (self.state.messages(), self.exchange(index));
        let Some(first) = shown.first() else {
            return if index == all.len() { Rc::clone(&self.tail) } else { Rc::default() };
        };
        let is_last = index + shown.len() == all.len();
        let running: Vec<_> = self.state.running_tools().filter(|_| is_last).cloned().collect();
        let Layouts(look, layouts) = self.layouts;
        match layouts.get(&first.message_id) {
            Some(old) if old.messages == shown.len() && old.running == running => {
                Rc::clone(&old.lines)
            }
            _ => {
                let pieces = Message::paired(shown.iter().cloned());
                let lines: Rc<Lines> = Rc::new(
                    pieces
                        .iter()
                        .flat_map(|piece| message(piece, first, &running, *look))
                        .collect(),
                );
                let layout = Layout { messages: shown.len(), running, lines: Rc::clone(&lines) };
                layouts.insert(first.message_id.clone(), layout);
                lines
            }
        }
    }
}

impl Blocks for Conversation<'_> {
    fn count(&self) -> usize {
        self.state.messages().len() + 1
    }

    fn id(&self, index: usize) -> &str {
        self.state.messages().get(index).map_or("", |message| &message.message_id)
    }

    fn height(&mut self, index: usize) -> usize {
        self.lines(index).len()
    }
}

pub(super) fn draw(frame: &mut Frame<'_>, area: Rect, app: &mut App, layouts: &mut Layouts) {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let look = Look { visit: app.visit.number, width, is_unfolded: app.is_unfolded };
    let tail = Rc::new(tail(&app.visit, look));
    let Visit { state, scroll, .. } = &mut app.visit;
    if layouts.0 != look || layouts.1.len() > MAX_LAYOUTS {
        *layouts = Layouts(look, HashMap::new());
    }
    let mut conversation = Conversation { state, layouts, tail };
    let (lowest, mut below) = scroll.settle(&mut conversation, height);
    let mut lines = Vec::new();
    for index in (0..=lowest).rev() {
        let is_marked = conversation
            .exchange(index)
            .iter()
            .any(|shown| scroll.marked.as_ref() == Some(&shown.message_id));
        let style = |line: &Line<'static>| {
            if is_marked { line.clone().fg(Color::Yellow) } else { line.clone() }
        };
        let block = conversation.lines(index);
        lines.extend(
            block
                .iter()
                .rev()
                .skip(std::mem::take(&mut below))
                .take(height - lines.len())
                .map(style),
        );
        if lines.len() == height {
            break;
        }
    }
    lines.reverse();
    frame.render_widget(Paragraph::new(lines), area);
}

/// `calling` has the calls that any results are of.
fn message(message: &Message, calling: &Message, running: &[ToolProgress], look: Look) -> Lines {
    if message.role() == Role::User {
        return prompt(&Part::labelled_text(&message.parts), Style::new().bold(), look);
    }
    let mut lines = Vec::new();
    for kind in message.parts.iter().filter_map(|part| part.kind.as_ref()) {
        match kind {
            Kind::Text(text) if text.trim().is_empty() => {}
            Kind::Text(text) => lines.extend(reply(&abridge(text, MAX_BYTES), look)),
            Kind::Reasoning(text) => lines.extend(reasoning(text, "thought", look)),
            Kind::ToolCall(call) => {
                let subject = call.subject().filter(|_| !look.is_unfolded);
                lines.push(Line::default());
                lines.extend(card(
                    Span::styled("  ● ", ACCENT),
                    &format!("{} ", call.name),
                    subject.as_ref().unwrap_or(&call.arguments),
                    look,
                ));
                let own = running.iter().filter(|tool| tool.call_id == call.call_id);
                lines.extend(own.flat_map(|tool| progress(tool, look)));
            }
            Kind::ToolResult(result) => {
                let call = calling
                    .parts
                    .iter()
                    .filter_map(Part::as_tool_call)
                    .find(|call| call.call_id == result.call_id);
                lines.extend(outcome(call.map_or("", |call| &call.name), result, look));
            }
            Kind::Attachment(attachment) => {
                lines.extend(marked("      ".into(), &attachment.label(), FAINT, look.width))
            }
        }
    }
    let remarks = [
        (message.interrupted, "(interrupted)"),
        (message.automatic && message.role() == Role::User, "(sent automatically)"),
        (message.truncated, "(cut; `afterword export` has all of it)"),
    ];
    lines.extend(
        remarks
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, remark)| Line::styled(format!("  {remark}"), FAINT)),
    );
    lines
}

fn prompt(text: &str, style: Style, look: Look) -> Lines {
    let bar = [Span::styled("▌ ", ACCENT)];
    let lines = wrap(&[Span::styled(abridge(text, MAX_BYTES), style)], look.width, &bar, &bar);
    [Line::default()].into_iter().chain(lines).collect()
}

fn reply(text: &str, look: Look) -> impl Iterator<Item = Line<'static>> + use<> {
    let indent = |line: Line<'static>| [Span::raw("  ")].into_iter().chain(line).collect();
    let width = look.width.saturating_sub(2);
    let lines = if look.is_unfolded {
        marked("".into(), text, Style::new(), width)
    } else {
        markdown::render(text, width)
    };
    [Line::default()].into_iter().chain(lines.into_iter().map(indent))
}

fn reasoning(text: &str, verb: &str, look: Look) -> Lines {
    let mut lines = vec![Line::default()];
    lines.extend(match look.is_unfolded {
        true => marked(
            Span::styled("  ▾ ", FAINT),
            &abridge(text.trim(), MAX_DRAFT_BYTES),
            FAINT.italic(),
            look.width,
        ),
        false => vec![Line::styled(
            format!("  ▸ {verb}, {}", counted(text.split_whitespace().count(), "word", "words")),
            FAINT,
        )],
    });
    lines
}

fn progress(tool: &ToolProgress, look: Look) -> Lines {
    let share = tool
        .total
        .filter(|total| *total > 0.0)
        .map(|total| format!("{:.0}% ", 100.0 * tool.progress / total));
    let text = format!("{}{}", share.unwrap_or_default(), tool.message);
    [card(Span::styled("    … ", ACCENT), "running ", &text, look), output(&tool.output, look)]
        .concat()
}

fn outcome(tool: &str, result: &ToolResult, look: Look) -> Lines {
    let mark =
        if result.failed { Span::styled("    ✗ ", BAD) } else { Span::styled("    ✓ ", GOOD) };
    let (first, rest) = result.text.split_once('\n').unwrap_or((&result.text, ""));
    let rest = match tool {
        "shell" => output(rest, look),
        "edit_file" | "write_file" if !result.failed => {
            let limit = if look.is_unfolded { usize::MAX } else { DIFF_LINES };
            let more = rest
                .lines()
                .nth(limit)
                .map(|_| Line::styled("      … Ctrl+O unfolds the rest", FAINT));
            rest.lines()
                .take(limit)
                .flat_map(|line| marked("      ".into(), line, style(diff_tone(line)), look.width))
                .chain(more)
                .collect()
        }
        _ => return card(mark, "", &result.text, look),
    };
    [card(mark, "", first, look), rest].concat()
}

/// Its end, while it is folded.
fn output(text: &str, look: Look) -> Lines {
    if look.is_unfolded && !text.is_empty() {
        return marked("      ".into(), &abridge(text, MAX_DRAFT_BYTES), FAINT, look.width);
    }
    // A progress bar redraws its line.
    let shown = |line: &str| {
        Line::styled(
            format!(
                "      {}",
                fit(line.rsplit('\r').next().unwrap_or(line), look.width.saturating_sub(6))
            ),
            FAINT,
        )
    };
    let mut lines: Lines = text.trim_end().lines().rev().take(OUTPUT_LINES).map(shown).collect();
    lines.reverse();
    lines
}

/// Only `/diff` begins so.
fn diffs(text: &str, look: Look) -> Lines {
    let line = |line: &str| {
        let tone =
            if line.starts_with("--- ") { Style::new().bold() } else { style(diff_tone(line)) };
        marked("  ".into(), line, tone, look.width)
    };
    abridge(text, MAX_DRAFT_BYTES).lines().flat_map(line).collect()
}

/// One line while it is folded.
fn card(mark: Span<'static>, name: &str, text: &str, look: Look) -> Lines {
    let (name, space) = (Span::raw(fit(name, look.width / 2)), Span::raw(" ".repeat(mark.width())));
    let room = look.width.saturating_sub(mark.width() + name.width());
    let text = if look.is_unfolded {
        abridge(text.trim(), MAX_DRAFT_BYTES).into_owned()
    } else {
        fit(text.trim(), room)
    };
    wrap(&[name, Span::styled(text, FAINT)], look.width, &[mark], &[space])
}

fn tail(Visit { state, notes, .. }: &Visit, look: Look) -> Lines {
    let mut lines = live(state, look);
    for note in notes {
        let (mark, style) =
            if note.is_error { ("  ! ", BAD) } else { ("  · ", Style::new().fg(Color::Blue)) };
        lines.push(Line::default());
        if note.text.starts_with("--- ") {
            lines.extend(diffs(&note.text, look));
            continue;
        }
        lines.extend(marked(
            Span::styled(mark, style),
            &abridge(&note.text, MAX_DRAFT_BYTES),
            style,
            look.width,
        ));
    }
    lines
}

fn live(state: &SessionState, look: Look) -> Lines {
    let mut lines = Vec::new();
    if let Some(draft) = state.draft() {
        if !draft.reasoning.is_empty() {
            lines.extend(reasoning(
                &draft.reasoning,
                if draft.text.is_empty() { "thinking" } else { "thought" },
                look,
            ));
        }
        if !draft.text.is_empty() {
            lines.extend(reply(&abridge(&draft.text, MAX_DRAFT_BYTES), look));
        }
    }
    for queued in state.queue() {
        lines.extend(prompt(&format!("{}  (queued)", queued.preview), FAINT, look));
    }
    lines.extend(
        state
            .outgoing()
            .flat_map(|outgoing| prompt(&format!("{}  (sending)", outgoing.text), FAINT, look)),
    );
    lines
}
