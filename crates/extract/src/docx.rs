//! Word documents: their paragraphs, headings, tables and notes.

use std::{
    collections::HashMap,
    io::{Cursor, Read},
};

use roxmltree::{Document, Node};
use zip::{ZipArchive, result::ZipError};

use crate::{Extracted, Unreadable, decode, markdown::Markdown};

const MAX_PART_MIB: u64 = 200;
/// The start of a compound file, which is what Word wraps an encrypted document in.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

#[derive(Clone, Copy)]
enum Role {
    Title,
    Heading(usize),
}

pub(crate) fn read(bytes: &[u8]) -> Result<Extracted, Unreadable> {
    if bytes.starts_with(COMPOUND_FILE) {
        return Err(Unreadable::LockedOrOld);
    }
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(Unreadable::damaged)?;
    let styles = part(&mut archive, "word/styles.xml")?;
    let styles = styles.as_deref().map(parse).transpose()?;
    let mut reader = Reader { roles: styles.as_ref().map(roles).unwrap_or_default(), ..Reader::default() };

    // Word for the web names it so.
    let main = match part(&mut archive, "word/document.xml")? {
        None => part(&mut archive, "word/document2.xml")?,
        main => main,
    };
    reader.blocks(parse(&main.ok_or_else(|| Unreadable::damaged("it holds no Word document"))?)?.root());
    for (name, heading) in [("word/footnotes.xml", "Footnotes"), ("word/endnotes.xml", "Endnotes")] {
        let mut notes = Reader::default();
        if let Some(xml) = part(&mut archive, name)? {
            notes.blocks(parse(&xml)?.root());
        }
        if !notes.written.0.is_empty() {
            reader.written.heading(1, heading);
            reader.written.0 += &notes.written.0;
        }
    }
    Ok(Extracted { title: reader.title, text: reader.written.0, warning: None })
}

fn part(archive: &mut Archive, name: &str) -> Result<Option<String>, Unreadable> {
    let file = match archive.by_name(name) {
        Err(ZipError::FileNotFound) => return Ok(None),
        file => file.map_err(Unreadable::damaged)?,
    };
    let mut bytes = Vec::new();
    file.take((MAX_PART_MIB << 20) + 1).read_to_end(&mut bytes).map_err(Unreadable::damaged)?;
    if bytes.len() as u64 > MAX_PART_MIB << 20 {
        return Err(Unreadable::TooLarge(MAX_PART_MIB));
    }
    decode(&bytes, None).map(Some).map_err(|_| Unreadable::damaged(format_args!("{name} is not text")))
}

fn parse(xml: &str) -> Result<Document<'_>, Unreadable> {
    Document::parse(xml).map_err(Unreadable::damaged)
}

// Names are compared without their namespace, which differs between Word's two dialects.
fn name<'a>(node: Node<'a, '_>) -> &'a str {
    node.tag_name().name()
}

fn child<'a, 'b>(node: Node<'a, 'b>, wanted: &str) -> Option<Node<'a, 'b>> {
    node.children().find(|&child| name(child) == wanted)
}

fn attribute<'a>(node: Node<'a, '_>, wanted: &str) -> Option<&'a str> {
    node.attributes().find(|attribute| attribute.name() == wanted).map(|attribute| attribute.value())
}

fn property<'a>(node: Node<'a, '_>, wanted: &str) -> Option<&'a str> {
    attribute(child(child(node, "pPr")?, wanted)?, "val")
}

fn outline_level(node: Node) -> Option<Role> {
    property(node, "outlineLvl")?
        .parse()
        .ok()
        .filter(|&level| level < 9)
        .map(|level: usize| Role::Heading(level + 1))
}

fn role_by_name(style: &str) -> Option<Role> {
    match style.to_lowercase() {
        style if style == "title" => Some(Role::Title),
        style => style.strip_prefix("heading")?.trim().parse().ok().map(Role::Heading),
    }
}

/// A style's id is in the author's language, and its name in English.
fn roles<'a>(styles: &'a Document) -> HashMap<&'a str, Role> {
    let role = |style| {
        let named = child(style, "name").and_then(|name| role_by_name(attribute(name, "val")?));
        Some((attribute(style, "styleId")?, named.or_else(|| outline_level(style))?))
    };
    styles.root_element().children().filter_map(role).collect()
}

#[derive(Default)]
struct Reader<'a> {
    roles: HashMap<&'a str, Role>,
    written: Markdown,
    title: Option<String>,
}

impl Reader<'_> {
    fn blocks(&mut self, parent: Node) {
        for node in parent.children() {
            match name(node) {
                "p" => self.paragraph(node),
                "tbl" => self.written.paragraph(&text(node)),
                _ => self.blocks(node),
            }
        }
    }

    fn paragraph(&mut self, node: Node) {
        let of_style = |style| self.roles.get(style).copied().or_else(|| role_by_name(style));
        let (role, text) = (outline_level(node).or_else(|| of_style(property(node, "pStyle")?)), text(node));
        match role {
            Some(Role::Heading(level)) => self.written.heading(level, &text),
            Some(Role::Title) => {
                self.written.heading(1, &text);
                self.title.get_or_insert(text);
            }
            None => self.written.paragraph(&text),
        }
    }
}

fn text(node: Node) -> String {
    let each =
        |wanted: &str| node.children().filter(|&child| name(child) == wanted).map(text).collect::<Vec<_>>();
    let within = || node.children().map(text).collect::<String>();
    match name(node) {
        "t" => node.text().unwrap_or_default().to_owned(),
        "tab" => " ".into(),
        "br" | "cr" => "\n".into(),
        "noBreakHyphen" => "-".into(),
        // Settings, text that was moved away, readings, and a second copy for older programs.
        "pPr" | "moveFrom" | "rt" | "Fallback" => String::new(),
        "tr" if node.children().all(|cell| name(cell) != "sdt") => {
            each("tc").join(" | ").replace('\n', " ") + "\n"
        }
        "p" => within() + "\n",
        "txbxContent" => format!("\n{}", within()),
        _ => within(),
    }
}
