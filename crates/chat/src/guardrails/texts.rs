//! The text that a model would read in a request or a tool's result, however it was written.

use std::borrow::Cow;

use mesh_wire::{Json, Object};

use crate::escapes::{layers, strings, unescaped};

/// The words of a request's own structure, which would make a pattern such as `user` match every request.
const STRUCTURE: [&str; 18] = [
    "role",
    "system",
    "developer",
    "user",
    "assistant",
    "tool",
    "content",
    "type",
    "text",
    "image_url",
    "url",
    "tool_calls",
    "tool_call_id",
    "id",
    "function",
    "name",
    "arguments",
    "parameters",
];

/// Texts end to end in one buffer, so that a request of many small strings takes little more than itself.
#[derive(Default)]
pub(super) struct Texts {
    /// Each as the model reads it, on a line of its own.
    read: Joined,
    /// The same with further escapes read, and parts of one message joined.
    derived: Joined,
}

#[derive(Default)]
struct Joined {
    text: String,
    ends: Vec<u32>,
}

impl Texts {
    /// Everything in it but the model's name, since a provider may give the model any of it.
    pub(super) fn of_request(request: &Object) -> Self {
        let mut texts = Self::default();
        for (key, value) in request.iter().filter(|(key, _)| *key != "model") {
            for text in strings(value.text()).filter(|text| !STRUCTURE.contains(text)).map(unescaped) {
                if !is_media(&text) {
                    texts.add(text);
                }
            }
            if key == "messages" {
                value.elements().iter().flatten().for_each(|message| texts.add_joined_parts(message));
            }
        }
        texts
    }

    pub(super) fn of_result(text: &str) -> Self {
        let mut texts = Self::default();
        texts.add(text.into());
        texts
    }

    fn add(&mut self, text: Cow<'_, str>) {
        self.read.push(&text);
        layers(text).skip(1).for_each(|layer| self.derived.push(&layer));
    }

    fn add_joined_parts(&mut self, message: &Json) {
        if message.at(&["content"]).is_some_and(|content| content.text().starts_with('[')) {
            layers(words(message).into()).for_each(|layer| self.derived.push(&layer));
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &str> {
        self.read.iter().chain(self.derived.iter())
    }

    pub(super) fn as_read(&self) -> &str {
        &self.read.text
    }
}

impl Joined {
    fn push(&mut self, text: &str) {
        if !text.is_empty() {
            self.text.push_str(text);
            self.ends.push(u32::try_from(self.text.len()).unwrap_or(u32::MAX));
            self.text.push('\n');
        }
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        let ends = self.ends.iter().map(|&end| end as usize);
        ends.scan(0, |start, end| self.text.get(std::mem::replace(start, end + 1)..end))
    }
}

/// The content of a message, whether it is a string or parts.
pub(super) fn words(message: &Json) -> String {
    let content = message.at(&["content"]).unwrap_or(Json::NULL);
    let parts = content
        .elements()
        .map_or_else(|_| vec![content], |parts| parts.iter().filter_map(|part| part.at(&["text"])).collect());
    parts.iter().filter_map(|part| strings(part.text()).next()).map(unescaped).collect()
}

/// A picture or sound in base64, in which any short pattern would sooner or later be found.
fn is_media(text: &str) -> bool {
    let is_made_of =
        |text: &str, others: &[u8]| text.bytes().all(|it| it.is_ascii_alphanumeric() || others.contains(&it));
    let rest = ["data:image/", "data:audio/", "data:video/"].iter().find_map(|kind| text.strip_prefix(kind));
    rest.and_then(|rest| rest.split_once(";base64,"))
        .is_some_and(|(format, data)| format.len() < 16 && is_made_of(data, b"+/="))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn holds(request: String, secret: &str) -> bool {
        Texts::of_request(&Object::parse(request).unwrap()).all().any(|text| text.contains(secret))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_spelling_or_nesting_hides_a_text(secret in "[A-Z/é😀]{6,12}", escaped: u16, depth in 0..5_usize) {
            let spell = |(at, character): (usize, char)| match escaped >> at & 1 {
                0 => character.to_string(),
                _ => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
            };
            let mut value = format!("\"\\ud800 {}\"", secret.chars().enumerate().map(spell).collect::<String>());
            for _ in 0..depth {
                value = json!(format!(r#"{{"key":{value}}}"#)).to_string();
            }
            for request in [
                r#"{"messages":[{"content":VALUE}]}"#,
                r#"{"messages":[{"content":VALUE,"content":"twice"}]}"#,
                r#"{"messages":[{"tool_calls":[{"function":{"arguments":VALUE}}]}]}"#,
                r#"{"Messages":[{"content":[{"text":VALUE}]}]}"#,
                r#"{"tools":[{"function":{"parameters":{VALUE:1}}}]}"#,
            ] {
                prop_assert!(holds(request.replace("VALUE", &value), &secret), "{request} {value}");
            }
        }
    }

    #[test]
    fn parts_are_joined_and_structure_and_pictures_are_left_out() {
        let picture = json!({ "type": "image_url", "image_url": { "url": "data:image/png;base64,QUJD" } });
        let content = json!([{ "type": "text", "text": "sec" }, picture, { "type": "text", "text": "ret" }]);
        let request =
            json!({ "model": "gpt", "messages": [{ "role": "user", "content": content }] }).to_string();
        assert!(holds(request.clone(), "secret"));
        assert!(["user", "QUJD", "gpt"].iter().all(|text| !holds(request.clone(), text)));
    }
}
