//! What makes a session's conversation the one that a client has sent. Pure.

use std::cmp::Reverse;

use super::exchange::{Exchange, NOTICE, Prompt, Stored, marks, place_of};

/// How many turns back an edit is found, in a history that lacks its start.
const MAX_TURNS_BACK: usize = 64;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// The prompt follows all that is stored.
    Next,
    /// It is the last stored prompt.
    Again,
    /// It takes the place of this one.
    Edit { message_id: String },
    /// The history itself has changed. Any messages from `hide_from` on give way to the client's exchanges from `first` on,
    /// of which the session may have the first prompt.
    Rewrite { hide_from: Option<String>, first: usize, has_prompt: bool },
    /// They have nothing in common.
    Foreign,
}

/// For a session that nobody has named: only the very same conversation will do.
pub(super) fn exactly(
    stored: &[Stored],
    session_id: &str,
    history: &[Exchange],
    prompt: &Prompt,
) -> Step {
    // A notice cuts the comparison short, so it has to be this session's, or to have been imported with it.
    let is_anothers = |(ours, theirs): (&Stored, &Exchange)| {
        theirs.reply.contains(NOTICE)
            && !theirs.reply.contains(&place_of(session_id))
            && marks(&theirs.reply).ne(marks(&ours.exchange.reply))
    };
    match stored.get(history.len()..) {
        _ if agreeing(stored, history, false) < history.len() => Step::Foreign,
        _ if stored.iter().zip(history).any(is_anothers) => Step::Foreign,
        Some([]) => Step::Next,
        Some([last]) if last.exchange.prompt == *prompt => Step::Again,
        _ => Step::Foreign,
    }
}

/// For a named one. Unless its client `sends_all`, the history may lack its start, or be left out.
pub(super) fn nearly(
    stored: &[Stored],
    history: &[Exchange],
    prompt: &Prompt,
    sends_all: bool,
    is_repeat: bool,
) -> Step {
    // An app's greeting may come and go, or change. No prompt's place depends on it.
    let greetings = usize::from(
        !stored.is_empty() && history.first().is_some_and(|first| first.prompt.is_empty()),
    );
    let stored = &stored
        [usize::from(stored.first().is_some_and(|first| first.exchange.prompt.is_empty()))..];
    let history = &history[greetings..];
    let is_last = |last: &Stored| last.exchange.prompt == *prompt;
    if history.is_empty() && !sends_all {
        let is_again = stored.last().is_some_and(|last| {
            is_last(last) && (stored.len() == 1 || is_repeat || !last.is_answered)
        });
        return if is_again { Step::Again } else { Step::Next };
    }
    let latest = stored.len().saturating_sub(history.len());
    let repeated =
        latest.checked_sub(1).filter(|_| is_repeat && stored.last().is_some_and(is_last));
    let later = (latest.saturating_sub(MAX_TURNS_BACK)..=latest).rev();
    let starts = repeated.into_iter().chain([0]).chain(later);
    let fit = |start: &usize| Reverse(agreeing(&stored[*start..], history, true));
    let start = starts.min_by_key(fit).unwrap_or(0);
    let (stored, first) = (&stored[start..], agreeing(&stored[start..], history, true));

    let (ours, theirs) = (&stored[first..], &history[first..]);
    let has_prompt = ours.first().zip(theirs.first()).is_some_and(|(ours, theirs)| {
        ours.exchange.prompt == theirs.prompt && !theirs.prompt.is_empty()
    });
    let hide_from = ours.iter().flat_map(|turn| &turn.message_ids).nth(has_prompt.into()).cloned();
    let shares_a_prompt =
        || stored.iter().zip(history).any(|(ours, theirs)| ours.exchange.prompt == theirs.prompt);
    match (ours, theirs, hide_from) {
        ([], [], _) => Step::Next,
        ([last], [], _) if is_last(last) => Step::Again,
        ([next, ..], [], Some(message_id)) if !next.exchange.prompt.is_empty() => {
            Step::Edit { message_id }
        }
        // To hide a whole conversation for a name that was used twice would unlearn all of it.
        _ if !sends_all && !stored.is_empty() && !shares_a_prompt() => Step::Foreign,
        (_, _, hide_from) => Step::Rewrite { hide_from, first: first + greetings, has_prompt },
    }
}

/// How many exchanges the two begin with alike.
fn agreeing(stored: &[Stored], history: &[Exchange], may_be_cut: bool) -> usize {
    let agree = |(ours, theirs): &(&Stored, &Exchange)| {
        ours.exchange.prompt == theirs.prompt && ours.has_reply(&theirs.reply, may_be_cut)
    };
    stored.iter().zip(history).take_while(agree).count()
}

#[cfg(test)]
mod tests {
    use afterword_proto::v1::{Message, Part};
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn prompt(text: &str) -> Prompt {
        Prompt { text: text.into(), attachments: Vec::new() }
    }

    /// From such as `a:A b:B`.
    fn history(written: &str) -> Vec<Exchange> {
        let exchange =
            |(said, reply): (&str, &str)| Exchange { prompt: prompt(said), reply: reply.into() };
        written.split_whitespace().map(|pair| exchange(pair.split_once(':').unwrap())).collect()
    }

    fn messages(history: &[Exchange]) -> Vec<Message> {
        history.iter().flat_map(|exchange| exchange.messages(true)).collect()
    }

    /// Each message's id is its place.
    fn stored(messages: &[Message]) -> Vec<Stored> {
        let mut all = Vec::new();
        for (place, message) in messages.iter().enumerate() {
            let text = format!("{}{}", message.text, Part::joined_text(&message.parts));
            Stored::add(
                &mut all,
                Message { message_id: place.to_string(), text, ..message.clone() },
            );
        }
        all
    }

    #[test]
    fn each_change_of_a_named_conversation_is_told_from_the_others() {
        let session = stored(&messages(&history("a:AA b:BB c:CC")));
        let rewrite = |from: Option<&str>, first, has_prompt| Step::Rewrite {
            hide_from: from.map(Into::into),
            first,
            has_prompt,
        };
        for (sent, last, expected) in [
            ("a:AA b:BB c:CC", "d", Step::Next),
            ("a:AA b:BB c:C", "d", Step::Next),
            ("c:CC", "d", Step::Next),
            ("", "d", Step::Next),
            (":HI a:AA b:BB c:CC", "d", Step::Next),
            (":HI a:AA b:XX", "c", rewrite(Some("3"), 2, true)),
            ("a:AA b:BB", "c", Step::Again),
            ("b:BB", "c", Step::Again),
            ("a:AA", "x", Step::Edit { message_id: "2".into() }),
            ("a:AA", "b", Step::Edit { message_id: "2".into() }),
            ("a:AA b:XX", "c", rewrite(Some("3"), 1, true)),
            ("a:AA b:BB c:CC d:DD", "e", rewrite(None, 3, false)),
            ("x:XX", "y", Step::Foreign),
        ] {
            assert_eq!(
                nearly(&session, &history(sent), &prompt(last), false, false),
                expected,
                "{sent} {last}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_unnamed_session_continues_only_the_same_conversation(ours in vec("[ab]:[AB]", 0..4), theirs in vec("[ab]:[AB]", 0..4)) {
            let step = exactly(&stored(&messages(&history(&ours.join(" ")))), "s", &history(&theirs.join(" ")), &prompt("z"));
            prop_assert_eq!(step == Step::Next, ours == theirs);
        }

        #[test]
        fn after_its_step_a_session_ends_with_what_its_client_has(
            ours in vec("[ab]:[AB]", 0..5), theirs in vec("[ab]:[AB]", 0..5), last in "[ab]", is_repeat in any::<bool>(),
        ) {
            let (mut session, sent) = (messages(&history(&ours.join(" "))), history(&theirs.join(" ")));
            let place = |id: String| id.parse::<usize>().unwrap();
            match nearly(&stored(&session), &sent, &prompt(&last), true, is_repeat) {
                Step::Next => {}
                Step::Again => session.truncate(session.len() - 2),
                Step::Edit { message_id } => session.truncate(place(message_id)),
                Step::Rewrite { hide_from, first, has_prompt } => {
                    session.truncate(hide_from.map_or(usize::MAX, place));
                    session.extend(messages(&sent[first..]).into_iter().skip(has_prompt.into()));
                }
                Step::Foreign => prop_assert!(false),
            }
            prop_assert!(session.ends_with(&messages(&sent)));
        }
    }
}
