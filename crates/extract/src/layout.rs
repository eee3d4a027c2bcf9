//! From characters placed on pages to paragraphs and headings. A PDF says nothing of either.

use std::collections::{BTreeMap, BTreeSet};

use pdf_extract::{MediaBox, OutputDev, OutputError, Transform};

use crate::markdown::Markdown;

// Distances are in multiples of the size of the type.
const WORD_GAP: f64 = 0.12;
const LINE_STEP: f64 = 0.6;
const PARAGRAPH_STEP: f64 = 1.65;
/// A short paragraph in type this much larger than most is a heading.
const HEADING_PERCENT: u64 = 115;
const MAX_HEADING_BYTES: usize = 200;

#[derive(Default)]
pub(crate) struct Layout {
    paragraphs: Vec<Paragraph>,
    page: u32,
    /// Where the last character on this page ended, and its size.
    pen: Option<(f64, f64, f64)>,
    /// How many characters do and do not stand for text.
    pub(crate) known: usize,
    pub(crate) unknown: usize,
}

struct Paragraph {
    page: u32,
    /// That of its smallest type, in tenths of a point.
    size: u64,
    text: String,
}

impl OutputDev for Layout {
    fn begin_page(
        &mut self,
        page: u32,
        _: &MediaBox,
        _: Option<(f64, f64, f64, f64)>,
    ) -> Result<(), OutputError> {
        (self.page, self.pen) = (page, None);
        Ok(())
    }

    fn output_character(
        &mut self,
        at: &Transform,
        width: f64,
        spacing: f64,
        size: f64,
        text: &str,
    ) -> Result<(), OutputError> {
        let is_meaningless = |c: char| {
            c.is_control() && !c.is_whitespace() || matches!(c, '\u{e000}'..='\u{f8ff}' | '\u{fffd}')
        };
        // Measured along the line of writing, so that a page on its side reads the same.
        let scale = at.m11.hypot(at.m12).max(f64::MIN_POSITIVE);
        let (x, y) =
            ((at.m31 * at.m11 + at.m32 * at.m12) / scale, (at.m32 * at.m11 - at.m31 * at.m12) / scale);
        let (end, size) = (
            x + (width * size + spacing.min(size * WORD_GAP * 2.0)) * scale,
            (size * at.m21.hypot(at.m22)).abs(),
        );
        if text.is_empty() || text.contains(is_meaningless) {
            self.unknown += 1;
        } else if !text.trim().is_empty() {
            self.known += 1;
            self.place(x, y, size, text);
            self.pen = Some((end, y, size));
        } else if let (Some(_), Some(last)) = (self.pen, self.paragraphs.last_mut()) {
            last.text.push(' ');
        }
        Ok(())
    }

    fn end_page(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn begin_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), OutputError> {
        Ok(())
    }
}

impl Layout {
    fn place(&mut self, x: f64, y: f64, size: f64, text: &str) {
        let tenths = (size * 10.0).round() as u64;
        if let (Some((last_x, last_y, last_size)), Some(last)) = (self.pen, self.paragraphs.last_mut()) {
            let step = (y - last_y).abs() / size.max(last_size);
            let is_new_line = step > LINE_STEP;
            if !is_new_line || step <= PARAGRAPH_STEP && (size - last_size).abs() < size / 10.0 {
                if is_new_line {
                    join_lines(&mut last.text, text);
                } else if x > last_x + size * WORD_GAP || x < last_x - 2.0 * size {
                    last.text.push(' ');
                }
                last.text += text;
                last.size = last.size.min(tenths);
                return;
            }
        }
        self.paragraphs.push(Paragraph { page: self.page, size: tenths, text: text.into() });
    }

    pub(crate) fn into_markdown(self) -> String {
        let mut amounts = BTreeMap::<u64, usize>::new();
        for paragraph in &self.paragraphs {
            *amounts.entry(paragraph.size).or_default() += paragraph.text.len();
        }
        let body = amounts.into_iter().max_by_key(|&(_, bytes)| bytes).map_or(0, |(size, _)| size);
        let is_heading = |Paragraph { size, text, .. }: &Paragraph| {
            size.saturating_mul(100) >= body.saturating_mul(HEADING_PERCENT)
                && text.len() <= MAX_HEADING_BYTES
                && text.contains(char::is_alphabetic)
        };
        let sizes: BTreeSet<_> =
            self.paragraphs.iter().filter(|one| is_heading(one)).map(|one| one.size).collect();

        let (mut written, mut page) = (Markdown::default(), 0);
        for paragraph in &self.paragraphs {
            // Without headings, the page is the only place that a citation can name.
            if sizes.is_empty()
                && self.page > 1
                && std::mem::replace(&mut page, paragraph.page) != paragraph.page
            {
                written.heading(1, &format!("Page {page}"));
            }
            if is_heading(paragraph) {
                written.heading(sizes.range(paragraph.size..).count(), &paragraph.text);
            } else {
                written.paragraph(&paragraph.text);
            }
        }
        written.0
    }
}

/// Undoes hyphenation, and puts no space into Chinese or Japanese.
fn join_lines(line: &mut String, next: &str) {
    let is_unspaced = |c: char| matches!(c, '\u{3000}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}');
    line.truncate(line.trim_end().len());
    let broken =
        line.strip_suffix(['-', '\u{ad}', '\u{2010}']).filter(|word| word.ends_with(char::is_alphabetic));
    match broken {
        Some(word) if next.starts_with(char::is_lowercase) => line.truncate(word.len()),
        _ if line.ends_with(is_unspaced) && next.starts_with(is_unspaced) => {}
        _ => line.push(' '),
    }
}
