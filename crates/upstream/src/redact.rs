//! Keeps a connector's own secrets out of the words that its server sends back.

use mesh_wire::Secret;
use parking_lot::Mutex;

/// Shorter values, such as `1` or `info`, are no secrets and would garble the text.
const SHORTEST: usize = 6;

pub struct Redactor {
    secrets: Vec<String>,
    /// The latest two tokens that Core was issued. A request with the earlier one may still be under way.
    issued: Mutex<[String; 2]>,
}

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        // Text is redacted a line at a time, and a key may span several.
        let lines = secrets.into_iter().flat_map(|secret| secret.expose().lines());
        let mut secrets: Vec<_> = lines.filter(|line| line.len() >= SHORTEST).map(String::from).collect();
        secrets.sort_unstable_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets, issued: Mutex::default() }
    }

    pub fn add_issued(&self, token: &str) {
        let mut issued = self.issued.lock();
        issued.swap(0, 1);
        issued[0] = token.to_owned();
    }

    pub fn apply(&self, text: &str) -> String {
        let issued = self.issued.lock();
        let secrets = issued.iter().filter(|token| token.len() >= SHORTEST).chain(&self.secrets);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}
