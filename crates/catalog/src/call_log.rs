//! The call log as it is stored.

use mesh_store::{LogTable, Param, Row, Tx, Vault, params};
use mesh_tools::CallRecord;
use mesh_wire::{
    PrincipalId, Result, Time,
    api::{CallLogPage, LoggedCall, Page},
};

use crate::Catalog;

/// How many bytes of arguments one page carries. A page that would hold more ends early.
const PAGE_BYTES: i64 = 32 * 1024 * 1024;

fn place(principal: PrincipalId) -> String {
    format!("call_log/{principal}")
}

pub(crate) async fn append(tx: &mut Tx, vault: &Vault, records: &[CallRecord], dropped: i64) -> Result<()> {
    let values = |record: &CallRecord| {
        let sealed =
            record.arguments.as_ref().map(|arguments| vault.seal(&place(record.principal.id), arguments));
        [
            record.at.to_value(),
            record.principal.id.to_value(),
            record.principal.name.to_value(),
            record.token.to_value(),
            record.door.to_value(),
            record.address.to_value(),
            i64::try_from(record.took.as_micros()).unwrap_or(i64::MAX).to_value(),
            record.outcome.to_value(),
            sealed.to_value(),
        ]
    };
    let into =
        "call_log (at, principal_id, principal, token_id, door, address, micros, outcome, sealed_arguments)";
    tx.insert_many(into, records.iter().map(values)).await?;
    if dropped > 0 {
        tx.execute("UPDATE call_log_losses SET dropped = dropped + $1", params![dropped]).await?;
    }
    Ok(())
}

pub(crate) fn bounds(older_than: Time, keep_newest: usize) -> LogTable {
    LogTable { name: "call_log", older_than, keep_newest: keep_newest as i64 }
}

impl Catalog {
    pub async fn calls(&self, page: &Page) -> Result<CallLogPage> {
        self.journal.flush().await;
        let (before, limit) = page.bounds();
        let mut tx = self.store.db.read().await?;
        let sizes = "SELECT CAST(coalesce(length(sealed_arguments), 0) AS BIGINT) AS size FROM call_log
                     WHERE id < $1 ORDER BY id DESC LIMIT $2";
        let sizes: Vec<i64> = tx.all(sizes, params![before, limit], |row| row.get("size")).await?;
        let sizes_before = sizes.iter().scan(0, |total, size| Some(std::mem::replace(total, *total + size)));
        let limit = sizes_before.take_while(|&total| total < PAGE_BYTES).count() as i64;

        let select = "SELECT * FROM call_log WHERE id < $1 ORDER BY id DESC LIMIT $2";
        let calls = tx.all(select, params![before, limit], |row| read(row, &self.store.vault)).await?;
        let dropped =
            tx.one("SELECT dropped FROM call_log_losses", params![], |row| row.get("dropped")).await?;
        Ok(CallLogPage { calls, dropped: dropped.unwrap_or(0) + self.journal.dropped() })
    }
}

fn read(row: &Row, vault: &Vault) -> Result<LoggedCall> {
    let user_id = row.get("principal_id")?;
    let sealed: Option<Vec<u8>> = row.get("sealed_arguments")?;
    Ok(LoggedCall {
        id: row.get("id")?,
        at: row.get("at")?,
        user_id,
        user: row.get("principal")?,
        token_id: row.get("token_id")?,
        door: row.get("door")?,
        address: row.get("address")?,
        micros: row.get("micros")?,
        outcome: row.get("outcome")?,
        arguments: sealed.map(|sealed| vault.open(&place(user_id), sealed)).transpose()?,
    })
}
