//! Decides which of a file's entries Mesh takes the place of.

use anyhow::Result;
use mesh_wire::api::{Coverage, CoverageQuery, Transport};
use serde::Serialize;

use super::Target;
use crate::{
    client::is_refusal,
    import::{entry, file::Entry, variables::Variables},
};

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum Fate {
    Replaced { connector: String },
    Kept { reason: String },
}

/// One fate for each entry. Core compares them, since it shows nobody a connector's secrets.
pub(super) async fn survey(
    Target { core, user, endpoint, .. }: &Target,
    entries: &[&Entry],
    mut variables: Variables,
) -> Result<Vec<Fate>> {
    let kept = |reason: &str| Fate::Kept { reason: reason.to_owned() };
    let ask = async |servers| {
        core.post::<Vec<Coverage>>("/api/coverage", &CoverageQuery { user: user.to_owned(), servers }).await
    };
    // Entries hold secrets, so none is sent by someone who would get no answer.
    match ask(Vec::new()).await {
        Err(error) if is_refusal(&error, "forbidden") => {
            return Ok(entries
                .iter()
                .map(|_| kept("only an admin can tell whether Mesh serves it"))
                .collect());
        }
        answer => answer?,
    };

    let only = endpoint.as_deref().and_then(|endpoint| endpoint.strip_prefix("/mcp/c/"));
    let mut fates = Vec::new();
    for entry in entries {
        let coverage = match entry::transport(entry, &mut variables) {
            Ok(Transport::Stdio(_)) if core.url().is_some() => {
                fates.push(kept("a command can be compared only through Core's data folder"));
                continue;
            }
            Ok(transport) => ask(vec![transport]).await?.pop(),
            Err(error) => {
                fates.push(kept(&format!("{error:#}")));
                continue;
            }
        };
        fates.push(match coverage {
            Some(Coverage::Served { connector }) if only.is_some_and(|only| only != connector) => {
                kept(&format!("the endpoint leaves out the connector {connector}"))
            }
            Some(Coverage::Served { connector }) => Fate::Replaced { connector },
            Some(Coverage::NotOnline { connector }) => {
                kept(&format!("the connector {connector} is not online"))
            }
            Some(Coverage::NotGranted { connector }) => {
                kept(&format!("the connector {connector} is not granted to {user}"))
            }
            Some(Coverage::Absent) | None => kept("it has not been imported"),
        });
    }
    Ok(fates)
}
