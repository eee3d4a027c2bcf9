//! Writes an object around values that are already JSON.

use std::fmt::Write;

use serde::Serialize;

use super::{Json, Object};

/// An object being written. Whatever is done with it, the result is well-formed.
pub struct Writer<'a> {
    text: &'a mut String,
    empty: bool,
}

impl Writer<'_> {
    pub(crate) fn write(text: &mut String, members: impl FnOnce(&mut Writer)) {
        text.push('{');
        members(&mut Writer { text, empty: true });
        text.push('}');
    }

    fn key(&mut self, key: &str) -> &mut String {
        if !std::mem::take(&mut self.empty) {
            self.text.push(',');
        }
        string(self.text, key);
        self.text.push(':');
        self.text
    }

    pub fn raw(&mut self, key: &str, value: &Json) -> &mut Self {
        self.key(key).push_str(value.text());
        self
    }

    pub fn string(&mut self, key: &str, value: &str) -> &mut Self {
        string(self.key(key), value);
        self
    }

    pub fn number(&mut self, key: &str, value: impl Into<i128>) -> &mut Self {
        write!(self.key(key), "{}", value.into()).expect("a string takes any write");
        self
    }

    pub fn value(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        self.raw(key, &Json::of(value))
    }

    pub fn object(&mut self, key: &str, members: impl FnOnce(&mut Writer)) -> &mut Self {
        Writer::write(self.key(key), members);
        self
    }

    pub fn array<'j>(&mut self, key: &str, elements: impl IntoIterator<Item = &'j Json>) -> &mut Self {
        array(self.key(key), elements);
        self
    }

    /// Writes every member of another object.
    pub fn members(&mut self, object: &Object) -> &mut Self {
        for (key, value) in object.iter() {
            self.raw(key, value);
        }
        self
    }
}

pub(super) fn array<'j>(text: &mut String, elements: impl IntoIterator<Item = &'j Json>) {
    text.push('[');
    for (at, element) in elements.into_iter().enumerate() {
        if at > 0 {
            text.push(',');
        }
        text.push_str(element.text());
    }
    text.push(']');
}

fn string(text: &mut String, value: &str) {
    if value.bytes().any(|byte| matches!(byte, ..0x20 | b'"' | b'\\')) {
        text.push_str(Json::of(value).text());
    } else {
        text.push('"');
        text.push_str(value);
        text.push('"');
    }
}
