//! What each key does.

use afterword_client::v1::Role;
use afterword_kit::text::preview;
use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};

use crate::{
    app::{App, Overlay},
    choices::Purpose,
    learned::Ruling,
    scroll::Scroll,
    terminal::Leave,
};

pub(super) const HELP: &[(&str, &str)] = &[
    ("Enter", "Send. During a turn, the prompt is queued"),
    ("Alt+Enter, Ctrl+J", "New line"),
    ("Up, Down", "Earlier prompts"),
    ("Tab", "Complete a /command or an @file"),
    ("!COMMAND", "Run it yourself, in the workspace"),
    ("Ctrl+G", "Write the prompt in $EDITOR"),
    ("Esc", "Close, stop editing, or cancel the run"),
    ("PgUp, PgDn, wheel", "Scroll; Ctrl+End goes to the end"),
    ("Ctrl+O", "Unfold reasoning, tool calls and Markdown"),
    ("Alt+Z", "Undo the last turn, back into the input"),
    ("Ctrl+R", "Edit an earlier prompt"),
    ("Ctrl+F", "Search"),
    ("Ctrl+L", "What was learned"),
    ("Ctrl+N", "New session"),
    ("Ctrl+S, Alt+Up, Alt+Down", "Go to a session"),
    ("Ctrl+P", "Go to a profile"),
    ("F2", "Show or hide the sidebar"),
    ("Ctrl+C", "Clear the input, cancel the run, or leave"),
    ("Ctrl+Z", "Suspend"),
    ("Ctrl+D", "Leave; runs go on at the server"),
];

const NONE: KeyModifiers = KeyModifiers::NONE;
const CONTROL: KeyModifiers = KeyModifiers::CONTROL;
const ALT: KeyModifiers = KeyModifiers::ALT;

pub(super) fn on_event(app: &mut App, event: Event) {
    match (event, &mut app.overlay) {
        (Event::Key(key), _) if key.kind == KeyEventKind::Release => {}
        (Event::Key(KeyEvent { modifiers: CONTROL, code: KeyCode::Char('z'), .. }), _) => {
            app.leave = Some(Leave::Suspend)
        }
        (Event::Key(key), None) => on_key(app, key),
        (Event::Key(key), Some(_)) => on_overlay_key(app, key),
        (Event::Paste(text), None) => app.composer.paste(&text),
        (Event::Paste(text), Some(Overlay::Picker(picker))) => {
            picker.change_query(&app.server, |query| query.push_str(&preview(&text, 200)))
        }
        (Event::Mouse(mouse), _) => on_mouse(app, mouse),
        (Event::Paste(_) | Event::Resize(..) | Event::FocusGained | Event::FocusLost, _) => {}
    }
}

fn on_key(app: &mut App, key: KeyEvent) {
    let (is_empty, completions) = (app.composer.area.is_empty(), app.composer.completions().len());
    match (key.modifiers, key.code) {
        (NONE, KeyCode::Enter) if app.composer.complete() => app.send(),
        (NONE, KeyCode::Enter) => {}
        (_, KeyCode::Enter) | (CONTROL, KeyCode::Char('j')) => app.composer.insert("\n"),
        (NONE, KeyCode::Tab) => _ = app.composer.complete(),
        (NONE, KeyCode::Up) if completions > 0 => {
            app.composer.selected = (app.composer.selected + completions - 1) % completions
        }
        (NONE, KeyCode::Down) if completions > 0 => {
            app.composer.selected = (app.composer.selected + 1) % completions
        }
        (NONE, KeyCode::Up | KeyCode::Down) => {
            let messages = app.visit.state.messages();
            let prompts = messages[messages.len().saturating_sub(200)..]
                .iter()
                .filter(|message| message.role() == Role::User);
            app.composer.move_row(
                key,
                key.code == KeyCode::Up,
                prompts.map(|prompt| &*prompt.text),
            );
        }
        (ALT, KeyCode::Up) => app.open_neighbour(-1),
        (ALT, KeyCode::Down) => app.open_neighbour(1),
        (_, KeyCode::PageUp) => app.visit.scroll.by_pages(1),
        (_, KeyCode::PageDown) => app.visit.scroll.by_pages(-1),
        (CONTROL, KeyCode::End) => app.visit.scroll = Scroll::default(),
        (_, KeyCode::Esc) if app.composer.mention().is_some() && completions > 0 => {
            app.composer.insert(" ")
        }
        (_, KeyCode::Esc) if completions > 0 || app.visit.editing.is_some() => clear_input(app),
        (_, KeyCode::Esc) if app.cancel() => {}
        (_, KeyCode::Esc) => {
            (app.visit.scroll, app.visit.notes, app.visit.printed) = Default::default()
        }
        (CONTROL, KeyCode::Char('c')) if !is_empty => clear_input(app),
        (CONTROL, KeyCode::Char('c')) => app.is_done = !app.cancel(),
        (CONTROL, KeyCode::Char('d')) if is_empty => app.is_done = true,
        (CONTROL, KeyCode::Char('g')) => app.leave = Some(Leave::Edit),
        (ALT, KeyCode::Char('z')) => {
            app.visit.notes.clear();
            app.command("/undo".into());
        }
        (CONTROL, KeyCode::Char('o')) => app.is_unfolded = !app.is_unfolded,
        (CONTROL, KeyCode::Char('n')) => app.open(None),
        (CONTROL, KeyCode::Char('r')) => app.pick(Purpose::Edit, ""),
        (CONTROL, KeyCode::Char('f')) => app.pick(Purpose::Search, ""),
        (CONTROL, KeyCode::Char('s')) => app.pick(Purpose::Session, ""),
        (CONTROL, KeyCode::Char('p')) => app.pick(Purpose::Profile, ""),
        (CONTROL, KeyCode::Char('l')) => app.show_learned(),
        // As in a shell. The box's own meaning for it is undo.
        (CONTROL, KeyCode::Char('u')) => _ = app.composer.area.delete_line_by_head(),
        (_, KeyCode::F(1)) => app.overlay = Some(Overlay::Help),
        (_, KeyCode::F(2)) => app.has_sidebar = !app.has_sidebar,
        _ => app.composer.edit(key),
    }
}

/// Up brings it back.
fn clear_input(app: &mut App) {
    app.composer.take();
    if app.visit.editing.take().is_some() {
        app.visit.scroll = Scroll::default();
    }
}

fn on_overlay_key(app: &mut App, key: KeyEvent) {
    let step = match key.code {
        KeyCode::Up => -1,
        KeyCode::Down => 1,
        KeyCode::PageUp => -10,
        KeyCode::PageDown => 10,
        _ => 0,
    };
    let (is_plain, server) = (!key.modifiers.intersects(CONTROL | ALT), &app.server);
    match (&mut app.overlay, key.code) {
        (_, KeyCode::Esc) | (Some(Overlay::Help) | None, _) => app.overlay = None,
        (_, KeyCode::Char('c' | 'd' | 'l')) if !is_plain => app.overlay = None,
        (Some(Overlay::Picker(picker)), code) => match code {
            KeyCode::Enter => {
                if let Some(entry) = picker.matches().get(picker.selected) {
                    let choice = entry.choice.clone();
                    app.choose(choice);
                }
            }
            KeyCode::Char(typed) if is_plain => {
                picker.change_query(server, |query| query.push(typed))
            }
            KeyCode::Char('s') => {
                let query = picker.query.clone();
                app.pick(Purpose::Session, &query);
            }
            KeyCode::Char('u') => picker.change_query(server, String::clear),
            KeyCode::Backspace => picker.change_query(server, |query| _ = query.pop()),
            _ => picker.select(step),
        },
        (Some(Overlay::Learned(pane)), code) => match code {
            KeyCode::PageUp | KeyCode::PageDown => {
                pane.scrolled = pane.scrolled.saturating_add_signed(step)
            }
            KeyCode::Char('a') if is_plain => pane.rule(server, Ruling::Approve),
            KeyCode::Char('x') if is_plain => pane.rule(server, Ruling::Reject),
            KeyCode::Char('r') if is_plain => pane.rule(server, Ruling::Revert),
            _ => pane.select(server, step),
        },
    }
}

fn on_mouse(app: &mut App, mouse: MouseEvent) {
    let up = match mouse.kind {
        MouseEventKind::ScrollUp => 3,
        MouseEventKind::ScrollDown => -3,
        MouseEventKind::Down(MouseButton::Left) if app.overlay.is_none() => {
            let at = (mouse.column, mouse.row).into();
            if let Some((_, id)) = app.targets.iter().find(|(area, _)| area.contains(at)) {
                app.open(Some(id.clone()));
            }
            return;
        }
        _ => return,
    };
    match &mut app.overlay {
        Some(Overlay::Learned(pane)) => pane.scrolled = pane.scrolled.saturating_add_signed(-up),
        _ => app.visit.scroll.by_lines(up),
    }
}
