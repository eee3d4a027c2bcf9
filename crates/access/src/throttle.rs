//! Limits on wrong passwords, by the name that was typed and by where it came from.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use mesh_wire::{Digest, Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(300);
const PER_NAME: u32 = 5;
/// High, because behind a proxy or an office router many people share an address.
const PER_PEER: u32 = 100;
const MAX_KEYS: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Name(Digest),
    Peer(Option<IpAddr>),
}

struct Window {
    ends: Instant,
    failures: u32,
}

#[derive(Default)]
pub(crate) struct LoginThrottle(Mutex<HashMap<Key, Window>>);

/// Counts as a failure from the start, so that attempts made in parallel cannot pass the limit.
pub(crate) struct Attempt<'a> {
    throttle: &'a LoginThrottle,
    name: Key,
    peer: Key,
}

impl LoginThrottle {
    pub(crate) fn admit(&self, name: &str, peer: Option<IpAddr>) -> Result<Attempt<'_>> {
        let (name, peer) = (Key::Name(Digest::of(name.to_lowercase())), Key::Peer(peer.map(network)));
        let (now, mut windows) = (Instant::now(), self.0.lock());
        if windows.len() >= MAX_KEYS {
            windows.retain(|_, window| window.ends > now);
        }
        let closed_until = [(name, PER_NAME), (peer, PER_PEER)]
            .into_iter()
            .filter_map(|(key, limit)| windows.get(&key).filter(|window| window.failures >= limit))
            .map(|window| window.ends)
            .chain((windows.len() >= MAX_KEYS).then_some(now + WINDOW))
            .max();
        if let Some(end) = closed_until.filter(|&end| end > now) {
            let retry_after = end - now;
            let message = format!("too many wrong passwords; try again in {} s", retry_after.as_secs() + 1);
            return Err(Error::new(ErrorKind::Throttled { retry_after }, "too_many_attempts", message));
        }
        for key in [name, peer] {
            let window = windows.entry(key).or_insert(Window { ends: now, failures: 0 });
            if window.ends <= now {
                *window = Window { ends: now + WINDOW, failures: 0 };
            }
            window.failures += 1;
        }
        Ok(Attempt { throttle: self, name, peer })
    }
}

impl Attempt<'_> {
    pub(crate) fn succeeded(self) {
        let mut windows = self.throttle.0.lock();
        windows.remove(&self.name);
        windows.entry(self.peer).and_modify(|window| window.failures = window.failures.saturating_sub(1));
    }
}

/// One IPv6 subscriber has a whole /64 to choose addresses from.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peer(last: u32) -> Option<IpAddr> {
        Some(IpAddr::from(last.to_be_bytes()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_name_is_closed_until_its_window_ends() {
        let throttle = LoginThrottle::default();
        assert!((0..PER_NAME).all(|n| throttle.admit("Name", peer(n)).is_ok()));
        assert!(throttle.admit("name", peer(99)).is_err());
        assert!(throttle.admit("other", peer(0)).is_ok());
        tokio::time::advance(WINDOW).await;
        assert!(throttle.admit("name", peer(0)).is_ok());
    }

    #[test]
    fn a_peer_is_closed_by_failures_and_not_by_successes() {
        let throttle = LoginThrottle::default();
        (0..2 * PER_PEER).for_each(|_| throttle.admit("name", peer(1)).unwrap().succeeded());
        assert!((0..PER_PEER).all(|n| throttle.admit(&n.to_string(), peer(1)).is_ok()));
        assert!(throttle.admit("fresh", peer(1)).is_err());
        assert!(throttle.admit("fresh", peer(2)).is_ok());
    }
}
