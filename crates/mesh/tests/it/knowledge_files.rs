//! `mesh kb add`, with files as people save them.

use serde_json::Value;

use crate::harness::{Core, assert_has, assert_lacks, docx, each, managed, pdf};

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// What Core stores of the document with this title.
async fn stored(core: &Core, title: &str) -> String {
    let documents = core.mesh("kb documents docs").json().await;
    let document = documents.as_array().unwrap().iter().find(|document| document["title"] == title);
    let id = document.unwrap_or_else(|| panic!("{title} is not in {documents}"))["id"].as_str().unwrap();
    core.admin().get(&managed("docs", &format!("documents/{id}/content"))).await.text
}

#[tokio::test]
async fn a_second_run_skips_what_is_unchanged_and_replaces_what_has_changed() {
    let core = Core::with_base().await;
    core.write("notes/a b.md", "# Birds\n\nA heron.");
    core.write("notes/deep/fish.TXT", "A pike.");
    core.write("notes/.git/hidden.txt", "A secret.");
    core.write("notes/photo.png", "pixels");
    core.write("outside.txt", "A secret.");
    std::os::unix::fs::symlink("../outside.txt", core.site.home().join("notes/link.txt")).unwrap();
    let add = async |paths: &str| core.mesh(&format!("kb add docs {paths}")).ok().await;
    assert_has(add("notes notes/deep").await, "2 added, 0 replaced, 0 unchanged, 2 skipped, 0 failed");
    let found = core.mesh("kb search docs heron secret").json().await;
    assert_eq!([each(&found, "/title"), each(&found, "/text")], [["Birds"], ["A heron."]]);
    assert!(each(&found, "/sourceUri")[0].ends_with("/notes/a%20b.md"), "{found}");

    core.write("notes/deep/fish.TXT", "A perch.");
    assert_has(add("./notes/").await, "0 added, 1 replaced, 1 unchanged");
    assert!(core.alice().titles("pike").await.is_empty());
    assert_eq!(core.alice().titles("perch").await, ["fish"]);

    assert_has(core.mesh("kb remove docs notes/deep notes/de").fails().await, "no document notes/de;");
    assert_has(core.mesh("kb remove docs notes/deep").ok().await, "Removed 1 document.");
    assert_eq!(core.alice().titles("perch heron").await, ["Birds"]);
    assert_has(core.mesh("kb add nothing notes").fails().await, "there is no knowledge base");
}

#[tokio::test]
async fn text_is_found_by_its_words_however_it_was_saved() {
    let core = Core::with_base().await;
    let text = "Crème brûlée\n\n東京のホテルを予約する。查询天气预报。\n";
    let marked = format!("\u{feff}{text}");
    core.write("in/plain.txt", text);
    core.write("in/marked.txt", &marked);
    core.write("in/windows.txt", utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes));
    core.write("in/big-endian.txt", utf16(&marked, u16::to_be_bytes));
    core.write(
        "in/page.html",
        utf16(&marked.replace("\n\n", "<p>").replace('è', "&egrave;"), u16::to_le_bytes),
    );
    core.mesh("kb add docs in").ok().await;
    for query in ["creme", "BRÛLÉE", "ホテル", "天气"] {
        let found = core.mesh("kb search docs").arg(query).json().await;
        assert_eq!(each(&found, "/text"), [text.trim(); 5], "{query}");
    }

    core.write("old.txt", b"Stra\xdfe");
    core.mesh("kb add docs old.txt --encoding windows-1252").ok().await;
    assert_eq!(stored(&core, "old").await, "Straße");
}

#[tokio::test]
async fn pdf_and_word_files_keep_their_structure() {
    let core = Core::with_base().await;
    let first = "BT /F 20 Tf 50 800 Td (Menu) Tj /F 11 Tf 13 TL 0 -30 Td (The caf\\351 serves break-) Tj \
                 (fast until) ' (noon.) ' 0 -30 Td [(Din) 20 (ner) -300 (too.)] TJ ET /I Do";
    let second = "BT /J 11 Tf 50 800 Td <00010002> Tj 0 -13 Td <0003> Tj ET";
    core.write("in/menu.pdf", pdf(&[first, second, "/I Do", "BT /Missing 1 Tf (a) Tj ET"], None));
    core.write("in/no-copying.pdf", pdf(&["BT /F 11 Tf (One) Tj ET", "BT /F 11 Tf (Two) Tj ET"], Some("")));
    let run = |text: &str| format!("<w:r><w:t>{text}</w:t></w:r>");
    let cell = |text: &str| format!("<w:tc><w:p>{}</w:p></w:tc>", run(text));
    let body = [
        format!(r#"<w:p><w:pPr><w:pStyle w:val="berschrift1"/></w:pPr>{}</w:p>"#, run("Preise")),
        format!(
            "<w:p>{}<w:del><w:r><w:delText>gone</w:delText></w:r></w:del>{}</w:p>",
            run("Grü"),
            run("ße &amp; mehr")
        ),
        format!("<w:tbl><w:tr>{}{}</w:tr></w:tbl>", cell("Tee"), cell("3")),
    ];
    core.write("in/prices.docx", docx(&body.concat()));

    let report = core.mesh("kb add docs in").json().await;
    assert_eq!(each(&report, "/outcome"), ["added"; 3]);
    assert_has(&report[0]["reason"], "could not be read whole: 3, 4");
    assert_eq!(
        stored(&core, "menu").await,
        "# Menu\n\nThe café serves breakfast until noon.\n\nDinner too.\n\n東京都\n\n"
    );
    assert_eq!(stored(&core, "no-copying").await, "# Page 1\n\nOne\n\n# Page 2\n\nTwo\n\n");
    assert_eq!(stored(&core, "prices").await, "# Preise\n\nGrüße & mehr\n\nTee | 3\n\n");
}

#[tokio::test]
async fn each_file_that_cannot_be_read_is_reported_with_its_reason_and_the_rest_are_added() {
    let core = Core::with_base().await;
    let words = "BT /F 11 Tf (Words) Tj ET";
    let deep = 200_000;
    let bad = [
        ("scan.pdf", pdf(&["/I Do"], None), "as a scan"),
        ("locked.pdf", pdf(&[words], Some("password")), "locked with a password"),
        ("mute.pdf", pdf(&["BT /X 11 Tf <00010002> Tj ET"], None), "would be garbled"),
        ("cut.pdf", pdf(&[words], None)[..200].to_vec(), "damaged"),
        ("locked.docx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".to_vec(), "locked with a password"),
        ("not-zip.docx", b"words".to_vec(), "damaged"),
        ("deep.docx", docx(&("<w:p>".repeat(deep) + &"</w:p>".repeat(deep))), "damaged"),
        ("latin.txt", b"caf\xe9".to_vec(), "encoding is unknown"),
        ("unmarked.txt", utf16("words", u16::to_le_bytes), "without a byte-order mark"),
        ("empty.html", b"<script>words</script>".to_vec(), "holds no text"),
        ("large.txt", vec![b'x'; (10 << 20) + 1], "more than 10 MiB"),
        ("over-the-setting.txt", vec![b'x'; 70_000], "limits.body_bytes"),
    ];
    bad.iter().for_each(|(name, bytes, _)| core.write(&format!("in/{name}"), bytes));
    core.write("in/good.txt", "words");
    core.write("sheet.xlsx", "words");
    core.set("limits.body_bytes", 65_536).await;

    let output = core.mesh("kb add docs in sheet.xlsx absent.txt --json").output().await;
    let (said, report) = (String::from_utf8(output.stderr).unwrap(), output.stdout);
    assert_eq!(output.status.code(), Some(1));
    let named = [("sheet.xlsx", "does not end as"), ("absent.txt", "No such file")];
    for (name, reason) in bad.iter().map(|&(name, _, reason)| (name, reason)).chain(named) {
        assert_has(said.lines().find(|line| line.contains(name)).unwrap_or(&said), reason);
    }
    assert_has(&said, "14 files could not be added");
    assert_lacks(&said, "panicked");
    assert_eq!(serde_json::from_slice::<Vec<Value>>(&report).unwrap().len(), 15);
    assert_eq!(each(&core.mesh("kb documents docs").json().await, "/title"), ["good"]);
}

#[tokio::test]
async fn a_file_that_takes_too_long_is_given_up() {
    let core = Core::with_base().await;
    // Each page is found by a walk over all of them.
    core.write("in/slow.pdf", pdf(&vec![""; 20_000], None));
    core.write("in/then.txt", "words");
    assert_has(core.mesh("kb add docs in --timeout 1").fails().await, "took more than 1 s");
    assert_eq!(core.alice().titles("words").await, ["then"]);
}
