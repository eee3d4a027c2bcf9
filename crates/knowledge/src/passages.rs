//! Cuts a document into passages: at its headings, between its paragraphs, and only then within them.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

/// Short paragraphs are joined up to this size, about what the default embedding model reads.
const JOINED_BYTES: usize = 1200;
/// A paragraph is one thought, and stays whole up to this size.
const WHOLE_BYTES: usize = 3000;
const MAX_HEADING_BYTES: usize = 300;
pub(crate) const HEADING_JOINT: &str = " > ";
/// Where a long paragraph is cut, the best first.
const BREAKS: [&[&str]; 4] = [&["\n\n"], &[". ", ".\n", "? ", "! ", "。", "？", "！"], &["\n"], &[" ", "\t"]];

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Piece {
    pub(crate) heading: Option<String>,
    pub(crate) text: String,
}

/// `None` if there would be more than `most`.
pub(crate) fn cut(content: &str, is_markdown: bool, most: usize) -> Option<Vec<Piece>> {
    let text = content.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut cutter = Cutter { most, ..Cutter::default() };
    if is_markdown { markdown(&text, &mut cutter) } else { plain(&text, &mut cutter) }?;
    cutter.end_section(HeadingLevel::H1)?;
    Some(cutter.pieces)
}

fn plain(text: &str, cutter: &mut Cutter) -> Option<()> {
    let (mut start, mut end) = (0, 0);
    for line in text.split_inclusive(['\n', '\u{c}']) {
        end += line.len();
        if line.trim().is_empty() || end == text.len() {
            cutter.paragraph(&text[start..end])?;
            start = end;
        }
    }
    Some(())
}

/// The parser only says where blocks start, so a passage is the author's own Markdown, none of it lost.
fn markdown(text: &str, cutter: &mut Cutter) -> Option<()> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let (mut start, mut depth, mut words) = (0, 0, String::new());
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        match event {
            Event::Start(tag) => {
                depth += 1;
                if depth == 1 && range.start >= start {
                    cutter.paragraph(&text[start..range.start])?;
                    start = range.start;
                }
                if matches!(tag, Tag::Heading { .. }) {
                    words.clear();
                }
            }
            Event::End(tag) => {
                depth -= 1;
                // One that is too long to be a heading is a paragraph with a rule under it.
                if let (0, TagEnd::Heading(level), 1..=MAX_HEADING_BYTES) = (depth, tag, words.trim().len()) {
                    cutter.heading(level, words.trim())?;
                    start = range.end;
                }
            }
            Event::Text(more) | Event::Code(more) if words.len() <= MAX_HEADING_BYTES => words += &more,
            Event::SoftBreak | Event::HardBreak => words.push(' '),
            _ => {}
        }
    }
    cutter.paragraph(&text[start..])
}

#[derive(Default)]
struct Cutter {
    pieces: Vec<Piece>,
    most: usize,
    headings: Vec<(HeadingLevel, String)>,
    /// Nothing has followed the last heading yet.
    is_bare: bool,
    text: String,
}

impl Cutter {
    fn heading(&mut self, level: HeadingLevel, words: &str) -> Option<()> {
        self.end_section(level)?;
        self.headings.retain(|(above, _)| *above < level);
        self.headings.push((level, words.to_owned()));
        self.is_bare = true;
        Some(())
    }

    fn end_section(&mut self, next: HeadingLevel) -> Option<()> {
        // A heading with nothing under it would otherwise be in no passage.
        if let Some((_, words)) = self.headings.last().filter(|(level, _)| self.is_bare && *level >= next) {
            self.text = words.clone();
        }
        self.flush()
    }

    fn paragraph(&mut self, paragraph: &str) -> Option<()> {
        let mut rest = paragraph.trim();
        if rest.is_empty() {
            return Some(());
        }
        self.is_bare = false;
        // A line that only introduces what follows goes with it.
        if self.text.len() + rest.len() > JOINED_BYTES && self.text.len() > JOINED_BYTES / 6 {
            self.flush()?;
        }
        if !self.text.is_empty() {
            self.text += "\n\n";
        }
        let is_long = rest.len() > WHOLE_BYTES;
        while is_long && rest.len() > JOINED_BYTES {
            let (head, tail) = rest.split_at(break_in(rest));
            self.text += head.trim_end();
            self.flush()?;
            rest = tail.trim_start();
        }
        self.text += rest;
        Some(())
    }

    fn flush(&mut self) -> Option<()> {
        if !self.text.is_empty() {
            let headings: Vec<_> = self.headings.iter().map(|(_, words)| &**words).collect();
            let heading = (!headings.is_empty()).then(|| headings.join(HEADING_JOINT));
            self.pieces.push(Piece { heading, text: std::mem::take(&mut self.text) });
        }
        (self.pieces.len() <= self.most).then_some(())
    }
}

/// Where the first passage of a long text ends.
fn break_in(text: &str) -> usize {
    let window = &text[..text.floor_char_boundary(JOINED_BYTES)];
    let last = |marks: &[&str]| marks.iter().filter_map(|mark| Some(window.rfind(mark)? + mark.len())).max();
    BREAKS.into_iter().filter_map(last).find(|&end| end > JOINED_BYTES / 2).unwrap_or(window.len())
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn shown(content: &str, is_markdown: bool) -> Vec<String> {
        let show = |piece: Piece| format!("{}: {}", piece.heading.unwrap_or_default(), piece.text);
        cut(content, is_markdown, 99).unwrap().into_iter().map(show).collect()
    }

    #[test]
    fn passages_follow_the_headings() {
        let guide = "---\nkey: value\n---\n# Guide\n## Set `up`\nOne.\n\n```\n# code\n\nmore\n```\n\
                     ## Empty\nOther\n=====\nTwo.\n";
        let expected = [
            ": ---\nkey: value\n---",
            "Guide > Set up: One.\n\n```\n# code\n\nmore\n```",
            "Guide > Empty: Empty",
            "Other: Two.",
        ];
        assert_eq!(shown(guide, true), expected);
        assert_eq!(shown(&format!("\u{feff}{}", guide.replace('\n', "\r\n")), true), expected);
        assert_eq!(shown("# plain\n \n\ntext", false), [": # plain\n\ntext"]);
    }

    #[test]
    fn a_long_paragraph_is_cut_between_sentences() {
        for sentence in ["This is one sentence. ", "これは文です。"] {
            let pieces = cut(&sentence.repeat(300), false, 99).unwrap();
            assert!(pieces.len() > 4 && pieces.iter().all(|piece| piece.text.ends_with(sentence.trim())));
        }
        assert_eq!(cut(&"# a\n".repeat(100), true, 99), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_word_is_lost_and_no_passage_is_too_long(
            lines in vec(("(#{1,3} |- |> |```|    |---\n|\n|\r)?", 0..900_usize, "\n{1,2}"), 0..12),
            is_markdown: bool,
        ) {
            let line = |(at, (mark, filler, end)): (usize, &(String, usize, String))| {
                format!("{mark}w{at}w {}{end}", "né. ".repeat(filler * (filler % 2)))
            };
            let pieces = cut(&lines.iter().enumerate().map(line).collect::<String>(), is_markdown, 999).unwrap();
            let all = format!("{pieces:?}");
            for at in 0..lines.len() {
                prop_assert!(all.contains(&format!("w{at}w")), "line {} is lost", at);
            }
            prop_assert!(pieces.iter().all(|piece| (1..WHOLE_BYTES + JOINED_BYTES).contains(&piece.text.len())));
        }
    }
}
