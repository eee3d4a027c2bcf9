//! What `mesh login` keeps, in a file that only its user can read.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use mesh_store::write_private;
use mesh_wire::{
    Json, Secret, Time,
    api::{Login, RefreshToken},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use url::Url;

use crate::client::Client;

const RENEW_EARLY: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SavedLogin {
    pub(crate) url: Url,
    pub(crate) token: Secret,
    /// Absent for an API token, which is used as it is.
    pub(crate) renewal: Option<Renewal>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Renewal {
    pub(crate) refresh_token: Secret,
    due: Time,
}

/// Where commands keep what belongs to the person who runs them.
pub(crate) fn folder() -> Result<PathBuf> {
    Ok(dirs::config_dir().context("there is no home folder")?.join("mesh"))
}

/// A JSON file that a command saved there, if there is one.
pub(crate) fn read_saved<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .with_context(|| format!("cannot read {}", path.display())),
    }
}

fn path() -> Result<PathBuf> {
    Ok(folder()?.join("login.json"))
}

impl SavedLogin {
    pub(crate) fn of(url: Url, login: Login) -> Self {
        let due = Time::now() + Duration::from_secs(login.expires_in) - RENEW_EARLY;
        Self {
            url,
            token: login.access_token,
            renewal: Some(Renewal { refresh_token: login.refresh_token, due }),
        }
    }

    pub(crate) fn read() -> Result<Option<Self>> {
        read_saved(&path()?)
    }

    pub(crate) fn save(&self) -> Result<()> {
        fs::create_dir_all(folder()?)?;
        write_private(&path()?, Json::of(self).text().as_bytes()).context("cannot save the login")
    }

    pub(crate) fn forget() -> Result<()> {
        Ok(fs::remove_file(path()?)?)
    }

    /// The saved Core and a token that is good now, unless the login is for another Core than `wanted`.
    pub(crate) async fn current(wanted: Option<&Url>) -> Result<Option<(Url, Secret)>> {
        let Ok(lock) = File::open(folder()?) else { return Ok(None) };
        // A refresh token works once, so two commands must not renew at the same time.
        lock.lock()?;
        let Some(mut saved) = Self::read()?.filter(|saved| wanted.is_none_or(|url| *url == saved.url)) else {
            return Ok(None);
        };
        if let Some(Renewal { refresh_token, .. }) =
            saved.renewal.take_if(|renewal| renewal.due < Time::now())
        {
            let login =
                Client::at(&saved.url)?.post("/auth/refresh", &RefreshToken { refresh_token }).await?;
            saved = Self::of(saved.url, login);
            saved.save()?;
        }
        Ok(Some((saved.url, saved.token)))
    }
}
