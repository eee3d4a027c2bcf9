//! Clients' sessions. Each is bound to its principal, expires when unused, and counts against a cap.

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::{AbortHandle, AbortRegistration};
use http::HeaderValue;
use mesh_wire::{Json, LiveSettings, PrincipalId, Secret};
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) struct Sessions {
    by_principal: RwLock<HashMap<PrincipalId, HashMap<HeaderValue, Arc<Session>>>>,
    settings: LiveSettings,
}

pub(crate) struct Session {
    id: HeaderValue,
    principal: PrincipalId,
    state: Mutex<State>,
    ended: CancellationToken,
}

struct State {
    last_used: Instant,
    /// The calls under way, by the client's ids for them.
    calls: HashMap<Json, AbortHandle>,
    /// The fingerprint of the tools that the client last knew of.
    announced: u64,
    stream: Option<CancellationToken>,
}

impl Sessions {
    pub(crate) fn new(settings: LiveSettings) -> Self {
        Self { by_principal: RwLock::default(), settings }
    }

    pub(crate) fn open(&self, principal: PrincipalId, announced: u64) -> HeaderValue {
        let id = HeaderValue::from_str(Secret::random("").expose()).expect("base64 fits a header");
        let state = State { last_used: Instant::now(), calls: HashMap::default(), announced, stream: None };
        let session =
            Session { id: id.clone(), principal, state: Mutex::new(state), ended: CancellationToken::new() };

        let mut all = self.by_principal.write();
        let own = all.entry(principal).or_default();
        while own.len() >= self.settings.load().sessions_per_principal
            && let Some(stalest) = own.values().min_by_key(|session| (is_held(session), session.last_used()))
        {
            stalest.end();
            own.remove(&stalest.id.clone());
        }
        own.insert(id.clone(), Arc::new(session));
        id
    }

    pub(crate) fn find(&self, principal: PrincipalId, id: &HeaderValue) -> Option<Arc<Session>> {
        let all = self.by_principal.read();
        let session = all.get(&principal)?.get(id)?;
        let now = Instant::now();
        (!self.has_expired(session, now)).then(|| {
            session.state.lock().last_used = now;
            session.clone()
        })
    }

    pub(crate) fn end(&self, session: &Session) {
        session.end();
        self.by_principal.write().entry(session.principal).or_default().remove(&session.id);
    }

    pub(crate) fn sweep(&self) {
        let now = Instant::now();
        self.by_principal.write().retain(|_, own| {
            own.retain(|_, session| !self.has_expired(session, now));
            !own.is_empty()
        });
    }

    fn has_expired(&self, session: &Arc<Session>, now: Instant) -> bool {
        !is_held(session) && now > session.last_used() + self.settings.load().session_idle
    }
}

/// Whether a call or a stream is using the session.
fn is_held(session: &Arc<Session>) -> bool {
    Arc::strong_count(session) > 1
}

impl Session {
    fn last_used(&self) -> Instant {
        self.state.lock().last_used
    }

    fn end(&self) {
        self.ended.cancel();
        self.state.lock().calls.values().for_each(AbortHandle::abort);
    }

    /// Notes a call, so that it can be cancelled. `None` if its id is in use.
    pub(crate) fn begin_call(self: Arc<Self>, id: Json) -> Option<(OpenCall, AbortRegistration)> {
        let (handle, registration) = AbortHandle::new_pair();
        match self.state.lock().calls.entry(id.clone()) {
            std::collections::hash_map::Entry::Occupied(_) => return None,
            vacant => vacant.or_insert(handle),
        };
        Some((OpenCall { session: self, id }, registration))
    }

    pub(crate) fn cancel(&self, id: &Json) {
        if let Some(call) = self.state.lock().calls.get(id) {
            call.abort();
        }
    }

    /// Makes room for the session's one notification stream, and returns what ends it.
    pub(crate) fn begin_stream(&self) -> CancellationToken {
        let stream = self.ended.child_token();
        if let Some(replaced) = self.state.lock().stream.replace(stream.clone()) {
            replaced.cancel();
        }
        stream
    }

    /// Notes that the client is there and will learn of these tools. False if it knew of them already.
    pub(crate) fn announce(&self, fingerprint: Option<u64>) -> bool {
        let mut state = self.state.lock();
        state.last_used = Instant::now();
        fingerprint
            .is_some_and(|fingerprint| std::mem::replace(&mut state.announced, fingerprint) != fingerprint)
    }
}

pub(crate) struct OpenCall {
    session: Arc<Session>,
    pub(crate) id: Json,
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.session.state.lock().calls.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use mesh_wire::Settings;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_session_is_its_principals_alone_and_expires_unless_it_is_in_use() {
        let (sessions, principal) = (Sessions::new(Settings::default().live()), PrincipalId::random());
        let (idle, held) = (sessions.open(principal, 0), sessions.open(principal, 0));
        assert!(sessions.find(PrincipalId::random(), &idle).is_none());
        let _in_use = sessions.find(principal, &held).unwrap();

        tokio::time::advance(Settings::default().session_idle + Duration::from_secs(1)).await;
        assert!(sessions.find(principal, &idle).is_none());
        sessions.sweep();
        assert_eq!(sessions.by_principal.read()[&principal].keys().collect::<Vec<_>>(), [&held]);
    }

    #[tokio::test(start_paused = true)]
    async fn at_the_cap_the_stalest_session_makes_room() {
        let sessions = Sessions::new(Settings { sessions_per_principal: 2, ..Settings::default() }.live());
        let principal = PrincipalId::random();
        let (first, second) = (sessions.open(principal, 0), sessions.open(principal, 0));
        tokio::time::advance(Duration::from_secs(1)).await;
        sessions.find(principal, &first);

        let third = sessions.open(principal, 0);
        assert_eq!(
            [first, second, third].map(|id| sessions.find(principal, &id).is_some()),
            [true, false, true]
        );
    }
}
