//! The headers by which a modern request repeats parts of its body, for proxies that route on them.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use mesh_wire::{Json, Object};

pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");

const ENCODED: (&str, &str) = ("=?base64?", "?=");

/// The member of a method's `params` that `Mcp-Name` repeats.
pub fn name_key(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

/// `Mcp-Method` and `Mcp-Name` for a request.
pub fn headers(method: &str, params: &Object) -> HeaderMap {
    let name = name_key(method).and_then(|key| params.get_str(key));
    HeaderMap::from_iter([(METHOD, encode(method))].into_iter().chain(name.map(|name| (NAME, encode(&name)))))
}

/// The `Mcp-Param-*` header for an argument that its tool's schema marks, unless it is no plain value.
pub fn parameter(mark: &str, argument: &Json) -> Option<(HeaderName, HeaderValue)> {
    let is_plain = !argument.text().starts_with(['{', '[']);
    let text = argument.as_str().or_else(|| is_plain.then(|| argument.text().into()))?;
    Some((format!("mcp-param-{mark}").parse().ok()?, encode(&text)))
}

pub fn encode(text: &str) -> HeaderValue {
    let is_safe = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && encoded(text).is_none();
    let text = if is_safe {
        Cow::Borrowed(text)
    } else {
        format!("{}{}{}", ENCODED.0, BASE64_STANDARD.encode(text), ENCODED.1).into()
    };
    HeaderValue::from_str(&text).expect("it is printable ASCII")
}

pub fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    let Some(encoded) = encoded(text) else { return Some(text.into()) };
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
}

fn encoded(text: &str) -> Option<&str> {
    text.strip_prefix(ENCODED.0)?.strip_suffix(ENCODED.1)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_stays_text_in_a_header(text in r"(=\?base64\?)?[a \r\n\té:]{0,6}(\?=)?") {
            let value = encode(&text);
            prop_assert_eq!(value.as_bytes(), value.as_bytes().trim_ascii());
            prop_assert_eq!(decode(&value).unwrap(), text);
        }
    }
}
