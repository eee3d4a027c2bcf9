//! Secrets sealed with AES-256-GCM under the master key.
//!
//! A sealed value is a format byte, a random 12-byte nonce, the ciphertext and its tag. The place where it
//! is stored is authenticated with it, so it does not open if it is copied to another row.

use std::{fs, io, path::PathBuf, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use mesh_wire::{Error, Json, Result, Secret};
use ring::{
    aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    rand::{self, SystemRandom},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{OpenError, Tx, params, write_private};

const FORMAT: u8 = 1;
const CHECK: &str = "master_key_check";

/// Where the master key comes from. It is 32 bytes in base64, and never in the database.
pub enum MasterKey {
    /// The value of `MESH_MASTER_KEY`.
    Variable(Secret),
    /// Made at the first start.
    File(PathBuf),
}

impl MasterKey {
    fn source(&self) -> String {
        match self {
            Self::Variable(_) => "MESH_MASTER_KEY".to_owned(),
            Self::File(path) => path.display().to_string(),
        }
    }

    fn text(&self, may_create: bool) -> Result<Secret, OpenError> {
        let path = match self {
            Self::Variable(text) => return Ok(text.clone()),
            Self::File(path) => path,
        };
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                if !may_create {
                    return Err(OpenError::MissingKey(self.source()));
                }
                let text = BASE64_STANDARD.encode(random::<32>()) + "\n";
                write_private(path, text.as_bytes()).map(|()| text)
            }
            read => read,
        };
        text.map(Secret::from).map_err(|error| OpenError::KeyFile(self.source(), error))
    }
}

#[derive(Clone)]
pub struct Vault(Arc<LessSafeKey>);

impl Vault {
    pub(crate) async fn unlock(tx: &mut Tx, key: MasterKey) -> Result<Self, OpenError> {
        let check = tx.one("SELECT sealed FROM master_key_check", params![], |row| row.get("sealed"));
        let check: Option<Vec<u8>> = check.await?;
        let bytes = BASE64_STANDARD.decode(key.text(check.is_none())?.expose().trim()).unwrap_or_default();
        let unbound =
            UnboundKey::new(&AES_256_GCM, &bytes).map_err(|_| OpenError::MalformedKey(key.source()))?;
        let vault = Self(Arc::new(LessSafeKey::new(unbound)));
        match check {
            Some(sealed) => vault.open(CHECK, sealed).map_err(|_| OpenError::WrongKey(key.source()))?,
            None => drop(
                tx.execute("INSERT INTO master_key_check VALUES ($1)", params![vault.seal(CHECK, &())])
                    .await?,
            ),
        }
        Ok(vault)
    }

    pub fn seal(&self, place: &str, value: &impl Serialize) -> Vec<u8> {
        let nonce = random::<NONCE_LEN>();
        let mut sealed = [&[FORMAT][..], &nonce, Json::of(value).text().as_bytes()].concat();
        let (nonce, text) = (Nonce::assume_unique_for_key(nonce), &mut sealed[1 + NONCE_LEN..]);
        let tag = self.0.seal_in_place_separate_tag(nonce, Aad::from(place), text);
        sealed.extend_from_slice(tag.expect("a value is far below GCM's limit").as_ref());
        sealed
    }

    pub fn open<T: DeserializeOwned>(&self, place: &str, mut sealed: Vec<u8>) -> Result<T> {
        let mut open = || {
            let (&mut [FORMAT, nonce @ ..], text) = sealed.split_first_chunk_mut::<{ 1 + NONCE_LEN }>()?
            else {
                return None;
            };
            let text = self.0.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(place), text);
            serde_json::from_slice(text.ok()?).ok()
        };
        open().ok_or_else(|| Error::internal(format_args!("the sealed value of {place} does not open")))
    }
}

fn random<const N: usize>() -> [u8; N]
where
    [u8; N]: rand::RandomlyConstructable,
{
    rand::generate(&SystemRandom::new()).expect("the system has randomness").expose()
}
