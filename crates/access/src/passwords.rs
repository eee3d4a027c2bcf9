//! Password hashing with Argon2id, off the threads that serve requests.

use std::{sync::Arc, time::Duration};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use mesh_wire::{Error, ErrorKind, Result, Secret};
use tokio::sync::Semaphore;

const LENGTH: std::ops::RangeInclusive<usize> = 8..=1024;
/// Each hash takes 19 MiB and a core.
const AT_ONCE: usize = 2;
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Hasher(Arc<Semaphore>);

impl Default for Hasher {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(AT_ONCE)))
    }
}

impl Hasher {
    pub(crate) async fn hash(&self, password: &Secret) -> Result<String> {
        if !LENGTH.contains(&password.expose().chars().count()) {
            return Err(Error::invalid(format_args!(
                "a password has {} to {} characters",
                LENGTH.start(),
                LENGTH.end()
            )));
        }
        self.run(password, |password| Argon2::default().hash_password(password).map(|hash| hash.to_string()))
            .await?
            .map_err(Error::internal)
    }

    /// With no hash to check against, does the same work and says no.
    pub(crate) async fn verify(&self, password: &Secret, hash: Option<String>) -> Result<bool> {
        self.run(password, move |password| match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
            Some(hash) => Argon2::default().verify_password(password, &hash).is_ok(),
            None => {
                std::hint::black_box(&Argon2::default().hash_password(password));
                false
            }
        })
        .await
    }

    async fn run<T: Send + 'static>(
        &self,
        password: &Secret,
        work: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<T> {
        let Ok(Ok(turn)) = tokio::time::timeout(LONGEST_WAIT, self.0.clone().acquire_owned()).await else {
            let kind = ErrorKind::Throttled { retry_after: LONGEST_WAIT };
            return Err(Error::new(
                kind,
                "too_many_attempts",
                "too many people are signing in; try again shortly",
            ));
        };
        let password = password.clone();
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(password.expose().as_bytes())
        });
        work.await.map_err(Error::internal)
    }
}
