//! HTML, token by token, so that no depth of nesting costs anything.

use encoding_rs::Encoding;
use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use crate::{Extracted, Unreadable, decode, markdown::Markdown};

/// Elements whose text is not the document's. `rt` and `rp` would put a reading into the middle of a word.
const UNREAD: &str = "script style noscript template svg nav iframe select rt rp";
const BLOCKS: &str = "address article aside blockquote body caption details div dl fieldset figcaption figure \
    footer form h1 h2 h3 h4 h5 h6 header hr main ol p pre section summary table ul";

pub(crate) fn read(bytes: &[u8], given: Option<&'static Encoding>) -> Result<Extracted, Unreadable> {
    let is_known = given.is_some() || Encoding::for_bom(bytes).is_some();
    let text = decode(bytes, if is_known { given } else { declared(bytes)? })?;
    let mut page = Page::default();
    for token in tokens(text.as_bytes()) {
        match token {
            Token::StartTag(tag) => page.open(&String::from_utf8_lossy(&tag.name), tag.self_closing),
            Token::EndTag(tag) => page.close(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) => page.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    page.end_block();
    Ok(Extracted { title: page.title.or(page.first_heading), text: page.written.0, warning: None })
}

fn tokens(bytes: &[u8]) -> impl Iterator<Item = Token> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(bytes, emitter).flatten()
}

/// The encoding that the first `<meta>` to name one names.
fn declared(bytes: &[u8]) -> Result<Option<&'static Encoding>, Unreadable> {
    let label = tokens(bytes).find_map(|token| match token {
        Token::StartTag(tag) if tag.name.as_slice() == b"meta" => charset(&tag),
        _ => None,
    });
    let known = |label: String| match Encoding::for_label_no_replacement(label.as_bytes()) {
        // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        Some(encoding) => Ok(encoding.output_encoding()),
        None => Err(Unreadable::UnknownCharset(format!("{label:.50}"))),
    };
    label.map(known).transpose()
}

fn charset(meta: &StartTag<()>) -> Option<String> {
    let attribute =
        |name: &str| Some(String::from_utf8_lossy(meta.attributes.get(name.as_bytes())?).to_lowercase());
    let in_content_type = || {
        let content =
            attribute("http-equiv").filter(|name| name == "content-type").and(attribute("content"))?;
        let label = content.split_once("charset")?.1.trim_start_matches([' ', '=', '"', '\'']);
        label.split([' ', ';', '"', '\'']).next().map(String::from)
    };
    attribute("charset").or_else(in_content_type).filter(|label| !label.is_empty())
}

#[derive(Default)]
struct Page {
    written: Markdown,
    title: Option<String>,
    first_heading: Option<String>,
    /// The text of the block that is being read, and what that is.
    block: String,
    kind: Kind,
    /// The unread element that we are in, and how many of its kind are open.
    unread: Option<(String, usize)>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Kind {
    #[default]
    Paragraph,
    Title,
    Heading(usize),
    Code,
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

fn kind_of(name: &str) -> Option<Kind> {
    match name.as_bytes() {
        b"title" => Some(Kind::Title),
        b"pre" => Some(Kind::Code),
        [b'h', level @ b'1'..=b'6'] => Some(Kind::Heading(usize::from(level - b'0'))),
        _ => None,
    }
}

impl Page {
    fn open(&mut self, name: &str, is_self_closing: bool) {
        if let Some((unread, depth)) = &mut self.unread {
            // A reading's end tag may be left out, so they do not nest.
            *depth += usize::from(unread == name && !is_self_closing && !is_among("rt rp", name));
        } else if is_among(UNREAD, name) {
            self.unread = (!is_self_closing).then(|| (name.to_owned(), 1));
        } else if let Some(kind) = kind_of(name) {
            self.end_block();
            self.kind = kind;
        } else if is_among("br li tr dt dd", name) {
            self.block += if name == "li" { "\n• " } else { "\n" };
        } else if is_among("td th", name) && !self.block.trim_end_matches(' ').ends_with('\n') {
            self.block += " | ";
        } else {
            self.boundary(name);
        }
    }

    fn close(&mut self, name: &str) {
        if let Some((unread, depth)) = &mut self.unread {
            *depth -= usize::from(unread == name || name == "ruby" && is_among("rt rp", unread));
            self.unread.take_if(|(_, depth)| *depth == 0);
        } else if kind_of(name).is_some() {
            self.end_block();
        } else {
            self.boundary(name);
        }
    }

    fn boundary(&mut self, name: &str) {
        match self.kind {
            _ if !is_among(BLOCKS, name) => {}
            // A list item's bullet waits for the paragraph inside it.
            Kind::Paragraph if self.block.trim_end().ends_with('•') => {}
            Kind::Paragraph => self.end_block(),
            _ => self.block.push('\n'),
        }
    }

    fn text(&mut self, text: &str) {
        match self.kind {
            _ if self.unread.is_some() => {}
            Kind::Code => self.block += text,
            _ => self.block += &text.replace('\n', " "),
        }
    }

    fn end_block(&mut self) {
        let block = std::mem::take(&mut self.block);
        match std::mem::take(&mut self.kind) {
            _ if block.trim().is_empty() => {}
            Kind::Paragraph => self.written.paragraph(&block),
            Kind::Code => self.written.code(&block),
            Kind::Title => _ = self.title.get_or_insert(block),
            Kind::Heading(level) => {
                self.written.heading(level, &block);
                if level == 1 {
                    self.first_heading.get_or_insert(block);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_structure_and_drops_the_furniture() {
        let page = "<title>T &amp; U</title><style>p{}</style><nav><nav>a</nav>b</nav><script>'<p>'</script>\
            <h2>Set <b>up</b></h2><p>caf&eacute;\nau <i>la</i>it<p># no heading<ul><li>one<li><p>two</ul>\
            <table><tr><th>a<th>b<tr><td>1<td>2</table><pre>x\n  y</pre><ruby>東<rt>とう</ruby>京";
        let read = read(page.as_bytes(), None).unwrap();
        let expected = "## Set up\n\ncafé au lait\n\n\\# no heading\n\n• one\n• two\n\na | b\n1 | 2\n\n```\nx\n  y\n```\n\n東京\n\n";
        assert_eq!((read.title.as_deref(), &*read.text), (Some("T & U"), expected));
    }

    #[test]
    fn follows_the_declared_encoding_and_guesses_none() {
        let text = |bytes: &[u8]| read(bytes, None).map(|read| read.text);
        assert_eq!(text(b"<meta charset=latin1>caf\xe9").unwrap(), "café\n\n");
        let old = b"<META HTTP-EQUIV='Content-Type' content='text/html; charset=Shift_JIS'>\x93\x8c\x8b\x9e";
        assert_eq!(text(old).unwrap(), "東京\n\n");
        assert_eq!(text("\u{feff}<meta charset=latin1>café".as_bytes()).unwrap(), "café\n\n");
        assert!(matches!(text(b"caf\xe9"), Err(Unreadable::Encoding(_))));
        assert!(matches!(text(b"<meta charset=runic>a"), Err(Unreadable::UnknownCharset(_))));
    }
}
