//! Built-in detectors of credentials and personal data. Each is a shape, with a check where there is one.

use std::sync::OnceLock;

use mesh_wire::{Error, Result};
use regex::bytes::{Regex, RegexBuilder};

const CREDENTIALS: &str = "credentials";
const PERSONAL_DATA: &str = "personal-data";

pub(super) struct Detector {
    name: &'static str,
    family: &'static str,
    pub(super) what: &'static str,
    shape: &'static str,
    /// Is given the shape's first group, or else all of it.
    confirms: fn(&[u8]) -> bool,
    /// On first use, so that a detector that no rule names costs nothing.
    compiled: OnceLock<Regex>,
}

const fn detector(
    (name, family, what): (&'static str, &'static str, &'static str),
    shape: &'static str,
    confirms: fn(&[u8]) -> bool,
) -> Detector {
    Detector { name, family, what, shape, confirms, compiled: OnceLock::new() }
}

static ALL: [Detector; 10] = [
    detector(("private-key", CREDENTIALS, "a private key"), r"-----BEGIN[ A-Z0-9]* PRIVATE KEY", |_| true),
    detector(
        ("api-key", CREDENTIALS, "an API key"),
        r"(?x) \b(?:
            (?:AKIA|ASIA)[A-Z0-9]{16}\b | gh[pousr]_[A-Za-z0-9]{36} | github_pat_\w{22} | glpat-[\w-]{20}
          | xox[abeprs]-\d[A-Za-z0-9-]{10} | [sr]k_(?:live|test)_[A-Za-z0-9]{16} | AIza[\w-]{35}
          | sk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{32}|[A-Za-z0-9]{32}) | (?:npm|hf)_[A-Za-z0-9]{34}
          | pypi-AgE[\w-]{32} | SG\.[\w-]{22}\.[\w-]{43}
        )",
        |_| true,
    ),
    detector(("mesh-token", CREDENTIALS, "a Mesh token"), r"\bmesh_([\w-]{43,})", |token| {
        token.iter().any(u8::is_ascii_uppercase)
    }),
    detector(("jwt", CREDENTIALS, "a signed web token"), r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16}", |_| {
        true
    }),
    detector(
        ("password", CREDENTIALS, "a password or secret"),
        r#"(?xi)
            \b[a-z][a-z0-9+]*://[^\s/:@"]*:([^\s/@"]{3,})@
          | authorization["']?[\ \t]*[:=][\ \t]*["']?(?:bearer|basic)\ ([\w.~+/=-]{12,})
          | (?:passw(?:or)?d|secret|token|(?:api|access|secret|account)[_-]?key)["']?[\ \t]*[:=][\ \t]*["']?([^\s"',;]{8,})
        "#,
        is_no_placeholder,
    ),
    detector(
        ("email", PERSONAL_DATA, "an email address"),
        r"[\w.%+-]@(?:[A-Za-z0-9-]+\.)+([A-Za-z]{2,})\b",
        // As in `logo@2x.png`.
        |last| ![&b"png"[..], b"jpg", b"jpeg", b"gif", b"svg", b"webp"].contains(&last),
    ),
    detector(
        ("phone", PERSONAL_DATA, "a telephone number"),
        r"\B\+[1-9](?:[ ().-]{0,2}\d){8,14}\b|(?:\([2-9]\d\d\) ?|\b[2-9]\d\d[.-])[2-9]\d\d[.-]\d{4}\b",
        |_| true,
    ),
    detector(("card", PERSONAL_DATA, "a payment card's number"), r"\b\d(?:[ -]?\d){12,}\b", holds_card),
    detector(
        ("iban", PERSONAL_DATA, "a bank account's number"),
        r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]){11,30}",
        starts_with_iban,
    ),
    detector(("us-ssn", PERSONAL_DATA, "a social security number"), r"\b\d{3}-\d\d-\d{4}\b", |number| {
        !matches!(&number[..3], b"000" | b"666" | [b'9', ..])
            && &number[4..6] != b"00"
            && &number[7..] != b"0000"
    }),
];

impl Detector {
    /// The detectors with these names, or of these families.
    pub(super) fn named(names: &[String]) -> Result<Vec<&'static Self>> {
        let is_meant = |detector: &Self, name: &String| name == detector.name || name == detector.family;
        if let Some(unknown) = names.iter().find(|name| !ALL.iter().any(|known| is_meant(known, name))) {
            let known = ALL.each_ref().map(|detector| detector.name).join(", ");
            return Err(Error::invalid(format_args!(
                "there is no detector {unknown:.100}; there are {CREDENTIALS} and {PERSONAL_DATA}, or singly {known}"
            )));
        }
        Ok(ALL.iter().filter(|detector| names.iter().any(|name| is_meant(detector, name))).collect())
    }

    pub(super) fn finds(&self, text: &str) -> bool {
        // Without Unicode, a word also ends where Chinese text begins, and the search is much quicker.
        let build =
            || RegexBuilder::new(self.shape).unicode(false).build().expect("a built-in shape is valid");
        let shape = self.compiled.get_or_init(build);
        shape.is_match(text.as_bytes())
            && shape.captures_iter(text.as_bytes()).any(|groups| {
                (self.confirms)(groups.iter().skip(1).flatten().next().map_or(&groups[0], |it| it.as_bytes()))
            })
    }
}

/// Code and manuals are full of `password = read(…)` and `token: $TOKEN`. A secret has a digit or a mark.
fn is_no_placeholder(value: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| value.iter().any(test);
    !matches!(value[0], b'$' | b'%' | b'*' | b'=' | b':' | b'&')
        && !has(|byte| b"(<[{".contains(byte))
        && has(u8::is_ascii_alphabetic)
        && has(|byte| byte.is_ascii_digit() || b"!#+@".contains(byte))
}

/// Whether some of the groups in a run of digits make a card's number. A date or a code may stand beside it.
fn holds_card(run: &[u8]) -> bool {
    let groups = |from: usize| run[from..].split(|byte| !byte.is_ascii_digit());
    let starts = (0..run.len()).filter(|&at| at == 0 || !run[at - 1].is_ascii_digit());
    starts.into_iter().any(|start| {
        let mut digits = Vec::new();
        for group in groups(start) {
            // Cards are written in groups of four to six, with perhaps a shorter one at the end.
            if digits.len() + group.len() > 19 || digits.len() < 12 && group.len() < 4 {
                break;
            }
            digits.extend(group.iter().map(|digit| digit - b'0'));
            if is_card(&digits) {
                return true;
            }
        }
        false
    })
}

fn is_card(digits: &[u8]) -> bool {
    let is_issued = matches!(
        (digits, digits.len()),
        ([4, ..], 13 | 16 | 19)
            | ([5, 1..=5, ..] | [2, 2..=7, ..], 16)
            | ([3, 4 | 7, ..], 15)
            | ([3, 0 | 6 | 8, ..], 14)
            | ([3, 5, ..] | [6, 0 | 2 | 4 | 5, ..], 16..=19)
    );
    let weigh = |(at, &digit): (usize, &u8)| if at % 2 == 0 { digit } else { digit * 2 % 10 + digit / 5 };
    is_issued && digits.iter().rev().enumerate().map(weigh).sum::<u8>().is_multiple_of(10)
}

/// The number may end at any space, since a word in capitals may follow it.
fn starts_with_iban(text: &[u8]) -> bool {
    let fold = |rest: u32, byte: &u8| match char::from(*byte).to_digit(36) {
        Some(value @ ..10) => (rest * 10 + value) % 97,
        Some(value) => (rest * 100 + value) % 97,
        None => rest,
    };
    let mut ends = (15..=text.len()).filter(|&end| text.get(end).is_none_or(|&byte| byte == b' '));
    ends.any(|end| text[4..end].iter().chain(&text[..4]).fold(0, fold) == 1)
}

#[cfg(test)]
mod tests;
