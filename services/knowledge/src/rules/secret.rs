//! Finds keys, passwords and card numbers in text. Pure. In doubt it says yes, which costs one memory.

use std::sync::LazyLock;

use afterword_kit::{steps, text::cut};
use regex::{Captures, Match, Regex};

use crate::words::words;

/// Keys by their issuers' prefixes; then a private key, and a password in a command, a URL or a header.
const BY_FORM: &str = r"(?x-u)
      \b(?P<key>(?:[sprw]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|awt_|hf_|npm_|pypi-|gsk_|xai-|AIza|ya29\.)
          [\w-]{16,} | (?:AKIA|ASIA)[A-Z0-9]{16})
    | (?P<block>-----BEGIN[A-Z\x20]*PRIVATE\x20KEY)
    | (?: \x20(?:-u|--user|-U)\x20[\w.@-]+[:%] | \x20-pass(?:in|out)?\x20pass:
        | \b(?:mysql\w*|mariadb\w*|7z)\x20(?:[!-~]+\x20){0,8}?-p
        | \b(?:sshpass|(?:docker|podman|az|oc|cf)\x20login|mongo(?:sh|dump|restore|import|export)|cqlsh)\x20(?:[!-~]+\x20){0,8}?-p\x20?
        | \b(?:sqlcmd|bcp|zip|unzip|ipmitool|mosquitto_\w+)\x20(?:[!-~]+\x20){0,8}?-P\x20?
        | \b(?:redis|valkey)-cli\x20(?:[!-~]+\x20){0,8}?(?:-a|--pass|AUTH|auth)\x20
        | \bldap\w+\x20(?:[!-~]+\x20){0,8}?-w\x20
        | \b(?i:identified\x20(?:with\x20\w+\x20)?by)\x20' | \brequirepass\x20 ) (?P<in_flag>[!-~]{4,})
    | \b(?i:cookie):\x20?(?P<in_cookie>[\w.-]{1,64}=[!-:<-~]{4,}(?:;\x20?[\w.-]{1,64}=[!-:<-~]*)*)
    | ://[\w.%+-]*:(?P<in_url>[!-.0-?A-~]{3,})@
    | \b(?i:bearer|basic)\x20(?P<in_header>[\w.~+/=-]*\d[\w.~+/=-]{6,})";

// These two may read to the end of a run without spaces before they fail. As branches of `BY_FORM` they would do so
// again after each of its matches in that run, which is quadratic.
const SIGNED_TOKEN: &str = r"(?-u)\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)";
const BEFORE_LABEL: &str =
    r"(?-u)([!-~]{4,}) is (?:my|the|our) (?:\w+ )?(?i:password|passphrase|pin)\b";

const LONG_RUN: &str = r"[A-Za-z0-9+_=-]{24,}";
const CARD_DIGITS: &str = r"(?-u)\b[2-6](?:\d[ -]?){13,17}\d\b";

/// A word for a password, which may be any word, or for a key, which is never one; perhaps what it is for,
/// and perhaps "is".
const LABEL: &str = r#"(?xi)
    (?: (?P<password> (?:pass(?:word|wd|phrase|code) | _pass | \bpwd? | contraseña | mot\x20de\x20passe | passwort
            | kennwort | senha | wachtwoord | пароль) \b | 密码 | 密碼 | パスワード | 비밀번호 )
      | (?P<pin> \bpin\b ) | secret | token | credentials? | (?:\b|_|api)key | \bclave | schlüssel | ключ | 密钥 )
    ["'*`]* (?P<is> (?:\x20(?:for|to|of|on|de|del|für) (?:\x20\S+){1,4}?)?
        (?: \x20?[:=：是为は] | (?:\x20(?:is|was|es|est|ist|é|è|lautet)|['’]s)\b:? ) )?"#;

/// How far after "password" its value may come.
const WORDS_AFTER_LABEL: usize = 5;

const COLUMNS: [&str; 6] =
    ["password", "passwd", "pwd", "passphrase", "passwort", "login_password"];

/// A key of these kinds is a database's.
const TABLE_KEYS: [&str; 8] =
    ["primary", "foreign", "unique", "composite", "partition", "sort", "cache", "lookup"];

/// What follows "the password is" without being one.
const NO_PASSWORD: &str = "wrong incorrect invalid correct required missing empty expired stored kept saved \
    long short weak strong hashed encrypted reset changed being still never always also only protected \
    managed same different secret true false null none string from with that this there what it which here";

/// What comes before a digest in base 64.
const DIGESTS: [&str; 6] = ["sha1-", "sha256-", "sha384-", "sha512-", "SHA256:", "h1:"];
const DIGEST_WORDS: [&str; 7] = ["commit", "hash", "sha", "md", "checksum", "digest", "uuid"];

/// The pieces of the names of ciphers, hashes, curves and encodings. Each may have one of the sizes after it.
const ALGORITHMS: &str = "aes argon2d argon2i argon2id base bcrypt bit blake2b blake2s blake3 cbc chacha20 ctr curve25519 ecdsa \
    ed25519 es gcm hmac hs md5 nistp oauth2 p256 p384 p521 pbkdf2 pkcs8 pkcs12 poly1305 rs rsa scrypt secp256k1 sha sha1 sha3 ssh \
    utf8 x25519 x509 xchacha20";
const SIZES: [&str; 11] =
    ["64", "128", "192", "224", "256", "384", "512", "521", "2048", "3072", "4096"];

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests use each")]
static PATTERNS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [LABEL, LONG_RUN, CARD_DIGITS, BY_FORM, SIGNED_TOKEN, BEFORE_LABEL]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

#[expect(clippy::expect_used, reason = "the pattern is a constant, and a test uses it")]
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$)")
        .expect("a valid pattern")
});

/// The secrets themselves, without their labels.
pub(super) fn secrets(text: &str) -> impl Iterator<Item = &str> {
    let [by_label, long_run, digits, by_form @ ..] = &*PATTERNS;
    let formed = by_form
        .iter()
        .flat_map(|form| form.captures_iter(steps::over(text)))
        .filter(|found| found.name("key").is_none_or(|key| !is_name(key.as_str())))
        .filter_map(|found| found.iter().skip(1).flatten().next());
    let labelled = by_label.captures_iter(text).filter_map(|label| labelled_value(&label, text));
    let random =
        long_run.find_iter(text).filter(|run| !is_digest(text, run)).map(|run| run.as_str());
    let random = random.filter(|run| looks_random(run) || is_hex_number(run));
    let cards = digits.find_iter(text).map(|run| run.as_str()).filter(|run| passes_luhn(run));
    let named = formed
        .map(|found| found.as_str().trim_end_matches(';').trim_matches(['\'', '"']))
        .filter(|value| !is_no_password(value))
        .chain(labelled);
    let named = named.chain(in_columns(text));
    named.filter(|value| !is_placeholder(value) && !is_algorithm(value)).chain(random).chain(cards)
}

/// What stands under "password" in a table, of Markdown's or with commas, semicolons or tabs.
fn in_columns(text: &str) -> impl Iterator<Item = &str> {
    let cells =
        |line, mark| str::split(line, mark).map(|cell| cell.trim_matches([' ', '"', '*', '`']));
    let is_heading = |cell: &str| COLUMNS.iter().any(|name| name.eq_ignore_ascii_case(cell));
    let is_value = |cell: &&str| {
        cell.len() >= 4 && cell.contains(char::is_alphanumeric) && !is_no_password(cell)
    };
    // Its mark, its place, and how many columns there are.
    let mut column: Option<(char, usize, usize)> = None;
    let lines = steps::over(text).lines();
    lines.clone().zip(lines.skip(1).chain([""])).filter_map(move |(line, next)| {
        if let Some((mark, place, _)) =
            column.filter(|(mark, _, count)| cells(line, *mark).count() == *count)
        {
            return cells(line, mark).nth(place).filter(is_value);
        }
        // Prose and code have a space after their marks, and an exported table has none.
        let mark = match next.contains("--") && next.chars().all(|mark| "|-: ".contains(mark)) {
            true => Some('|'),
            false => ['\t', ',', ';']
                .into_iter()
                .find(|mark| line.contains(*mark))
                .filter(|_| !line.contains([' ', '(', '='])),
        };
        column = mark.and_then(|mark| {
            let place = cells(line, mark).position(is_heading).filter(|place| *place > 0)?;
            Some((mark, place, cells(line, mark).count()))
        });
        None
    })
}

/// Such as `sk-learn-compatible-estimators`, which only begins as a key does.
fn is_name(value: &str) -> bool {
    let is_word =
        |piece: &str| piece.len() < 14 && piece.bytes().all(|byte| byte.is_ascii_lowercase());
    value.split(['-', '_']).all(is_word)
}

/// One word with capitals, small letters and digits, or with two of those and a sign: an answer to "What is the password?"
fn is_lone_password(text: &str) -> bool {
    let kinds = [char::is_ascii_uppercase, char::is_ascii_lowercase, char::is_ascii_digit];
    let kinds = || kinds.iter().filter(|kind| text.chars().any(|mark| kind(&mark))).count();
    (6..=64).contains(&text.len())
        && !text.contains(|mark: char| !mark.is_ascii_graphic() || "/:.(".contains(mark))
        && text.contains(|mark: char| mark.is_ascii_digit())
        && kinds() + usize::from(text.contains(['!', '@', '#', '$', '%', '^', '&', '*'])) >= 3
}

fn labelled_value<'a>(label: &Captures<'_>, text: &'a str) -> Option<&'a str> {
    let rest = cut(text[label.get(0)?.end()..].trim_start_matches([' ', '\n', '\r', '*']), 200);
    let sentence = steps::over(rest).split(['\n', '。', '，']).next()?.split(". ").next()?;
    let bare = |word: &'a str| word.trim_matches(|c: char| "\"'`*“”.,;!?()}".contains(c));
    let following: Vec<_> = sentence.split_whitespace().map(bare).take(WORDS_AFTER_LABEL).collect();
    let first = following.first()?.split(['"', '\'', ',', ';']).next()?;
    let is_stated = label.name("is").is_some();
    let has_digit = |word: &&str| {
        word.len() >= 4 && word.is_ascii() && word.contains(|c: char| c.is_ascii_digit())
    };

    if label.name("password").is_none() {
        let before = text[..label.get(0)?.start()].trim_end_matches(' ').as_bytes();
        let ends_with = |kind: &&str| {
            before[before.len().saturating_sub(kind.len())..].eq_ignore_ascii_case(kind.as_bytes())
        };
        if TABLE_KEYS.iter().any(ends_with) && first.contains('_') {
            return None;
        }
        let is_pin = label.name("pin").is_some();
        let is_key = first.contains(|c: char| c.is_ascii_alphabetic())
            && first.len() >= if is_stated { 8 } else { 12 };
        return Some(first).filter(|first| has_digit(first) && (is_key || is_pin && is_stated));
    }
    let is_phrase =
        following.len() >= 4 && words(sentence).len() == sentence.split_whitespace().count();
    match is_stated {
        true if first.len() >= 4 && !is_no_password(first) => Some(first),
        true if is_phrase => Some(sentence.trim_end_matches('.')),
        _ => following
            .into_iter()
            .find(|word| has_digit(word) && !is_algorithm(word))
            .filter(|word| !word.eq_ignore_ascii_case("1password")),
    }
}

fn is_no_password(word: &str) -> bool {
    NO_PASSWORD.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

/// With a mark in the place of each. To refuse a text it is enough to find one of them, and this needs all of each.
pub fn without_secrets(text: &str) -> String {
    let span = |secret: &str| {
        let start = secret.as_ptr().addr() - text.as_ptr().addr();
        // As in "changed it from this to that".
        let successor = text[start + secret.len()..].strip_prefix(" to ").map(|rest| {
            " to ".len() + cut(rest, 200).split(char::is_whitespace).next().map_or(0, str::len)
        });
        start..start + secret.len() + successor.unwrap_or(0)
    };
    let keys = PRIVATE_KEY.find_iter(text).map(|key| key.range());
    let lone = Some(text.trim()).filter(|text| is_lone_password(text));
    let mut spans = Vec::from_iter(secrets(text).chain(lone).map(span).chain(keys));
    spans.sort_by_key(|span| span.start);
    let (mut masked, mut done) = (String::new(), 0);
    for span in spans {
        if span.start >= done {
            masked.extend([&text[done..span.start], "[a secret]"]);
        }
        done = done.max(span.end);
    }
    masked + &text[done..]
}

pub(super) fn holds_secret(text: &str) -> bool {
    secrets(text).next().is_some()
}

/// Such as `$TOKEN`, `<key>`, `DB_PASSWORD` or `~/.ssh/id_ed25519`: where a secret is, and not what.
fn is_placeholder(value: &str) -> bool {
    let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    value.starts_with(['<', '{', '[', '~', '/'])
        || value.starts_with("${")
        || value.strip_prefix('$').is_some_and(is_variable)
        || value.contains('_') && is_variable(value)
        || value.chars().all(|c| matches!(c, '*' | 'x' | 'X' | '.'))
}

/// A commit id, a checksum or a UUID, alone or as part of a name. Many keys look the same, so a word for one must not be near.
fn is_digest(text: &str, run: &Match<'_>) -> bool {
    let (before, after, run) = (&text[..run.start()], &text[run.end()..], run.as_str());
    let last = |bytes| &before[before.ceil_char_boundary(before.len().saturating_sub(bytes))..];
    let is_hex = |piece: &str| piece.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_word = |piece: &str| piece.len() < 12 && !looks_random(piece);
    let is_called_one = || {
        let mut words = last(24).split(|c: char| !c.is_ascii_alphabetic());
        words.any(|word| DIGEST_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
    };
    let [by_label, ..] = &*PATTERNS;
    let has_label = |near| by_label.captures_iter(near).any(|label| label.name("pin").is_none());
    DIGESTS.iter().any(|name| run.starts_with(name) || before.ends_with(name))
        || run.split(['-', '_', '=']).all(|piece| is_hex(piece) || is_word(piece))
            && (is_called_one() || !has_label(last(80)) && !has_label(cut(after, 40)))
}

/// Such as `aes-256-gcm`, `RS256` or `ed25519`: a kind of key, and not one.
fn is_algorithm(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    let is_named = |piece: &str| {
        let bare = SIZES.iter().find_map(|size| piece.strip_suffix(size));
        ALGORITHMS.split(' ').any(|known| known == piece || Some(known) == bare)
    };
    let is_size = |piece: &str| SIZES.contains(&piece);
    let mut pieces = value.split(['-', '_', '/']);
    pieces.clone().any(is_named) && pieces.all(|piece| is_named(piece) || is_size(piece))
}

/// A long name changes between letters and digits a few times, and a key all the time.
fn looks_random(run: &str) -> bool {
    let kinds: Vec<_> = run
        .bytes()
        .filter(u8::is_ascii_alphanumeric)
        .map(|b| (b.is_ascii_digit(), b.is_ascii_uppercase()))
        .collect();
    let changes = kinds.windows(2).filter(|pair| pair[0] != pair[1]).count();
    kinds.iter().filter(|(is_digit, _)| *is_digit).count() >= 2 && changes * 3 >= run.len()
}

/// With so few letters, one may change to digits too seldom to look random.
fn is_hex_number(run: &str) -> bool {
    run.bytes().all(|byte| byte.is_ascii_hexdigit()) && run.contains(|c: char| c.is_ascii_digit())
}

fn passes_luhn(run: &str) -> bool {
    let digits = run.chars().rev().filter_map(|c| c.to_digit(10)).zip([1, 2].into_iter().cycle());
    digits.map(|(digit, weight)| digit * weight / 10 + digit * weight % 10).sum::<u32>() % 10 == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_by_its_form_or_its_label() {
        let key = format!("sk-{}", "a".repeat(24));
        for (text, secret) in [
            (&*format!("use {key} for it"), &*key),
            ("My password is swordfish.", "swordfish"),
            ("the password for the guest wifi is lemon-tree, ok?", "lemon-tree"),
            ("run it with --password hunter22", "hunter22"),
            ("export DEPLOY_TOKEN=ab12cd34ef", "ab12cd34ef"),
            (r#"{"api_key": "q1w2e3r4t5"}"#, "q1w2e3r4t5"),
            ("postgres://app:letmein@db/app", "letmein"),
            ("mi contraseña es girasol", "girasol"),
            ("我的密码是abc123456", "abc123456"),
            ("I changed my password to hunter22", "hunter22"),
            ("My password's still hunter22.", "hunter22"),
            ("**Password:**\nhunter22", "hunter22"),
            ("My password is correct horse battery staple", "correct horse battery staple"),
            ("Hunter22x is my password", "Hunter22x"),
            ("DB_PASS=Hunter22x", "Hunter22x"),
            ("curl -u admin:Hunter22x", "Hunter22x"),
            ("mysql -u root -pHunter22x", "Hunter22x"),
            ("sshpass -p 'lemontree' ssh db", "lemontree"),
            ("docker login -u me -p lemontree example.org", "lemontree"),
            ("redis-cli -h db -a lemontree ping", "lemontree"),
            ("sqlcmd -S db -U sa -P lemontree", "lemontree"),
            ("openssl enc -pass pass:lemontree", "lemontree"),
            ("CREATE USER app IDENTIFIED BY 'lemontree';", "lemontree"),
            ("Cookie: sid=lemontree; seen=1", "sid=lemontree; seen=1"),
            ("| Site | Password |\n|---|---|\n| shop | lemontree |", "lemontree"),
            ("name,password,note\nshop,lemontree,old", "lemontree"),
            ("it is eyJhbGciOiJub25l.eyJzdWIiOiJtZSJ9.", "eyJhbGciOiJub25l.eyJzdWIiOiJtZSJ9."),
            ("PIN: 4821", "4821"),
            ("the API key is 3f786850e387550fdab836ed7e6dc881", "3f786850e387550fdab836ed7e6dc881"),
            ("it is Zk3_q9Lm2-Xv7Rt4_Bn8Wc1-Hp6Js5", "Zk3_q9Lm2-Xv7Rt4_Bn8Wc1-Hp6Js5"),
            ("the password is sha256lover", "sha256lover"),
            ("My password is P4ssw0rd", "P4ssw0rd"),
            ("postgres://app:ed1234@db", "ed1234"),
            ("3f786850e387550fdab836ed is my API key", "3f786850e387550fdab836ed"),
            ("Our shared key here: 3f786850e387550fdab836ed", "3f786850e387550fdab836ed"),
            ("use this key to call them: 3f786850e387550fdab836ed", "3f786850e387550fdab836ed"),
            ("it is 9fK2mQ7xLp4Rz8Vb1Nc6Ht3Wd5", "9fK2mQ7xLp4Rz8Vb1Nc6Ht3Wd5"),
            ("card 4111 1111 1111 1111", "4111 1111 1111 1111"),
        ] {
            assert_eq!(secrets(text).next(), Some(secret), "{text}");
        }
    }

    #[test]
    fn a_message_that_is_only_a_password_is_masked() {
        let masked =
            ["Hunter22x\n", "p@ssw0rd", "Thanks!", "v1.2.3-RC1", "python3"].map(without_secrets);
        assert_eq!(masked, ["[a secret]\n", "[a secret]", "Thanks!", "v1.2.3-RC1", "python3"]);
    }

    #[test]
    fn finding_secrets_is_linear() {
        afterword_linear::check(|text| secrets(text).count());
    }

    /// The library's steps are not counted. If it read the run again for each, this would take hours.
    #[test]
    fn every_secret_in_one_long_run_is_found() {
        for secret in ["://me:letmein@", "-eyJ-AKIAAAAAAAAAAAAAAAAA"] {
            assert_eq!(secrets(&secret.repeat(30_000)).count(), 30_000);
        }
    }

    #[test]
    fn talk_of_secrets_is_no_secret() {
        for text in [
            "I keep my passwords in Bitwarden, and my password manager is fine.",
            "The password is stored in the vault.",
            "Set password=$DB_PASSWORD and token: <your token>",
            "The token limit is 4096, and the key is consistency.",
            "Always pin dependencies. My key is ~/.ssh/id_ed25519.",
            "See AbstractSingletonProxyFactoryBean2 and task-queue-worker-service-v2.",
            "id 0192f3a4-7b1c-7def-8a21-3c4d5e6f7a8b, call 0044 20 7946 0958",
            "We pin the parser to commit 3f786850e387550fdab836ed7e6dc881de23001b.",
            "The image is app@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
            "Deploy release-3f786850e387550fdab836ed7e6dc881de23001b, or build_9f86d081884c7d659a2feaa0.",
            "integrity sha512-9fK2mQ7xLp4Rz8Vb1Nc6Ht3Wd5aB7c, and host SHA256:9fK2mQ7xLp4Rz8Vb1Nc6Ht3Wd5",
            "We hash each password with argon2id, and the signing key is aes-256-gcm.",
            "Our password is bcrypt with PBKDF2 before; the SSH key is ssh-ed25519.",
            "Only TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 on x86_64-unknown-linux-gnu.",
            "Use sk-learn-compatible-estimators; the primary key is order_id_v2.",
            "mkdir -p build/release && docker run -p 8080:80 app && mysql -u root -p",
            "login(user, password, host)\nprint(first, second, third)",
            "Customers are identified by their email. Run docker run --name mongo -p 27017:27017 mongo",
            "| Field | Type |\n|---|---|\n| password | string |\n| email | string |",
            "username, password, email,\nfirstName, lastName, phone,",
        ] {
            assert_eq!(secrets(text).next(), None, "{text}");
        }
    }
}
