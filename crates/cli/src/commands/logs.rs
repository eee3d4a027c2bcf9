//! `mesh calls` and `mesh audit`

use anyhow::Result;
use mesh_wire::{
    Json,
    api::{AuditRecord, CallLogPage},
};

use crate::{
    client::Client,
    output::{Output, brief, note, table},
};

#[derive(clap::Args)]
pub(crate) struct Page {
    /// How many records, newest first; at most 1,000
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
    /// Only records with a lower id
    #[arg(long, value_name = "ID")]
    before: Option<i64>,
}

impl Page {
    fn of(&self, path: &str) -> String {
        format!("{path}?limit={}&before={}", self.limit, self.before.unwrap_or(i64::MAX))
    }
}

pub(crate) async fn calls(core: &Client, output: Output, page: Page) -> Result<()> {
    let page: CallLogPage = core.get(&page.of("/api/calls")).await?;
    if page.dropped > 0 {
        note(format_args!(
            "{} calls were never logged, because the database could not keep up.",
            page.dropped
        ));
    }
    output.show(&page, |page| {
        let rows = page.calls.iter().map(|call| {
            let word = |value: Json| value.as_str().unwrap_or_default().into_owned();
            [
                call.id.to_string(),
                call.at.to_string(),
                call.user.clone(),
                call.token_id.map_or("owner".into(), |id| id.to_string()[..8].to_owned()),
                word(Json::of(&call.door)),
                call.address.clone(),
                format!("{:.1}", call.micros as f64 / 1000.0),
                word(Json::of(&call.outcome)),
                call.arguments.as_ref().map(|arguments| brief(arguments.text(), 40)).unwrap_or_default(),
            ]
        });
        table(["ID", "AT", "USER", "TOKEN", "DOOR", "TOOL", "MS", "OUTCOME", "ARGUMENTS"], rows)
    })
}

pub(crate) async fn audit(core: &Client, output: Output, page: Page) -> Result<()> {
    let records: Vec<AuditRecord> = core.get(&page.of("/api/audit")).await?;
    output.list(
        &records,
        "There are no such events.",
        ["ID", "AT", "ACTOR", "EVENT", "SUBJECT", "DETAIL"],
        |record| {
            let actor = if record.actor.is_empty() { "(Core)" } else { &record.actor };
            let detail = brief(record.detail.text(), 60);
            [
                record.id.to_string(),
                record.at.to_string(),
                actor.into(),
                record.event.clone(),
                record.subject.clone(),
                detail,
            ]
        },
    )
}
