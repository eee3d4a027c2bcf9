//! One base's index in memory, and how it catches up with the database, whoever wrote to that.

use std::sync::Arc;

use mesh_search::{Collection, Document};
use mesh_store::{Db, Row, Tx, params};
use mesh_wire::{BaseId, Result};
use tokio::sync::Mutex;

use crate::passages::HEADING_JOINT;

/// Rows that are read at a time.
pub(crate) const PAGE: i64 = 1000;
const PAGE_OF_IDS: i64 = 20_000;

/// Which passages a base had at one moment. Ids only grow, so their number and the last one say it all.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) base: BaseId,
    pub(crate) passages: i64,
    pub(crate) last_passage: i64,
}

impl Extent {
    pub(crate) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            base: row.get("id")?,
            passages: row.get("passages")?,
            last_passage: row.get("last_passage")?,
        })
    }

    /// A base that is gone is empty.
    pub(crate) async fn of(tx: &mut Tx, base: BaseId) -> Result<Self> {
        let select = "SELECT id, passages, last_passage FROM knowledge_bases WHERE id = $1";
        let found = tx.one(select, params![base], Self::read).await?;
        Ok(found.unwrap_or(Self { base, passages: 0, last_passage: 0 }))
    }

    pub(crate) fn describes(self, index: &Collection) -> bool {
        let summary = index.summary();
        summary.documents as i64 == self.passages && summary.last_key >= self.last_passage
    }
}

#[derive(Default)]
pub(crate) struct Shelf {
    pub(crate) index: Arc<Collection>,
    catching_up: Mutex<()>,
}

impl Shelf {
    /// If it is dropped half-way, the next one goes on from there.
    pub(crate) async fn catch_up(&self, db: &Db, base: BaseId) -> Result<()> {
        let _turn = self.catching_up.lock().await;
        let select = "SELECT p.id, title, heading, text FROM knowledge_passages p
                      JOIN knowledge_documents d ON d.id = document_id
                      WHERE p.base_id = $1 AND p.id > $2 ORDER BY p.id LIMIT $3";
        // Each page is read in a transaction of its own, so that a large base keeps no connection for long.
        let mut tx = loop {
            let (mut tx, after) = (db.read().await?, self.index.summary().last_key);
            let page = tx.all(select, params![base, after, PAGE], document).await?;
            let is_last = (page.len() as i64) < PAGE;
            self.index.add(page).await;
            if is_last {
                break tx;
            }
        };
        if self.index.summary().documents as i64 > Extent::of(&mut tx, base).await?.passages {
            self.index.retain(ids(&mut tx, base).await?).await;
        }
        Ok(())
    }
}

async fn ids(tx: &mut Tx, base: BaseId) -> Result<Vec<i64>> {
    let select = "SELECT id FROM knowledge_passages WHERE base_id = $1 AND id > $2 ORDER BY id LIMIT $3";
    let mut ids = Vec::new();
    loop {
        let after = ids.last().copied().unwrap_or(0);
        let page: Vec<i64> = tx.all(select, params![base, after, PAGE_OF_IDS], |row| row.get("id")).await?;
        if page.is_empty() {
            return Ok(ids);
        }
        ids.extend(page);
    }
}

/// A passage as it is ranked: under its document's title and its headings.
pub(crate) fn document(row: &Row) -> Result<(i64, Document)> {
    let (title, heading): (String, Option<String>) = (row.get("title")?, row.get("heading")?);
    let title = match heading {
        None => title,
        Some(heading) if heading.split(HEADING_JOINT).next() == Some(&title) => heading,
        Some(heading) => title + HEADING_JOINT + &heading,
    };
    Ok((row.get("id")?, Document { title, text: row.get("text")? }))
}
