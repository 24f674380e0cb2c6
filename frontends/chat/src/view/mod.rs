//! Draws the app. It uses only the terminal's own sixteen colours, so it suits any theme.

mod code;
mod conversation;
mod markdown;
mod overlays;
#[cfg(test)]
mod tests;
mod text;

use std::time::{Duration, UNIX_EPOCH};

use afterword_client::{
    v1::SessionStatus,
    wording::{self, Tone},
};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Margin, Rect},
    style::{Color, Modifier, Style, Stylize},
    text::{Line, Span},
    widgets::{Block, BorderType, Borders, Clear, List, ListState, Padding, Paragraph},
};

pub(super) use self::conversation::Layouts;
use self::text::{fit, marked};
use crate::{app::App, choices::title};

const ACCENT: Style = Style::new().fg(Color::Cyan);
const FAINT: Style = Style::new().add_modifier(Modifier::DIM);
const CODE: Style = Style::new().fg(Color::Magenta);
const GOOD: Style = Style::new().fg(Color::Green);
const BAD: Style = Style::new().fg(Color::Red);
const PENDING: Style = Style::new().fg(Color::Yellow).add_modifier(Modifier::BOLD);

/// How often the spinner moves.
pub(super) const FRAME: Duration = Duration::from_millis(100);
const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const SIDEBAR_WIDTH: u16 = 28;
/// Below this there is no room for the sidebar.
const NARROW: u16 = 80;

pub(super) fn draw(frame: &mut Frame<'_>, app: &mut App, layouts: &mut Layouts) {
    let sidebar_width =
        if app.has_sidebar && frame.area().width >= NARROW { SIDEBAR_WIDTH } else { 0 };
    let [sidebar, main] = frame
        .area()
        .layout(&Layout::horizontal([Constraint::Length(sidebar_width), Constraint::Fill(1)]));
    let main = main.inner(Margin::new(1, 0));
    let inner_width = usize::from(main.width.saturating_sub(4));
    app.visit.question =
        app.visit.state.approvals().next().map(|approval| approval.approval_id.clone());
    let question = question(app, inner_width, (main.height / 2).into());
    let typed = marked(
        "".into(),
        afterword_kit::text::cut(&app.composer.text(), 4096),
        Style::new(),
        inner_width.saturating_sub(1),
    )
    .len();
    let [heading, conversation, status, approval, input] = main.layout(&Layout::vertical([
        Constraint::Length(2),
        Constraint::Fill(1),
        Constraint::Length(2),
        Constraint::Length(if question.is_empty() { 0 } else { rows(question.len() + 2) }),
        Constraint::Length(rows(typed).min((main.height / 3).max(1)) + 2),
    ]));

    draw_sidebar(frame, sidebar, app);
    let row = app.visit.state.session();
    let folder = app.workspace().and_then(|path| Some(format!("{}/", path.file_name()?.display())));
    let context = app.visit.context_use.map(|percent| format!("{percent}% of context"));
    let about = Vec::from_iter(
        [folder, Some(row.model.clone()), context]
            .into_iter()
            .flatten()
            .filter(|part| !part.is_empty()),
    );
    let model = Span::styled(fit(&about.join(" · "), inner_width * 2 / 3), FAINT);
    let name = fit(title(row), inner_width.saturating_sub(model.width()));
    frame.render_widget(spread(vec![name.bold()], vec![model], heading.width.into()), heading);
    conversation::draw(frame, conversation, app, layouts);
    frame.render_widget(
        Paragraph::new(vec![Line::default(), status_line(app, status.width.into())]),
        status,
    );
    frame.render_widget(
        Paragraph::new(question)
            .block(boxed(PENDING).title(" Run this tool? Type your answer, then Enter ")),
        approval,
    );

    let block = match app.visit.editing {
        Some(_) => boxed(PENDING)
            .title(" Editing: Enter replaces that turn and all after it · Esc keeps them "),
        None => boxed(FAINT),
    };
    frame.render_widget(&app.composer.area, block.inner(input));
    frame.render_widget(block, input);
    match &mut app.overlay {
        Some(overlay) => overlays::draw(frame, overlay),
        None => draw_completions(frame, input, app),
    }
}

fn spinner() -> &'static str {
    let frames = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() / FRAME.as_millis();
    SPINNER[usize::try_from(frames).unwrap_or(0) % SPINNER.len()]
}

fn draw_sidebar(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let block =
        Block::new().borders(Borders::RIGHT).border_style(FAINT).padding(Padding::horizontal(1));
    let [heading, list] =
        block.inner(area).layout(&Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]));
    frame.render_widget(block, area);
    let width = usize::from(list.width);
    let profile = Span::styled(fit(&app.server.profile, width.saturating_sub(10)), FAINT);
    frame.render_widget(
        spread(vec![Span::styled("Afterword", ACCENT.bold())], vec![profile], width),
        heading,
    );

    let place = app.sessions().position(|row| row.session_id == app.visit.session_id);
    let first = place.map_or(0, |place| (place + 1).saturating_sub(list.height.into()));
    let mut targets = Vec::new();
    for ((number, row), line) in app.sessions().enumerate().skip(first).zip(list.rows()) {
        let mark = match row.status() {
            // What the server last said may no longer hold.
            _ if app.trouble().is_some() => Span::raw(" "),
            SessionStatus::Waiting => Span::styled("?", PENDING),
            SessionStatus::Running => Span::styled(spinner(), ACCENT),
            _ if row.unread => Span::styled("●", ACCENT),
            _ if !row.active_review_id.is_empty() => Span::styled(spinner(), CODE),
            _ if row.pinned => Span::styled("*", FAINT),
            _ => Span::raw(" "),
        };
        let name = Span::raw(fit(title(row), width.saturating_sub(2)));
        frame.render_widget(
            Line::from(vec![
                mark,
                " ".into(),
                if place == Some(number) { name.style(ACCENT.bold()) } else { name },
            ]),
            line,
        );
        targets.push((line, row.session_id.clone()));
    }
    app.targets = targets;
}

fn status_line(app: &App, width: usize) -> Line<'static> {
    let state = &app.visit.state;
    let (row, spinner) = (state.session(), spinner());
    let (text, style) = match state.retry_wait() {
        _ if let Some(trouble) = app.trouble() => (trouble.to_owned(), BAD),
        _ if row.status() == SessionStatus::Waiting => {
            ("? Waiting for your answer".to_owned(), PENDING)
        }
        Some(wait) => (
            format!(
                "{spinner} Trying again after {}",
                wait.cause.as_ref().map_or("", |cause| &cause.reason)
            ),
            PENDING,
        ),
        None if app.visit.command.is_some() => {
            (format!("{spinner} Running your command · Esc ends it"), ACCENT)
        }
        None if state.is_busy() => (format!("{spinner} Working · Esc cancels"), ACCENT),
        None if !row.active_review_id.is_empty() => (format!("{spinner} Reviewing"), CODE),
        None => (String::new(), FAINT),
    };
    let left = Span::styled(format!("  {}", fit(&text, width.saturating_sub(2))), style);
    let hint =
        if app.visit.scroll.is_following() { "F1 keys " } else { "↓ more below · Ctrl+End " };
    let hint = Span::styled(fit(hint, width.saturating_sub(left.width() + 1)), FAINT);
    spread(vec![left], vec![hint], width)
}

/// The oldest open approval.
fn question(app: &App, width: usize, height: usize) -> Vec<Line<'static>> {
    let Some(approval) = app.visit.state.approvals().next() else { return Vec::new() };
    let toned = |(tone, line): (Tone, String)| marked("".into(), &line, style(tone), width);
    let mut lines: Vec<_> = wording::call_lines(approval).into_iter().flat_map(toned).collect();
    let choices = marked("".into(), &wording::choices(approval), PENDING, width);
    let room = height.saturating_sub(3 + choices.len()).max(1);
    if lines.len() > room {
        lines.truncate(room);
        lines.push(Line::styled("… there is more: Ctrl+O unfolds the call above", PENDING));
    }
    lines.extend(choices);
    lines
}

fn draw_completions(frame: &mut Frame<'_>, input: Rect, app: &App) {
    let completions = app.composer.completions();
    let height = (rows(completions.len().min(8)) + 2).min(input.y);
    if completions.is_empty() {
        return;
    }
    let area = Rect { y: input.y - height, height, ..input };
    let lines = completions.iter().map(|command| {
        let room =
            if command.help.is_empty() { usize::from(area.width).saturating_sub(4) } else { 21 };
        let usage = format!("{:22}", fit(&format!("{} {}", command.word, command.arguments), room));
        Line::from(vec![
            Span::styled(usage, ACCENT),
            fit(&command.help, usize::from(area.width).saturating_sub(26)).into(),
        ])
    });
    let list = List::new(lines).block(boxed(FAINT)).highlight_style(Style::new().reversed());
    frame.render_widget(Clear, area);
    frame.render_stateful_widget(
        list,
        area,
        &mut ListState::default().with_selected(Some(app.composer.selected)),
    );
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Faint => FAINT,
        Tone::Pending => PENDING,
        Tone::Added => GOOD,
        Tone::Removed => BAD,
        Tone::Place => ACCENT,
    }
}

fn boxed(style: Style) -> Block<'static> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(style)
        .padding(Padding::horizontal(1))
}

/// A line with something at each end.
fn spread(left: Vec<Span<'static>>, right: Vec<Span<'static>>, width: usize) -> Line<'static> {
    let gap = width.saturating_sub(left.iter().chain(&right).map(Span::width).sum());
    left.into_iter().chain([" ".repeat(gap).into()]).chain(right).collect()
}

fn rows(count: usize) -> u16 {
    count.min(10_000).try_into().unwrap_or_default()
}
