//! PDF, page by page, so that a page which the library cannot read costs only itself.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Document, Error, Object, ObjectId, content::Operation, output_doc_page};

use crate::{Extracted, Unreadable, layout::Layout};

/// With a larger percentage of characters that have no meaning, the rest are not worth having.
const MAX_UNKNOWN_PERCENT: usize = 20;
const NAMED_PAGES: usize = 10;

pub(crate) fn read(bytes: &[u8]) -> Result<Extracted, Unreadable> {
    // A file that only forbids printing or copying opens with the empty password, and is decrypted here.
    let mut document = Document::load_mem(bytes).map_err(|error| match error {
        Error::InvalidPassword | Error::Decryption(_) => Unreadable::Locked,
        error => Unreadable::damaged(error),
    })?;
    if document.is_encrypted() {
        return Err(Unreadable::Locked);
    }
    blank_images(&mut document);

    let (pages, mut layout) = (document.get_pages(), Layout::default());
    let (mut missing, mut fault) = (Vec::new(), None);
    for (&number, &id) in &pages {
        let before = layout.known;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            spell_out_quotes(&mut document, id);
            output_doc_page(&document, &mut layout, number).map_err(Unreadable::damaged)
        }));
        let error = outcome.unwrap_or_else(|panic| {
            let message =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(Unreadable::damaged(message.unwrap_or("a page cannot be read")))
        });
        if error.is_err() || layout.known == before {
            missing.push(number.to_string());
        }
        fault = fault.or(error.err());
    }

    if layout.unknown * 100 > (layout.known + layout.unknown) * MAX_UNKNOWN_PERCENT {
        return Err(Unreadable::Garbled);
    }
    match fault {
        _ if pages.is_empty() => Err(Unreadable::damaged("it has no pages")),
        Some(fault) if missing.len() == pages.len() => Err(fault),
        None if layout.known == 0 => Err(Unreadable::Scan),
        _ => {
            let warning = warning(&missing, layout.unknown);
            Ok(Extracted { title: None, text: layout.into_markdown(), warning })
        }
    }
}

fn warning(pages: &[String], unknown: usize) -> Option<String> {
    let more = if pages.len() > NAMED_PAGES {
        format!(" and {} more", pages.len() - NAMED_PAGES)
    } else {
        String::new()
    };
    let named = pages[..pages.len().min(NAMED_PAGES)].join(", ");
    let parts = [
        (!pages.is_empty())
            .then(|| format!("these pages hold no text, or could not be read whole: {named}{more}")),
        (unknown > 0).then(|| format!("{unknown} of its characters have no known meaning and are left out")),
    ];
    parts.into_iter().flatten().reduce(|one, other| format!("{one}; {other}"))
}

/// The library would read an image's pixels as if they were drawing commands.
fn blank_images(document: &mut Document) {
    for object in document.objects.values_mut() {
        if let Object::Stream(stream) = object
            && stream.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|name| name == b"Image")
        {
            stream.set_plain_content(Vec::new());
        }
    }
}

/// The library skips the operators `'` and `"`, which show text on the next line.
fn spell_out_quotes(document: &mut Document, page: ObjectId) -> Option<()> {
    let mut content = document.get_and_decode_page_content(page).ok()?;
    let is_quote = |operation: &Operation| matches!(&*operation.operator, "'" | "\"");
    content.operations.iter().find(|operation| is_quote(operation))?;
    for mut operation in std::mem::take(&mut content.operations) {
        if is_quote(&operation) {
            content.operations.push(Operation::new("T*", Vec::new()));
            operation = Operation::new("Tj", operation.operands.pop().into_iter().collect());
        }
        content.operations.push(operation);
    }
    document.change_page_content(page, content.encode().ok()?).ok()
}
