//! Feeds a parser damaged samples, until it panics or fails its caller's assertions.
//!
//! Most damage swaps whole tokens, so that an input gets past the syntax and into the code that trusts its shape. An input
//! with a new kind of outcome becomes a sample too. A few hundred seeded inputs are tried, or with `TEST_FUZZ_SECS` as many
//! as fit, from `TEST_SEED`.

#![expect(clippy::print_stdout, reason = "the test runner shows it")]

use std::{
    collections::HashSet,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    time::{Duration, Instant},
};

use fastrand::Rng;

const QUICK_INPUTS: usize = 200;
const MAX_SAMPLES: usize = 1000;
const MAX_SAMPLE_BYTES: usize = 8 << 10;

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "null", "true", "[]", "{}", "[[]]", "[null]", "\"\"", "\" \"", "0", "-1", "1.5", "1e308", "-1e308", "1e-9", "nan", "inf",
    "4294967295", "4294967296", "9223372036854775807", "-9223372036854775808", "18446744073709551615", "253402300800",
    "\"\\u0000\"", "\"\\ud83d\"", "\"9999-12-31T23:59:60Z\"", "\"0000-01-01T00:00:00+23:59\"", "\"../..\"", "\"${A}\"", "\"data:,\"",
];
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "é", "İ", "ß", "台", "🍵", "\u{301}", "\u{a0}", "\u{85}", "\u{2028}", "\u{feff}", "\u{e200}", "\0", "\r", "\n", "\t", " ", "\\", "\\n",
    "\"", "'", "`", "#", "$", "${", "}", "[", "{", ":", ": ", "- ", "---\n", "|", "&", "*", "<", "</", ">", "=", "/", ".", ";", "%",
];

/// `parse` names its outcome in a few words, such as its error. It gives whether a sample was read, by `Ok`.
pub fn fuzz(
    name: &str,
    samples: &[impl AsRef<[u8]>],
    mut parse: impl FnMut(&[u8]) -> Result<String, String>,
) {
    let number = |name| std::env::var(name).ok().and_then(|value| value.parse().ok());
    let (seed, time) =
        (number("TEST_SEED").unwrap_or(1), number("TEST_FUZZ_SECS").map(Duration::from_secs));
    let mut samples = Vec::from_iter(samples.iter().map(|sample| sample.as_ref().to_vec()));
    for sample in &samples {
        let outcome = parse(sample);
        assert!(
            outcome.is_ok(),
            "{name} refuses a sample, so damage would not reach far: {outcome:?}"
        );
    }

    let (mut random, mut outcomes, began) = (Rng::with_seed(seed), HashSet::new(), Instant::now());
    let (first_samples, mut tried, mut read) = (samples.len(), 0, 0);
    while time.map_or(tried < QUICK_INPUTS, |time| began.elapsed() < time) {
        let among = if random.bool() { first_samples } else { samples.len() };
        let mut input = samples[random.usize(..among)].clone();
        for _ in 0..random.usize(1..5) {
            let other = &samples[random.usize(..first_samples)];
            damage(&mut input, other, &mut random);
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| parse(&input))).unwrap_or_else(|panic| {
            println!("{name}, seed {seed}, input {tried}: {}", input.escape_ascii());
            resume_unwind(panic)
        });
        (tried, read) = (tried + 1, read + usize::from(outcome.is_ok()));
        let kind = outcome.map_err(|error| error.replace(|c: char| !c.is_ascii_alphabetic(), ""));
        if samples.len() < MAX_SAMPLES && input.len() <= MAX_SAMPLE_BYTES && outcomes.insert(kind) {
            samples.push(input);
        }
    }
    println!("{name}, seed {seed}: {tried} inputs, of which {read} were read");
}

/// As `fuzz`, for a parser that is only ever given text.
pub fn fuzz_text(
    name: &str,
    samples: &[&str],
    mut parse: impl FnMut(&str) -> Result<String, String>,
) {
    fuzz(name, samples, |bytes| parse(&String::from_utf8_lossy(bytes)));
}

fn damage(input: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let (at, piece) = (random.usize(..=input.len()), PIECES[random.usize(..PIECES.len())]);
    let (own, foreign) = (value(input, random), value(other, random));
    let (place, new): (_, Vec<u8>) = match random.u8(..16) {
        0..4 => (own, VALUES[random.usize(..VALUES.len())].into()),
        4..8 => (own, other[foreign].into()),
        8..10 => (at..at, piece.into()),
        10 => (at..at, piece.repeat(1 << random.u8(1..13)).into()),
        11 => (at..input.len().min(at + 1), vec![random.u8(..)]),
        12 => (line(input, at), Vec::new()),
        13 => {
            let start = line(input, at).start;
            (start..start, other[line(other, foreign.start)].repeat(random.usize(1..4)))
        }
        14 => (at..input.len().min(at + random.usize(..8)), Vec::new()),
        _ => (at..input.len(), Vec::new()),
    };
    input.splice(place, new);
}

fn line(text: &[u8], at: usize) -> Range<usize> {
    let start = text[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    start..text[at..].iter().position(|byte| *byte == b'\n').map_or(text.len(), |end| at + end + 1)
}

/// One of a text's strings, words, numbers, or brackets with all that is between them.
fn value(text: &[u8], random: &mut Rng) -> Range<usize> {
    let (mut values, mut open, mut at) = (Vec::new(), Vec::new(), 0);
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    while let Some(byte) = text.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'[' | b'{' => open.push(start),
            b']' | b'}' => values.extend(open.pop().map(|start| start..at)),
            b'"' => {
                while let Some(byte) = text.get(at).filter(|byte| **byte != b'"') {
                    at += if *byte == b'\\' { 2 } else { 1 };
                }
                at = text.len().min(at + 1);
                // Another key is only a missing one, so values come first.
                values.extend(
                    (text.get(at) != Some(&b':') || random.u8(..4) == 0).then_some(start..at),
                );
            }
            _ if is_word(byte) => {
                at += text[at..].iter().take_while(|byte| is_word(byte)).count();
                values.push(start..at);
            }
            _ => {}
        }
    }
    random.choice(values).unwrap_or_default()
}
