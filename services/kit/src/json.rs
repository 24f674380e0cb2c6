//! JSON from other programs.

use std::{borrow::Cow, ops::RangeInclusive};

use crate::steps;

const LEADING: RangeInclusive<u16> = 0xD800..=0xDBFF;
const TRAILING: RangeInclusive<u16> = 0xDC00..=0xDFFF;
/// That of `\uXXXX`.
const ESCAPE_LEN: usize = 6;

/// `json` with U+FFFD in place of each escaped half of a surrogate pair, and everything else where it was.
///
/// JavaScript and Python write such a half when they cut a text in the middle of an emoji. JSON's grammar
/// allows it, but no Rust string can hold it, so a parser would refuse the whole document.
pub fn mended(json: &str) -> Cow<'_, str> {
    let mut mended = Cow::Borrowed(json);
    let mut next = 0;
    for (at, _) in steps::over(json).match_indices('\\') {
        if at < next {
            continue;
        }
        let is_completed = || unit_at(json, at + ESCAPE_LEN).is_some_and(|u| TRAILING.contains(&u));
        next = match unit_at(json, at) {
            Some(unit) if LEADING.contains(&unit) && is_completed() => at + 2 * ESCAPE_LEN,
            Some(unit) if LEADING.contains(&unit) || TRAILING.contains(&unit) => {
                mended.to_mut().replace_range(at..at + ESCAPE_LEN, "\\ufffd");
                at + ESCAPE_LEN
            }
            _ => at + 2,
        };
    }
    mended
}

/// `json` with quotes around each number that a parser would round or refuse: an integer beyond 64 bits, and the
/// `NaN` and `Infinity` that Python writes.
pub fn exact(json: &str) -> Cow<'_, str> {
    let is_inexact = |word: &str| match word.strip_prefix('-').unwrap_or(word) {
        "NaN" | "Infinity" => true,
        digits if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            word.parse::<i64>().is_err() && word.parse::<u64>().is_err()
        }
        _ => false,
    };
    let (mut quoted, mut copied, mut start) = (String::new(), 0, 0);
    let (mut in_string, mut is_escaped) = (false, false);
    for (at, byte) in steps::over(json).bytes().enumerate() {
        if in_string {
            (in_string, is_escaped) = (is_escaped || byte != b'"', !is_escaped && byte == b'\\');
            start = at + 1;
        } else if b"\"{}[],: \t\r\n".contains(&byte) {
            if is_inexact(steps::over(&json[start..at])) {
                quoted.extend([&json[copied..start], "\"", &json[start..at], "\""]);
                copied = at;
            }
            (in_string, start) = (byte == b'"', at + 1);
        }
    }
    if copied == 0 { json.into() } else { (quoted + &json[copied..]).into() }
}

/// The UTF-16 unit that is escaped at `at`, if one is.
fn unit_at(json: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(json.get(at..at + ESCAPE_LEN)?.strip_prefix("\\u")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    #[test]
    fn only_a_number_that_would_change_is_quoted() {
        let kept =
            r#"{"é\\":"NaN","\" NaN ":[-9223372036854775808,18446744073709551615,1e+30,null]}"#;
        assert_eq!(exact(kept), kept);
        let changed = exact("[NaN, -Infinity,20000000000000000001]");
        assert_eq!(changed, r#"["NaN", "-Infinity","20000000000000000001"]"#);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_escaped_units_read_as_lossy_utf_16(
            units in vec(select(vec![0xD83D, 0xDE00, 0x5C, 0x75, 0x64, 0x38, 0xE9]), 0..12),
        ) {
            let written: String = units.iter().map(|&unit: &u16| match u8::try_from(unit) {
                Ok(b'\\') => r"\\".to_owned(),
                Ok(byte) => char::from(byte).to_string(),
                Err(_) => format!("\\u{unit:04x}"),
            }).collect();
            let read: String = serde_json::from_str(&mended(&format!("\"{written}\""))).unwrap();
            prop_assert_eq!(read, String::from_utf16_lossy(&units));
        }
    }
}
