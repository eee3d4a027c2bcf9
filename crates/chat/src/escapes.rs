//! Reads JSON's escapes as the most lenient provider would, so that none can hide a text.

use std::borrow::Cow;

/// How many times over a text is unescaped. A tool call's arguments are JSON in a string, and may hold more.
const MAX_LAYERS: usize = 8;

/// Every string in well-formed JSON, keys and repeated members included, still escaped.
pub(crate) fn strings(json: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = at + memchr::memchr(b'"', bytes.get(at..)?)? + 1;
        at = start;
        loop {
            at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
            if bytes[at - 1] == b'"' {
                return Some(&json[start..at - 1]);
            }
            at += 1;
        }
    })
}

/// The text, and then what is left each time that its escapes are read.
pub(crate) fn layers(text: Cow<'_, str>) -> impl Iterator<Item = Cow<'_, str>> {
    let next = |text: &Cow<'_, str>| match unescaped(text) {
        Cow::Owned(next) if next.len() < text.len() => Some(Cow::Owned(next)),
        _ => None,
    };
    std::iter::successors(Some(text), next).take(MAX_LAYERS)
}

/// What is no escape stays as it is, and half a surrogate pair becomes U+FFFD.
pub(crate) fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.find('\\') {
        plain.push_str(&rest[..at]);
        rest = &rest[at..];
        let (character, length) = match (rest.as_bytes().get(1), code_unit(rest)) {
            (_, Some(first)) => {
                let units = [first].into_iter().chain(code_unit(&rest[6..]));
                let character = char::decode_utf16(units).next().and_then(Result::ok).unwrap_or('\u{fffd}');
                (character, 6 * character.len_utf16())
            }
            (Some(&same @ (b'"' | b'\\' | b'/')), _) => (same.into(), 2),
            (Some(b'n'), _) => ('\n', 2),
            (Some(b'r'), _) => ('\r', 2),
            (Some(b't'), _) => ('\t', 2),
            (Some(b'b'), _) => ('\u{8}', 2),
            (Some(b'f'), _) => ('\u{c}', 2),
            _ => ('\\', 1),
        };
        plain.push(character);
        rest = &rest[length..];
    }
    (plain + rest).into()
}

fn code_unit(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("\\u")?.get(..4).filter(|digits| !digits.starts_with('+'))?;
    u16::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn strings_read_as_a_decoder_reads_them(key in r#"[a"\\é]{0,5}"#, value in r#"(\PC|[\x00-\x1f"\\]){0,20}"#) {
            let json = json!({ &key: [1, value, null] }).to_string();
            prop_assert_eq!(strings(&json).map(unescaped).collect::<Vec<_>>(), [&*key, &*value]);
            let all_escaped: String = value.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
            prop_assert_eq!(unescaped(&all_escaped), value);
        }

        #[test]
        fn broken_escapes_hide_nothing_after_them(broken in r"(\\|\\u|\\ud83d|\\udc00|d8|é|\+){0,6}") {
            prop_assert!(layers((broken + " secret").into()).all(|layer| layer.ends_with(" secret")));
        }
    }
}
