//! Keeps a connector's own secrets out of the words that its server sends back.

use mesh_wire::Secret;

/// Shorter values, such as `1` or `info`, are no secrets and would garble the text.
const SHORTEST: usize = 6;

pub(crate) struct Redactor(Vec<String>);

impl Redactor {
    pub(crate) fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        // Text is redacted a line at a time, and a key may span several.
        let lines = secrets.into_iter().flat_map(|secret| secret.expose().lines());
        let mut secrets: Vec<_> = lines.filter(|line| line.len() >= SHORTEST).map(String::from).collect();
        secrets.sort_unstable_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}
