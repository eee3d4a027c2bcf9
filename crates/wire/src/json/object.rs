//! A JSON object with its keys decoded and its values left as they were written.

use std::{borrow::Cow, collections::HashSet};

use bytes::Bytes;
use bytestring::ByteString;

use super::{Json, MAX_ENTRIES, Malformed, scan};

/// The members of an object, in order. No key appears twice, so no reader can take another value for a
/// key than Mesh did.
#[derive(Debug, Clone, Default)]
pub struct Object {
    members: Vec<Member>,
}

#[derive(Debug, Clone)]
struct Member {
    key: ByteString,
    value: Json,
    /// The value's own members, where they were split in the same pass. Not yet checked for duplicates.
    opened: Option<Object>,
}

impl Object {
    pub fn parse(bytes: impl Into<Bytes>) -> Result<Self, Malformed> {
        Self::parse_opening(bytes, &[])
    }

    /// Parses an object, and in the same pass splits the objects along the `path` of keys, so that
    /// [`Object::take_object`] need not read them again. `key[]` in the path opens an array, for
    /// [`Object::take_positions`].
    pub fn parse_opening(bytes: impl Into<Bytes>, path: &[&str]) -> Result<Self, Malformed> {
        Self::read(&super::utf8(bytes.into())?, path)
    }

    pub(super) fn read(text: &ByteString, path: &[&str]) -> Result<Self, Malformed> {
        let bytes = text.as_bytes();
        let start = scan::space(bytes, 0);
        if bytes.get(start) != Some(&b'{') {
            scan::finish(bytes, scan::value(bytes, start, 0)?)?;
            return Err(Malformed::Expected("the value", "object"));
        }
        let mut object = Self::default();
        scan::finish(bytes, object.split(text, start, 1, path)?)?;
        object.without_duplicates()
    }

    fn split(&mut self, text: &ByteString, at: usize, depth: usize, path: &[&str]) -> scan::Scan {
        let bytes = text.as_bytes();
        if bytes[at] == b'[' {
            return scan::elements(bytes, at, |start| {
                self.push(position(self.members.len()), text, start, depth, path)
            });
        }
        scan::members(bytes, at, |quoted, start| {
            let key = if bytes[quoted.clone()].contains(&b'\\') {
                let decoded = serde_json::from_slice::<String>(&bytes[quoted.clone()]);
                decoded.map_err(|_| scan::syntax(quoted.start))?.into()
            } else {
                text.slice(quoted.start + 1..quoted.end - 1)
            };
            self.push(key, text, start, depth, path)
        })
    }

    fn push(
        &mut self,
        key: ByteString,
        text: &ByteString,
        start: usize,
        depth: usize,
        path: &[&str],
    ) -> scan::Scan {
        if self.members.len() == MAX_ENTRIES {
            return Err(scan::Fault::TooWide);
        }
        let mut opened = None;
        let end = match (path.first().and_then(|next| next.strip_prefix(&*key)), text.as_bytes().get(start)) {
            (Some(""), Some(b'{')) | (Some("[]"), Some(b'[')) => {
                opened.insert(Self::default()).split(text, start, depth + 1, &path[1..])?
            }
            _ => scan::value(text.as_bytes(), start, depth)?,
        };
        self.members.push(Member { key, value: Json(text.slice(start..end)), opened });
        Ok(end)
    }

    fn without_duplicates(self) -> Result<Self, Malformed> {
        let mut keys = self.members.iter().map(|member| &*member.key);
        let duplicate = if self.members.len() <= 16 {
            keys.enumerate().find(|&(at, key)| self.position(key) != Some(at)).map(|(_, key)| key)
        } else {
            let mut seen = HashSet::with_capacity(self.members.len());
            keys.find(|&key| !seen.insert(key))
        };
        match duplicate.map(shown) {
            Some(key) => Err(Malformed::DuplicateKey(key)),
            None => Ok(self),
        }
    }

    /// Refuses a key that differs from one of `keys` in case alone. Go's and .NET's decoders ignore case,
    /// so an upstream could read that member in place of the one that Mesh acted on.
    pub fn refuse_lookalikes(&self, keys: &[&'static str]) -> Result<(), Malformed> {
        let folded = |key| str::chars(key).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
        for (found, _) in self.iter().filter(|(found, _)| !keys.contains(found)) {
            if let Some(meant) = keys.iter().find(|meant| folded(found).eq(folded(meant))) {
                return Err(Malformed::Lookalike { found: shown(found), meant });
            }
        }
        Ok(())
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.members.iter().position(|member| member.key == key)
    }

    /// The value of a member, unless it is absent or null.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.position(key).map(|at| &self.members[at].value).filter(|value| !value.is_null())
    }

    pub fn get_str(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.as_str()
    }

    /// Removes a member and returns its value, null included.
    pub fn take(&mut self, key: &str) -> Option<Json> {
        self.position(key).map(|at| self.members.remove(at).value)
    }

    /// Removes a member that must be an object. An absent or null one is empty.
    pub fn take_object(&mut self, key: &'static str) -> Result<Self, Malformed> {
        match self.position(key).map(|at| self.members.remove(at)) {
            Some(Member { opened: Some(opened), value, .. }) if value.is_object() => {
                opened.without_duplicates()
            }
            Some(Member { value, .. }) if value.is_object() => value.members(),
            Some(Member { value, .. }) if !value.is_null() => Err(Malformed::Expected(key, "object")),
            _ => Ok(Self::default()),
        }
    }

    /// Removes an array that was opened in parsing, as an object whose keys are `0`, `1` and so on.
    pub fn take_positions(&mut self, key: &'static str) -> Result<Self, Malformed> {
        let member =
            self.position(key).map(|at| self.members.remove(at)).filter(|member| !member.value.is_object());
        member.and_then(|member| member.opened).ok_or(Malformed::Expected(key, "array"))
    }

    /// Removes a member that must be an array. An absent or null one is empty.
    pub fn take_array(&mut self, key: &'static str) -> Result<Vec<Json>, Malformed> {
        match self.take(key) {
            Some(value) if value.text().starts_with('[') => value.elements(),
            Some(value) if !value.is_null() => Err(Malformed::Expected(key, "array")),
            _ => Ok(Vec::new()),
        }
    }

    /// Replaces a member where it stands, or appends it.
    pub fn set(&mut self, key: &str, value: Json) {
        match self.position(key) {
            Some(at) => (self.members[at].value, self.members[at].opened) = (value, None),
            None => self.members.push(Member { key: key.into(), value, opened: None }),
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.members.retain(|member| keep(&member.key));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.members.iter().map(|member| (&*member.key, &member.value))
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// About how many bytes the object takes when written.
    pub fn size(&self) -> usize {
        self.iter().map(|(key, value)| key.len() + value.size() + 4).sum()
    }

    pub fn to_json(&self) -> Json {
        Json::sized_object(self.size(), |object| {
            object.members(self);
        })
    }
}

fn position(index: usize) -> ByteString {
    "0123456789".get(index..=index).map_or_else(|| index.to_string().into(), ByteString::from_static)
}

/// A key, cut short for an error message.
fn shown(key: &str) -> String {
    key[..key.floor_char_boundary(100)].to_owned()
}

impl serde::Serialize for Object {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> serde::Deserialize<'de> for Object {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer)?.members().map_err(serde::de::Error::custom)
    }
}
