//! Fetches a model's files from a Hugging Face hub, once.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use mesh_http::{Endpoint, ReplyBody};
use tokio::{
    fs,
    io::AsyncWriteExt,
    time::{Instant, timeout},
};
use url::Url;

use crate::{State, engine::Engine, model, threads};

const DEFAULT_HUB: &str = "https://huggingface.co";
const MAX_REDIRECTS: usize = 8;
const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_SILENCE: Duration = Duration::from_secs(60);
const LOG_EVERY: Duration = Duration::from_secs(3);
const PARTIAL: &str = ".partial-";
/// A partial download this old was left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

type Report<'a> = &'a (dyn Fn(State) + Sync);

/// Loads a model from its folder under `models`, which is downloaded first if it is not there.
pub(crate) async fn load(hub: Option<&Url>, id: &str, models: &Path, report: Report<'_>) -> Result<Engine> {
    let plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    ensure!(id.split('/').count() <= 2 && id.split('/').all(plain), "{id:?} is not a model's id");
    let folder = models.join(id.replace('/', "--"));
    if !fs::try_exists(&folder).await? {
        let hub = hub.cloned().map_or_else(from_environment, Ok)?;
        download(&hub, id, &folder, report).await.with_context(|| format!("cannot download {id}"))?;
    }
    report(State::Loading);
    let advice = || format!("remove {} to download the model again", folder.display());
    Engine::local(folder.clone()).await.with_context(advice)
}

fn from_environment() -> Result<Url> {
    let named = std::env::var("HF_ENDPOINT").ok().filter(|url| !url.is_empty());
    named.as_deref().unwrap_or(DEFAULT_HUB).parse().context("HF_ENDPOINT is not a URL")
}

/// The folder appears whole or not at all.
async fn download(hub: &Url, id: &str, folder: &Path, report: Report<'_>) -> Result<()> {
    let models = folder.parent().context("there is no folder for models")?;
    fs::create_dir_all(models).await.with_context(|| format!("cannot create {}", models.display()))?;
    let _ = remove_abandoned(models).await;
    let partial = tempfile::Builder::new().prefix(PARTIAL).tempdir_in(models)?;
    tracing::info!("downloading the embedding model {id}");
    for (name, required) in model::FILES {
        if name == model::WEIGHTS {
            // A model that cannot run is refused before its weights are fetched.
            let path = partial.path().to_owned();
            threads::blocking(move || model::check(&path)).await?;
        }
        let url = format!("{}/{id}/resolve/main/{name}", hub.as_str().trim_end_matches('/'));
        let response = get(url.parse()?).await.context(name)?;
        match response.status() {
            StatusCode::OK => save(response, &partial.path().join(name), report).await.context(name)?,
            StatusCode::NOT_FOUND if !required => {}
            status => bail!("the hub answered {status} for {name}"),
        }
    }
    match fs::rename(partial.path(), folder).await {
        // Another process that shares the folder may have been quicker.
        Err(error) if !fs::try_exists(folder).await? => Err(error.into()),
        _ => Ok(()),
    }
}

async fn remove_abandoned(models: &Path) -> Result<()> {
    let mut entries = fs::read_dir(models).await?;
    while let Some(entry) = entries.next_entry().await? {
        let partial = entry.file_name().to_string_lossy().starts_with(PARTIAL);
        if partial && entry.metadata().await?.modified()?.elapsed()? > ABANDONED {
            fs::remove_dir_all(entry.path()).await?;
        }
    }
    Ok(())
}

async fn get(mut url: Url) -> Result<Response<ReplyBody>> {
    for _ in 0..=MAX_REDIRECTS {
        let endpoint = Endpoint::new(&url)?;
        let response = timeout(MAX_SILENCE, endpoint.send(endpoint.request(Method::GET, Bytes::new())));
        let response = response.await.context("the hub did not answer")??;
        let next = match response.headers().get(header::LOCATION) {
            Some(location) if response.status().is_redirection() => url.join(location.to_str()?)?,
            _ => return Ok(response),
        };
        ensure!(["https", url.scheme()].contains(&next.scheme()), "the hub redirected to {}", next.scheme());
        url = next;
    }
    bail!("the hub redirected too often")
}

async fn save(response: Response<ReplyBody>, path: &Path, report: Report<'_>) -> Result<()> {
    let length = response.headers().get(header::CONTENT_LENGTH);
    let total = length.and_then(|length| length.to_str().ok()?.parse().ok());
    fs::create_dir_all(path.parent().unwrap_or(path)).await?;
    let (mut body, mut file) = (response.into_body(), fs::File::create(path).await?);
    let (mut bytes, mut logged) = (0, Instant::now());
    while let Some(piece) = timeout(MAX_SILENCE, body.arrived()).await.context("the hub fell silent")?? {
        bytes += piece.len() as u64;
        ensure!(bytes <= MAX_FILE_BYTES, "the file is too large");
        file.write_all(&piece).await?;
        report(State::Downloading { bytes, total });
        if logged.elapsed() > LOG_EVERY {
            tracing::info!("downloading the embedding model: {}", amount(bytes, total));
            logged = Instant::now();
        }
    }
    file.flush().await?;
    Ok(file.sync_all().await?)
}

pub(crate) fn amount(bytes: u64, total: Option<u64>) -> String {
    match total {
        Some(total) if total >= 1_000_000 => format!("{} of {} MB", bytes / 1_000_000, total / 1_000_000),
        _ => format!("{} MB so far", bytes / 1_000_000),
    }
}
