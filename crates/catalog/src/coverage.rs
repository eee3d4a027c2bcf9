//! Which servers in a client's configuration Mesh already serves to a user.

use mesh_tools::Health;
use mesh_wire::{
    Caller, Error, Result,
    api::{Coverage, CoverageQuery, Transport, UserInfo},
};

use crate::{
    Catalog,
    connectors::check_may_set,
    edit,
    rows::{self, ConnectorRow},
};

const MAX_SERVERS: usize = 1000;

impl Catalog {
    /// Answers in the order of the query's servers.
    pub async fn coverage(&self, caller: &Caller, query: &CoverageQuery) -> Result<Vec<Coverage>> {
        if query.servers.len() > MAX_SERVERS {
            return Err(Error::invalid(format_args!("ask about at most {MAX_SERVERS} servers at once")));
        }
        let user = self.access.user(&query.user).await?;
        let rows = rows::all(&mut self.store.db.read().await?, &self.store.vault).await?;
        let coverage = |server: &Transport| {
            // A match confirms a guess at a command's secrets, which only Core's owner may read.
            check_may_set(caller, server).ok()?;
            let twins = rows.iter().filter(|row| edit::same_server(&row.transport, server));
            twins.map(|row| self.standing(row, &user)).min()
        };
        Ok(query.servers.iter().map(|server| coverage(server).unwrap_or(Coverage::Absent)).collect())
    }

    fn standing(&self, row: &ConnectorRow, user: &UserInfo) -> Coverage {
        let connector = row.name.clone();
        if !row.grants.iter().any(|(group, _)| user.groups.contains(group)) {
            Coverage::NotGranted { connector }
        } else if self.registry.status(row.id).is_some_and(|(status, _)| status.health == Health::Online) {
            Coverage::Served { connector }
        } else {
            Coverage::NotOnline { connector }
        }
    }
}
