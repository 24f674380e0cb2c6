//! Where a summary ends, and what stays verbatim. Pure.

use std::sync::Arc;

use afterword_proto::{internal::v1::MessageRecord, v1::Role};

use super::Occasion;
use crate::conversation::sent_bytes;

/// Finished turns that stay verbatim, if they fit.
const RECENT_TURNS: usize = 2;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Boundary {
    /// How many messages the summary stands for.
    pub(super) covered: usize,
    /// The index of the running turn's prompt, if it is among them. It stays, with its steering.
    pub(super) kept: Option<usize>,
}

/// The summary ends before a prompt or, inside a long turn, before a reply. So it never parts a call from
/// its result.
pub(super) fn choose(
    messages: &[Arc<MessageRecord>],
    window: usize,
    occasion: Occasion<'_>,
) -> Option<Boundary> {
    let bytes =
        |from: usize, to: usize| messages[from..to].iter().map(|m| sent_bytes(m)).sum::<usize>();
    let end = messages.len();
    let room = match occasion {
        Occasion::Asked { .. } | Occasion::NearlyFull => window / 4,
        Occasion::Overflowed => (window / 4).min(bytes(0, end) / 2),
    };
    let prompts: Vec<_> = (0..end).filter(|&index| messages[index].starts_turn()).collect();
    let &latest = prompts.last()?;
    let turns = RECENT_TURNS + usize::from(!matches!(occasion, Occasion::Asked { .. }));
    let recent = prompts[prompts.len().saturating_sub(turns)..].iter().copied();
    let between_turns = recent.filter(|&start| start > 0).find(|&start| bytes(start, end) <= room);

    let boundary = match (between_turns, occasion) {
        (Some(covered), _) => Boundary { covered, kept: None },
        // Even the last turn is long, or it is the only one.
        (None, Occasion::Asked { .. }) if latest > 0 => Boundary { covered: latest, kept: None },
        (None, Occasion::Asked { .. }) => return None,
        (None, _) => {
            let mut steps =
                (latest + 1..end).filter(|&index| messages[index].role() == Role::Assistant);
            match steps.find(|&step| bytes(step, end) <= room).unwrap_or(end) {
                step if step > latest + 1 => Boundary { covered: step, kept: Some(latest) },
                _ => Boundary { covered: latest, kept: None },
            }
        }
    };
    let kept = &messages[boundary.kept.unwrap_or(boundary.covered)..boundary.covered];
    let kept = kept.iter().filter(|message| message.role() == Role::User);
    let gain = bytes(0, boundary.covered) - kept.map(|message| sent_bytes(message)).sum::<usize>();
    // A window that is full of what must stay would otherwise be compacted again at every step.
    let worthwhile = if matches!(occasion, Occasion::NearlyFull) { window / 10 } else { 0 };
    (gain > worthwhile).then_some(boundary)
}

#[cfg(test)]
mod tests {
    use afterword_proto::v1::{Part, Visibility};
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    /// `u` is a prompt, `s` steering, `a` a reply and `t` a tool's result. A capital is a long one.
    fn history(shape: &str) -> Vec<Arc<MessageRecord>> {
        let message = |letter: char| MessageRecord {
            role: match letter.to_ascii_lowercase() {
                'u' | 's' => Role::User,
                'a' => Role::Assistant,
                _ => Role::Tool,
            }
            .into(),
            steering: letter == 's',
            visibility: Visibility::Normal.into(),
            parts: vec![Part::text("x".repeat(if letter.is_uppercase() { 2000 } else { 1 }))],
            ..MessageRecord::default()
        };
        shape.chars().map(message).map(Arc::new).collect()
    }

    /// What stays verbatim.
    fn rest(shape: &str, occasion: Occasion<'_>) -> Option<String> {
        let Boundary { covered, kept } = choose(&history(shape), 4000, occasion)?;
        let kept = shape[kept.unwrap_or(covered)..covered].replace(['a', 'A', 't', 'T'], "");
        Some(format!("{kept}{}", &shape[covered..]))
    }

    #[test]
    fn recent_turns_stay_while_they_fit_and_the_request_always_does() {
        let asked = Occasion::Asked { focus: "" };
        assert_eq!(rest("uauauaua", asked).unwrap(), "uaua");
        assert_eq!(rest("uaua", asked).unwrap(), "ua");
        assert_eq!(rest("uauauA", asked).unwrap(), "uA");
        assert_eq!(rest("ua", asked), None);
        assert_eq!(rest("uAuauau", Occasion::NearlyFull).unwrap(), "uauau");
        assert_eq!(rest("uAU", Occasion::NearlyFull).unwrap(), "U");
        assert_eq!(rest("uauaTatt", Occasion::NearlyFull).unwrap(), "uatt");
        assert_eq!(rest("usaTaTat", Occasion::NearlyFull).unwrap(), "usat");
        assert_eq!(rest("uaU", Occasion::NearlyFull), None);
        assert_eq!(rest("uau", Occasion::Overflowed).unwrap(), "u");
        assert_eq!(rest("U", Occasion::Overflowed), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_result_is_parted_from_its_call_and_the_last_prompt_stays(
            shape in "([uU](a[tT]{1,2}s?){0,3}[aA]?){1,5}",
            occasion in select(&[0, 1, 2][..]),
        ) {
            let occasion = [Occasion::Asked { focus: "" }, Occasion::NearlyFull, Occasion::Overflowed][occasion];
            if let Some(Boundary { covered, kept }) = choose(&history(&shape), 4000, occasion) {
                let prompt = shape.rfind(['u', 'U']).unwrap();
                prop_assert!(covered > 0 && !shape[covered..].starts_with(['t', 'T']));
                prop_assert_eq!(kept, Some(prompt).filter(|prompt| *prompt < covered));
            }
        }
    }
}
