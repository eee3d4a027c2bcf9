//! Knowledge bases, and files to put into them.

use std::{
    fs,
    io::{Cursor, Write},
};

use pdf_extract::{Document, EncryptionState, EncryptionVersion, Object, Permissions, Stream, dictionary};
use serde_json::{Value, json};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::{Api, Core, each};

pub(crate) const SEARCH: &str = "search_knowledge_base";

/// One of the managers' routes of a base.
pub(crate) fn managed(base: &str, rest: &str) -> String {
    format!("/api/kb-manager/knowledge-bases/{base}/{rest}")
}

impl Core {
    /// A Core that ranks by words alone, with the base `docs`, which is granted to `team`.
    pub(crate) async fn with_base() -> Self {
        let core = Self::start().await;
        core.set("search.embeddings", "none").await;
        core.mesh("kb create docs --grant-group team").ok().await;
        core
    }

    /// Returns its id.
    pub(crate) async fn add_document(&self, base: &str, title: &str, content: &str) -> String {
        let document = json!({ "title": title, "sourceUri": format!("note:{title}"), "content": content });
        let receipt = self.admin().post(&managed(base, "documents"), document).await.ok();
        receipt["documentId"].as_str().unwrap().into()
    }

    /// Writes a file under the folder in which commands run.
    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.site.home().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

impl Api {
    /// The tool's whole result.
    pub(crate) async fn look_up(&self, query: &str) -> Value {
        let call = json!({ "address": SEARCH, "arguments": { "query": query, "limit": 50 } });
        self.post("/api/tools/call", call).await.ok()
    }

    /// The titles of the passages that are found, the best first.
    pub(crate) async fn titles(&self, query: &str) -> Vec<String> {
        each(&self.look_up(query).await["structuredContent"]["results"], "/title")
    }
}

/// A PDF with these drawing commands for each page. The font `F` is Helvetica, `J` can write 東京都 as
/// `<000100020003>`, `X` does not say what it draws, and `I` is a picture.
pub(crate) fn pdf(pages: &[&str], password: Option<&str>) -> Vec<u8> {
    let mut file = Document::with_version("1.5");
    let map = "/CIDInit /ProcSet findresource begin 12 dict begin begincmap\n\
               1 begincodespacerange <0000> <FFFF> endcodespacerange\n\
               3 beginbfchar <0001> <6771> <0002> <4EAC> <0003> <90FD> endbfchar\nendcmap end end";
    let map = file.add_object(Stream::new(dictionary! {}, map.into()));
    let glyphs = dictionary! { "Subtype" => "CIDFontType2", "FontDescriptor" => dictionary! {} };
    let mute = dictionary! {
        "Subtype" => "Type0", "BaseFont" => "Made", "Encoding" => "Identity-H",
        "DescendantFonts" => vec![glyphs.into()],
    };
    let mut japanese = mute.clone();
    japanese.set("ToUnicode", map);
    let latin =
        dictionary! { "Subtype" => "Type1", "BaseFont" => "Helvetica", "Encoding" => "WinAnsiEncoding" };
    let picture = file.add_object(Stream::new(dictionary! { "Subtype" => "Image" }, "(pixels) Tj".into()));

    let tree = file.new_object_id();
    let mut kids = Vec::<Object>::new();
    for &commands in pages {
        let contents = file.add_object(Stream::new(dictionary! {}, commands.into()));
        kids.push(
            file.add_object(dictionary! { "Type" => "Page", "Parent" => tree, "Contents" => contents })
                .into(),
        );
    }
    let resources = dictionary! {
        "Font" => dictionary! { "F" => latin, "J" => japanese, "X" => mute },
        "XObject" => dictionary! { "I" => picture },
    };
    let root = dictionary! {
        "Type" => "Pages", "Count" => pages.len() as i64, "Kids" => kids, "Resources" => resources,
        "MediaBox" => [0, 0, 595, 842].map(Object::from).to_vec(),
    };
    file.set_object(tree, root);
    let catalog = file.add_object(dictionary! { "Type" => "Catalog", "Pages" => tree });
    file.trailer.set("Root", catalog);
    file.trailer.set("ID", vec![Object::string_literal("id"); 2]);
    if let Some(user_password) = password {
        let (document, permissions) = (&file, Permissions::empty());
        let version = EncryptionVersion::V2 {
            document,
            owner_password: "owner",
            user_password,
            key_length: 128,
            permissions,
        };
        file.encrypt(&EncryptionState::try_from(version).unwrap()).unwrap();
    }
    let mut bytes = Vec::new();
    file.save_to(&mut bytes).unwrap();
    bytes
}

/// A Word document with this body. Its style `berschrift1` is a heading, as in a German Word.
pub(crate) fn docx(body: &str) -> Vec<u8> {
    let namespace = r#"xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main""#;
    let style = r#"<w:style w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style>"#;
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (root, content) in [("document", &*format!("<w:body>{body}</w:body>")), ("styles", style)] {
        archive.start_file(format!("word/{root}.xml"), SimpleFileOptions::default()).unwrap();
        write!(archive, r#"<?xml version="1.0"?><w:{root} {namespace}>{content}</w:{root}>"#).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
