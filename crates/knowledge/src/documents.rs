//! Adding, replacing and deleting documents. A document is cut up before its transaction begins.

use mesh_store::params;
use mesh_wire::{
    Caller, Error, Result,
    api::{DocumentReceipt, DocumentStatus, ErrorBody, Filed, MAX_FILED_DOCUMENTS, NewDocument},
};

use crate::{
    Knowledge,
    draft::{Draft, aside},
    filing::{Filing, Stored},
    rows::{self, Base},
};

impl Knowledge {
    pub async fn add_document(
        &self,
        caller: &Caller,
        base: &str,
        new: NewDocument,
    ) -> Result<DocumentReceipt> {
        let draft = aside(move || Draft::new(new)).await?;
        let mut filing = Filing::begin(self, caller, base).await?;
        let draft = draft?;
        filing.check_is_new(&draft, None).await?;
        filing.check_room(&draft, None)?;
        let document_id = filing.add(draft).await?;
        filing.commit().await?;
        Ok(DocumentReceipt { document_id, status: self.status(true) })
    }

    /// Returns whether it changed. A title or type that is absent stays as it is.
    pub async fn replace_document(
        &self,
        caller: &Caller,
        base: &str,
        id: &str,
        new: NewDocument,
    ) -> Result<(bool, DocumentReceipt)> {
        let before = {
            let mut tx = self.db.read().await?;
            let base = rows::managed(&mut tx, caller, base).await?;
            Stored::get(&mut tx, &base, id).await?
        };
        let new = NewDocument {
            title: new.title.or(Some(before.title)),
            content_type: new.content_type.or(Some(before.content_type)),
            source_uri: before.source_uri,
            ..new
        };
        let draft = aside(move || Draft::new(new)).await??;
        let mut filing = Filing::begin(self, caller, base).await?;
        let stored = filing.get(id).await?;
        filing.check_is_new(&draft, Some(&stored)).await?;
        filing.check_room(&draft, Some(&stored))?;
        let is_changed = filing.replace(&stored, draft).await?;
        filing.commit().await?;
        Ok((is_changed, DocumentReceipt { document_id: stored.id, status: self.status(is_changed) }))
    }

    /// Stores each document in place of the one from its source, in one transaction. One that is refused
    /// holds back no other. Two sources may have the same content, since either may change tomorrow.
    pub async fn file_documents(
        &self,
        caller: &Caller,
        base: &str,
        all: Vec<NewDocument>,
    ) -> Result<Vec<Filed>> {
        if all.len() > MAX_FILED_DOCUMENTS {
            return Err(Error::invalid(format_args!(
                "a request files at most {MAX_FILED_DOCUMENTS} documents"
            )));
        }
        let drafts = aside(move || all.into_iter().map(Draft::new).collect::<Vec<_>>()).await?;
        let mut filing = Filing::begin(self, caller, base).await?;
        let mut outcomes = Vec::new();
        for draft in drafts {
            outcomes.push(match draft {
                Ok(draft) => file(&mut filing, draft).await?,
                Err(error) => refused(error),
            });
        }
        filing.commit().await.map(|()| outcomes)
    }

    pub async fn delete_document(&self, caller: &Caller, base: &str, id: &str) -> Result<()> {
        let mut filing = Filing::begin(self, caller, base).await?;
        let stored = filing.get(id).await?;
        filing.delete(&stored).await?;
        filing.commit().await
    }

    /// A document's type and its text, as they were given.
    pub async fn content(&self, caller: &Caller, base: &str, id: &str) -> Result<(String, String)> {
        let mut tx = self.db.read().await?;
        let base = rows::managed(&mut tx, caller, base).await?;
        let stored = Stored::get(&mut tx, &base, id).await?;
        let select = "SELECT content FROM knowledge_contents WHERE document_id = $1";
        let content = tx.one(select, params![stored.id], |row| row.get("content")).await?;
        Ok((stored.content_type, content.unwrap_or_default()))
    }

    /// Refuses a caller who does not manage the base, before a large body is read for nothing.
    pub async fn check_manages(&self, caller: &Caller, base: &str) -> Result<()> {
        // Memory will do for a yes, since each operation checks again in its own transaction.
        let is_meant = |known: &&Base| known.name == base || base.parse() == Ok(known.id);
        if self.connector.bases().iter().find(is_meant).is_some_and(|base| base.is_managed_by(caller)) {
            return Ok(());
        }
        rows::managed(&mut self.db.read().await?, caller, base).await.map(drop)
    }

    pub(crate) fn status(&self, lacks_vectors: bool) -> DocumentStatus {
        if lacks_vectors && self.library.embedders.current().has_source() {
            DocumentStatus::Processing
        } else {
            DocumentStatus::Ready
        }
    }
}

async fn file(filing: &mut Filing<'_>, draft: Draft) -> Result<Filed> {
    let predecessor = filing.predecessor(&draft).await?;
    if let Err(error) = filing.check_room(&draft, predecessor.as_ref()) {
        return Ok(refused(error));
    }
    let Some(stored) = predecessor else { return Ok(Filed::Added { id: filing.add(draft).await? }) };
    let (id, is_changed) = (stored.id, filing.replace(&stored, draft).await?);
    Ok(if is_changed { Filed::Replaced { id } } else { Filed::Unchanged { id } })
}

fn refused(error: Error) -> Filed {
    Filed::Refused(ErrorBody { error: error.code.into(), message: error.message })
}
