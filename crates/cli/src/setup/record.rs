//! What `--write` did to a file, for `--undo`. It is kept with the backup in the user's own folder, since
//! both hold secrets and the file may be in a repository.

use std::{
    fs::{self, File},
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use mesh_store::write_private;
use mesh_wire::{Digest, TokenId};
use serde::{Deserialize, Serialize};

use super::document::Spot;
use crate::saved_login;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    /// Absent once the file is restored.
    pub(super) edit: Option<Edit>,
    /// The tokens that were made for the file and are not yet revoked.
    pub(super) tokens: Vec<TokenId>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Edit {
    pub(super) added: Spot,
    /// Each with its text.
    pub(super) replaced: Vec<(Spot, String)>,
    pub(super) file_existed: bool,
    /// The file's digest, for as long as it differs from the backup only by what `--write` did.
    pub(super) written: Option<[u8; 32]>,
}

/// One file's record and backup, held by one command at a time.
pub(super) struct Shelf {
    folder: PathBuf,
    stem: String,
    _lock: File,
}

impl Shelf {
    pub(super) fn of(file: &Path) -> Result<Self> {
        let folder = saved_login::folder()?.join("setup");
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        let name = file.file_name().unwrap_or_default().display();
        let stem = format!("{}-{name}", Digest::of(file.as_os_str().as_bytes()).short());
        Ok(Self { folder, stem, _lock: lock })
    }

    pub(super) fn backup(&self) -> PathBuf {
        self.folder.join(format!("{}.backup", self.stem))
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.record", self.stem))
    }

    pub(super) fn read(&self) -> Result<Record> {
        Ok(saved_login::read_saved(&self.path())?.unwrap_or_default())
    }

    pub(super) fn save(&self, record: &Record) -> Result<()> {
        write_private(&self.path(), &serde_json::to_vec(record)?)
            .with_context(|| format!("cannot write {}", self.path().display()))
    }
}
