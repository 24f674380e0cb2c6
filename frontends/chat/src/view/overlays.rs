//! What is drawn over the conversation: a picker, what was learned, and the keys.

use afterword_client::{
    v1::{Changeset, EditAction, EditOutcome},
    wording,
    wording::{Tone, local_time},
};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{Block, Borders, Clear, List, ListState, Paragraph},
};

use super::{
    ACCENT, BAD, FAINT, GOOD, PENDING, boxed, rows, spread,
    text::{fit, marked},
};
use crate::{
    app::Overlay,
    choices::{Entry, Purpose},
    keys::HELP,
    learned::Learned,
    picker::Picker,
};

pub(super) fn draw(frame: &mut Frame<'_>, overlay: &mut Overlay) {
    match overlay {
        Overlay::Picker(picker) => draw_picker(frame, picker),
        Overlay::Learned(pane) => draw_learned(frame, pane),
        Overlay::Help => {
            let lines = HELP.iter().map(|(keys, what)| {
                Line::from(vec![Span::styled(format!("{keys:26}"), ACCENT), Span::raw(*what)])
            });
            let inside =
                window(frame, (74, rows(HELP.len() + 2)), "Keys", "/help lists the commands");
            frame.render_widget(Paragraph::new(lines.collect::<Vec<_>>()), inside);
        }
    }
}

/// Returns its inside.
fn window(frame: &mut Frame<'_>, (width, height): (u16, u16), title: &str, hint: &str) -> Rect {
    let area = frame.area().centered(Constraint::Max(width), Constraint::Max(height));
    let block = boxed(ACCENT)
        .title(format!(" {title} ").bold())
        .title_bottom(Line::styled(format!(" {hint} "), FAINT).right_aligned());
    let inside = block.inner(area);
    let screen = frame.area();
    frame.buffer_mut().set_style(screen, FAINT);
    frame.render_widget(Clear, area);
    frame.render_widget(block, area);
    inside
}

fn draw_picker(frame: &mut Frame<'_>, picker: &Picker) {
    let title = match picker.purpose {
        Purpose::Session => "Sessions",
        Purpose::Profile => "Profiles",
        Purpose::Edit => "Edit a prompt",
        Purpose::Search => "Search",
    };
    let inside = window(frame, (110, 20), title, "↑↓ choose · Enter · Esc");
    let [query, list] =
        inside.layout(&Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]));
    let typed = Line::from(vec![
        Span::styled("› ", ACCENT),
        fit(&picker.query, query.width.into()).into(),
        " ".reversed(),
    ]);
    frame.render_widget(typed, query);

    let (matches, height) = (picker.matches(), usize::from(list.height).max(1));
    if matches.is_empty() {
        return frame.render_widget(
            Paragraph::new(marked("".into(), &picker.status, FAINT, list.width.into())),
            list,
        );
    }
    let shown = matches
        .iter()
        .skip(picker.selected / height * height)
        .take(height)
        .map(|found| entry(found, list.width.into()));
    let mut state = ListState::default().with_selected(Some(picker.selected % height));
    frame.render_stateful_widget(
        List::new(shown).highlight_style(Style::new().reversed()),
        list,
        &mut state,
    );
}

fn entry(Entry { label, highlights, aside, .. }: &Entry, width: usize) -> Line<'static> {
    let aside = Span::styled(fit(aside, width / 3), FAINT);
    let mut room = width.saturating_sub(aside.width() + 2);
    // A match that would fall off the end is brought forward.
    let first = highlights.first().map_or(0, |range| range.start);
    let mut at = label.ceil_char_boundary(first.saturating_sub(room / 2));
    let mut spans = Vec::new();
    let edges =
        highlights.iter().flat_map(|range| [(range.start, Style::new()), (range.end, PENDING)]);
    for (end, style) in edges.chain([(label.len(), Style::new())]) {
        let piece = Span::styled(fit(label.get(at..end).unwrap_or_default(), room), style);
        (room, at) = (room.saturating_sub(piece.width()), end);
        spans.push(piece);
    }
    spread(spans, vec![aside], width)
}

fn draw_learned(frame: &mut Frame<'_>, pane: &mut Learned) {
    let hint = "↑↓ choose · a approve · x reject · r revert · PgDn more · Esc";
    let title = match pane.pending_count {
        0 => "What was learned".to_owned(),
        count => format!("What was learned · {count} pending · /changes rules on all"),
    };
    let inside = window(frame, (120, 40), &title, hint);
    let width = usize::from(inside.width);
    let status = if pane.status.is_empty() {
        Vec::new()
    } else {
        marked("".into(), &pane.status, PENDING, width)
    };
    let heights = [
        Constraint::Length(rows(pane.changesets.len()).min(inside.height / 3)),
        Constraint::Fill(1),
        Constraint::Length(rows(status.len())),
    ];
    let [list, details, foot] = inside.layout(&Layout::vertical(heights));
    frame.render_widget(Paragraph::new(status), foot);
    let Some(selected) = pane.changesets.get(pane.selected) else {
        let said = if pane.fetch.is_some() {
            "…"
        } else {
            "Nothing yet. /refine reviews this conversation."
        };
        return frame.render_widget(Line::styled(said, FAINT), details);
    };

    let summaries = List::new(pane.changesets.iter().map(|changeset| summary(changeset, width)));
    let mut state = ListState::default().with_selected(Some(pane.selected));
    frame.render_stateful_widget(
        summaries.highlight_style(Style::new().reversed()),
        list,
        &mut state,
    );

    let line = |(tone, text): (Tone, String)| {
        let indent = " ".repeat(text.len() - text.trim_start_matches(' ').len());
        marked(indent.into(), text.trim_start_matches(' '), super::style(tone), width)
    };
    let lines: Vec<_> = wording::changeset(selected).into_iter().flat_map(line).collect();
    pane.scrolled = pane.scrolled.min((lines.len() + 1).saturating_sub(details.height.into()));
    let block = Block::new().borders(Borders::TOP).border_style(FAINT);
    frame.render_widget(
        Paragraph::new(lines.into_iter().skip(pane.scrolled).collect::<Vec<_>>()).block(block),
        details,
    );
}

fn summary(changeset: &Changeset, width: usize) -> Line<'static> {
    // The edit that says most about it: one that waits, or else one that counts.
    let telling = changeset.edits.iter().min_by_key(|edit| {
        (edit.outcome() != EditOutcome::Pending, edit.outcome() == EditOutcome::Refused)
    });
    let Some(edit) = telling else { return Line::default() };
    let style = match edit.outcome() {
        EditOutcome::Pending => PENDING,
        EditOutcome::Applied => GOOD,
        _ => FAINT,
    };
    let outcome =
        Span::styled(format!("{:10}", wording::word(edit.outcome().as_str_name())), style);
    let more =
        Some(changeset.edits.len() - 1).filter(|more| *more > 0).map(|more| format!("+{more}  "));
    let aside = Span::styled(
        format!("{}{}", more.unwrap_or_default(), local_time(changeset.created_at)),
        FAINT,
    );
    let (verb, look) = match edit.action() {
        EditAction::Remove => ("remove: ", Style::new().crossed_out()),
        _ => ("", Style::new()),
    };
    let content = fit(&edit.content, width.saturating_sub(aside.width() + verb.len() + 12));
    spread(vec![outcome, Span::styled(verb, BAD), Span::styled(content, look)], vec![aside], width)
}
