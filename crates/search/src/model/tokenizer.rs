//! BERT's WordPiece tokenizer. The names of special tokens in a text are ordinary text here.

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

const MAX_WORD_CHARS: usize = 100;

pub(super) struct Tokenizer {
    /// Pieces that start a word.
    heads: HashMap<Box<str>, u32>,
    /// Pieces that continue one.
    tails: HashMap<Box<str>, u32>,
    unknown: u32,
    start: u32,
    end: u32,
    lowercase: bool,
    strip_accents: bool,
    split_han: bool,
}

impl Tokenizer {
    pub(super) fn new(file: Value, vocab_size: usize) -> Result<Self> {
        let (model, normalizer) = (&file["model"], &file["normalizer"]);
        let supported = normalizer["type"] == "BertNormalizer" && model["continuing_subword_prefix"] == "##";
        ensure!(supported, "the model's tokenizer is not BERT's WordPiece, the only one supported");
        let (mut heads, mut tails) = (HashMap::default(), HashMap::default());
        for (piece, id) in model["vocab"].as_object().context("the tokenizer has no vocabulary")? {
            let id = id.as_u64().filter(|&id| id < vocab_size as u64);
            let id = id.context("the tokenizer has more tokens than the model")? as u32;
            match piece.strip_prefix("##") {
                Some(tail) => tails.insert(Box::from(tail), id),
                None => heads.insert(Box::from(&**piece), id),
            };
        }
        let special = |name: &str| heads.get(name).copied().context(format!("the tokenizer lacks {name}"));
        let lowercase = normalizer["lowercase"].as_bool().unwrap_or(true);
        Ok(Self {
            unknown: special("[UNK]")?,
            start: special("[CLS]")?,
            end: special("[SEP]")?,
            heads,
            tails,
            lowercase,
            strip_accents: normalizer["strip_accents"].as_bool().unwrap_or(lowercase),
            split_han: normalizer["handle_chinese_chars"].as_bool().unwrap_or(true),
        })
    }

    /// At most `limit` tokens, with those that mark the start and the end.
    pub(super) fn encode(&self, text: &str, limit: usize) -> Vec<u32> {
        let mut tokens = vec![self.start];
        for word in self.spaced(text).split_whitespace() {
            if tokens.len() >= limit {
                break;
            }
            let before = tokens.len();
            if self.pieces(word, &mut tokens).is_none() {
                tokens.truncate(before);
                tokens.push(self.unknown);
            }
        }
        tokens.truncate(limit - 1);
        tokens.push(self.end);
        tokens
    }

    /// The text normalised, with spaces around all that is a word by itself.
    fn spaced(&self, text: &str) -> String {
        let mut spaced = String::with_capacity(text.len() * 2);
        let mut push = |c: char| {
            if is_punctuation(c) || (self.split_han && is_han(c)) {
                spaced.extend([' ', c, ' ']);
            } else if self.lowercase {
                spaced.extend(c.to_lowercase());
            } else {
                spaced.push(c);
            }
        };
        let visible = text.chars().filter(|&c| !is_control(c));
        if self.strip_accents {
            let is_accent =
                |c: char| !c.is_ascii() && c.general_category() == GeneralCategory::NonspacingMark;
            visible.nfd().filter(|&c| !is_accent(c)).for_each(&mut push);
        } else {
            visible.for_each(&mut push);
        }
        spaced
    }

    /// Takes the longest known piece each time. `None` if the word cannot be spelled.
    fn pieces(&self, mut word: &str, tokens: &mut Vec<u32>) -> Option<()> {
        if word.chars().count() > MAX_WORD_CHARS {
            return None;
        }
        let mut known = &self.heads;
        while !word.is_empty() {
            let mut ends = word.char_indices().rev().map(|(at, c)| at + c.len_utf8());
            let (end, &id) = ends.find_map(|end| Some((end, known.get(&word[..end])?)))?;
            tokens.push(id);
            (word, known) = (&word[end..], &self.tails);
        }
        Some(())
    }
}

fn is_control(c: char) -> bool {
    use GeneralCategory::{Control, Format, PrivateUse};
    match c {
        '\t' | '\n' | '\r' | ' '..='~' => false,
        _ => c == '\u{fffd}' || matches!(c.general_category(), Control | Format | PrivateUse),
    }
}

fn is_punctuation(c: char) -> bool {
    c.is_ascii_punctuation()
        || (!c.is_ascii() && c.general_category_group() == GeneralCategoryGroup::Punctuation)
}

fn is_han(c: char) -> bool {
    matches!(u32::from(c), 0x3400..=0x4dbf | 0x4e00..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x2a6df
        | 0x2a700..=0x2b81f | 0x2b920..=0x2ceaf | 0x2f800..=0x2fa1f)
}

#[test]
fn spells_words_from_the_longest_pieces() {
    let pieces = ["[UNK]", "[CLS]", "[SEP]", "cafe", "ca", "##s", "##fe", ",", "天"];
    let tokenizer = Tokenizer::new(crate::tests::tiny::tokenizer(&pieces), pieces.len()).unwrap();
    assert_eq!(tokenizer.encode("CAFÉs,\u{200b}天气 cafex", 99), [1, 3, 5, 7, 8, 0, 0, 2]);
    assert_eq!(tokenizer.encode("cafes cafes", 5), [1, 3, 5, 3, 2]);
    assert_eq!(tokenizer.encode("", 5), [1, 2]);
}
