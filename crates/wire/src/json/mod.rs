//! JSON that is relayed rather than rebuilt.
//!
//! A [`Json`] is a checked value that is still the sender's own bytes, so large integers, member order and
//! unknown fields survive. An [`Object`] opens one level of it, for the few members that Mesh acts on.

mod object;
mod scan;
#[cfg(test)]
mod tests;
mod write;

use std::{borrow::Cow, fmt};

use bytes::Bytes;
use bytestring::ByteString;
pub use object::Object;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::value::RawValue;
pub use write::Writer;

/// The deepest nesting of arrays and objects that Mesh accepts.
pub const MAX_DEPTH: usize = 128;
/// The most members or elements in a container that Mesh opens. Those it only relays may hold any number.
pub const MAX_ENTRIES: usize = 100_000;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the JSON is not valid UTF-8")]
    Encoding,
    #[error("malformed JSON at byte {0}")]
    Syntax(usize),
    #[error("the JSON is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("a JSON object or array has more than {MAX_ENTRIES} entries")]
    TooWide,
    #[error("the JSON key {0:?} appears twice")]
    DuplicateKey(String),
    #[error("the JSON key {found:?} could be taken for {meant:?}")]
    Lookalike { found: String, meant: &'static str },
    #[error("{0} must be a JSON {1}")]
    Expected(&'static str, &'static str),
}

/// One well-formed JSON value, as it was written. Clones share the bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(ByteString);

impl Json {
    pub const NULL: Self = Self(ByteString::from_static("null"));
    pub const EMPTY_OBJECT: Self = Self(ByteString::from_static("{}"));

    /// A string constant that needs no escapes, given with its quotes.
    pub const fn literal(quoted: &'static str) -> Self {
        let [b'"', inner @ .., b'"'] = quoted.as_bytes() else { panic!("a literal is quoted") };
        let mut at = 0;
        while at < inner.len() {
            assert!(!matches!(inner[at], ..0x20 | b'"' | b'\\'), "a literal needs no escapes");
            at += 1;
        }
        Self(ByteString::from_static(quoted))
    }

    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self, Malformed> {
        let text = utf8(bytes.into())?;
        let start = scan::space(text.as_bytes(), 0);
        let end = scan::value(text.as_bytes(), start, 0)?;
        scan::finish(text.as_bytes(), end)?;
        Ok(Self(text.slice(start..end)))
    }

    /// Encodes one of Mesh's own values.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_string(value).expect("Mesh's own types encode as JSON").into())
    }

    /// Writes an object member by member.
    pub fn object(members: impl FnOnce(&mut Writer)) -> Self {
        Self::sized_object(0, members)
    }

    /// Like [`Json::object`], with room set aside for `payload` bytes of relayed values.
    pub fn sized_object(payload: usize, members: impl FnOnce(&mut Writer)) -> Self {
        let mut text = String::with_capacity(payload + 256);
        Writer::write(&mut text, members);
        Self(text.into())
    }

    pub fn array<'a>(elements: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut text = String::new();
        write::array(&mut text, elements);
        Self(text.into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn into_bytes(self) -> Bytes {
        self.0.into_bytes()
    }

    /// The value at a path of keys, unless it is absent or null.
    pub fn at(&self, path: &[impl AsRef<str>]) -> Option<Self> {
        path.iter().try_fold(self.clone(), |value, key| value.members().ok()?.get(key.as_ref()).cloned())
    }

    /// Whether it stays within the limit on depth when it is put inside so many more containers.
    pub fn fits_inside(&self, containers: usize) -> bool {
        self.size() < 2 * (MAX_DEPTH - containers) || scan::value(self.0.as_bytes(), 0, containers).is_ok()
    }

    pub fn is_null(&self) -> bool {
        self.text() == "null"
    }

    pub fn is_true(&self) -> bool {
        self.text() == "true"
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.0.parse().ok()
    }

    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inner.contains('\\') { self.decode().ok().map(Cow::Owned) } else { Some(Cow::Borrowed(inner)) }
    }

    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.0)
    }

    pub fn members(&self) -> Result<Object, Malformed> {
        Object::read(&self.0, &[])
    }

    pub fn elements(&self) -> Result<Vec<Self>, Malformed> {
        if !self.0.starts_with('[') {
            return Err(Malformed::Expected("the value", "array"));
        }
        let (bytes, mut elements) = (self.0.as_bytes(), Vec::new());
        scan::elements(bytes, 0, |start| {
            if elements.len() == MAX_ENTRIES {
                return Err(scan::Fault::TooWide);
            }
            let end = scan::value(bytes, start, 1)?;
            elements.push(Self(self.0.slice(start..end)));
            Ok(end)
        })?;
        Ok(elements)
    }

    /// Appends the value on one line, for framings that end a message at a line break. A break in
    /// well-formed JSON can only be white space.
    pub fn write_line(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(self.0.as_bytes());
        for at in memchr::memchr2_iter(b'\n', b'\r', self.0.as_bytes()) {
            out[start + at] = b' ';
        }
        out.push(b'\n');
    }
}

fn utf8(bytes: Bytes) -> Result<ByteString, Malformed> {
    ByteString::try_from(bytes).map_err(|_| Malformed::Encoding)
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Self::parse(String::from(text)).map_err(serde::de::Error::custom)
    }
}
