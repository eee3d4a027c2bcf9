//! `mesh setup --undo`

use std::{fs, path::Path};

use anyhow::{Context, Result};
use mesh_store::DataFolder;

use super::{
    document::Document,
    file::ConfigFile,
    record::{Edit, Shelf},
    revoke,
};
use crate::{
    client::Client,
    output::{Output, note},
};

/// The file is restored before Core is looked for, since a Core that is gone is a reason to undo.
pub(super) async fn run(path: &Path, folder: Result<DataFolder>, output: Output) -> Result<()> {
    let file = ConfigFile::read(path)?;
    let (shelf, shown) = (Shelf::of(&file.path)?, file.path.display());
    let mut record = shelf.read()?;
    if record.edit.is_none() && record.tokens.is_empty() {
        return output.done(format_args!("There is nothing to undo in {shown}."));
    }
    if let Some(edit) = record.edit.take() {
        let restore = || file.replace(restored(&file, &edit, &shelf)?.as_deref());
        restore().with_context(|| format!("cannot restore {shown}"))?;
        shelf.save(&record)?;
    }
    let revoking = async {
        let core = Client::find(folder).await?;
        while let Some(token) = record.tokens.pop() {
            revoke(&core, token).await?;
            shelf.save(&record)?;
        }
        anyhow::Ok(())
    };
    revoking
        .await
        .with_context(|| format!("{shown} is restored; repeat this command to revoke its token"))?;
    output.done(format_args!("Restored {shown}, and revoked its token."))
}

fn restored(file: &ConfigFile, edit: &Edit, shelf: &Shelf) -> Result<Option<Vec<u8>>> {
    if edit.written.is_some() && edit.written == file.digest() {
        if !edit.file_existed {
            return Ok(None);
        }
        if let Ok(original) = fs::read(shelf.backup()) {
            return Ok(Some(original));
        }
    }
    if file.bytes.is_none() && edit.replaced.is_empty() {
        return Ok(None);
    }
    let mut document = Document::parse(&file.text()?)?;
    document.remove(&edit.added)?;
    for (spot, text) in &edit.replaced {
        match document.text_at(spot) {
            None => document.put_back(spot, text)?,
            Some(present) if present == *text => {}
            Some(_) => {
                note(format_args!("{} has been added again since, and stays as it is now.", spot.name))
            }
        }
    }
    Ok(Some(document.to_string().into_bytes()))
}
