//! From text to the terms that BM25 counts.

use std::{borrow::Cow, iter};

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

/// Anything longer is a hash or encoded data, and its start tells it apart.
const MAX_WORD_CHARS: usize = 64;

/// Calls `emit` with each word of the text, in lower case and without accents.
pub(crate) fn each_word(text: &str, mut emit: impl FnMut(&str)) {
    let text = fold(text);
    for run in text.split(|c: char| !c.is_alphanumeric()) {
        let mut rest = run;
        while let Some(first) = rest.chars().next() {
            let end = rest.find(|c| is_unspaced(c) != is_unspaced(first)).unwrap_or(rest.len());
            let (piece, after) = rest.split_at(end);
            if is_unspaced(first) {
                characters_and_pairs(piece, &mut emit);
            } else {
                identifier(piece, &mut emit);
            }
            rest = after;
        }
    }
}

pub(crate) fn stem(word: &str) -> Cow<'_, str> {
    Stemmer::create(Algorithm::English).stem(word)
}

/// `getUser_name` as `get User name`, which a language model reads better.
pub(crate) fn spaced(title: &str) -> String {
    title.split(['_', ' ']).flat_map(humps).collect::<Vec<_>>().join(" ")
}

/// English words that shape a question and say nothing of its subject. Among short texts they are rare
/// enough for BM25 to take them for the subject.
pub(crate) fn is_function_word(word: &str) -> bool {
    const WORDS: &str = "a about am an and any are as at be been being but by can could did do does for from \
        had has have he her his how i if in into is it its me my of on or our please s she should so some such \
        t than that the their them then there these they this those to us was we were what when where which \
        who whom why will with would you your";
    WORDS.split(' ').any(|known| known == word)
}

fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    // Only the accents of alphabets go. The marks of kana change the word, and are joined on again.
    text.nfkd().filter(|c| !matches!(c, '\u{300}'..='\u{36f}' | '\u{ad}')).nfc().collect::<String>().into()
}

fn identifier(word: &str, emit: &mut impl FnMut(&str)) {
    for part in humps(word) {
        emit(&lower(part));
        // The whole word counts too, so that "github" finds "GitHub".
        if part.len() < word.len() && word.as_ptr() == part.as_ptr() {
            emit(&lower(word));
        }
    }
}

fn lower(word: &str) -> Cow<'_, str> {
    if word.len() <= MAX_WORD_CHARS && word.bytes().all(|b| b.is_ascii_lowercase()) {
        return word.into();
    }
    let mut lower = String::with_capacity(word.len());
    for c in word.chars().take(MAX_WORD_CHARS).flat_map(char::to_lowercase) {
        // These have no decomposition for `fold` to use.
        match c {
            'ß' => lower.push_str("ss"),
            'æ' => lower.push_str("ae"),
            'œ' => lower.push_str("oe"),
            'ø' => lower.push('o'),
            'ł' => lower.push('l'),
            'đ' => lower.push('d'),
            'ı' => lower.push('i'),
            'ς' => lower.push('σ'),
            _ => lower.push(c),
        }
    }
    lower.into()
}

/// The parts of a word in camel case. An acronym is one part, and keeps its plural: `list`, `URLs`.
fn humps(mut rest: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let mut previous = rest.chars().next()?;
        let starts_part = |&(at, c): &(usize, char)| {
            let before = std::mem::replace(&mut previous, c);
            let starts_word = || rest[at..].chars().skip(1).take(2).filter(|c| c.is_lowercase()).count() == 2;
            c.is_uppercase() && (before.is_lowercase() || (before.is_alphanumeric() && starts_word()))
        };
        let end = rest.char_indices().skip(1).find(starts_part).map_or(rest.len(), |(at, _)| at);
        let (part, after) = rest.split_at(end);
        rest = after;
        Some(part)
    })
}

/// Scripts in which spaces do not part the words: Thai, kana, Han, and Hangul with its attached particles.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3005}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Without a dictionary, pairs stand in for words, and single characters find the words of one.
fn characters_and_pairs(run: &str, emit: &mut impl FnMut(&str)) {
    let mut previous = None;
    for (at, c) in run.char_indices() {
        let end = at + c.len_utf8();
        emit(&run[at..end]);
        if let Some(start) = previous.replace(at) {
            emit(&run[start..end]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_and_folds() {
        for (text, expected) in [
            ("list_pull-requests", "list pull requests"),
            ("getHTTPServer", "get gethttpserver http server"),
            ("listURLs S3Bucket", "list listurls urls s3 s3bucket bucket"),
            ("Crème BRÛLÉE Straße Łódź", "creme brulee strasse lodz"),
            ("cafe\u{301} ﬁle ＡＰＩ", "cafe file api"),
            ("查天气API", "查 天 查天 气 天气 api"),
            ("ﾃﾞｰﾀ", "デ ー デー タ ータ"),
        ] {
            let mut words = Vec::new();
            each_word(text, |word| words.push(word.to_owned()));
            assert_eq!(words.join(" "), expected);
        }
        assert_eq!(spaced("files  readText_file"), "files read Text file");
    }
}
