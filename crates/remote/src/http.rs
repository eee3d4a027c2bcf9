//! Opens sessions over Streamable HTTP.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use mesh_mcp::{Client, Credentials, HttpTransport, Transport};
use mesh_wire::{
    LiveSettings, Result, Secret,
    api::{Auth, HttpTarget},
    names,
    relay::{Failure, FailureKind},
};
use url::Url;

use crate::{auth, connector::Dialer, redact::Redactor};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct HttpDialer {
    url: Url,
    credentials: Option<Arc<dyn Credentials>>,
    redactor: Arc<Redactor>,
    settings: LiveSettings,
}

impl HttpDialer {
    pub(crate) fn new(target: &HttpTarget, settings: LiveSettings) -> Result<Self> {
        names::check_private_transit("a connector's URL", &target.url)?;
        let in_query: Vec<Secret> =
            target.url.query_pairs().map(|(_, value)| Secret::from(&*value)).collect();
        let in_auth = match &target.auth {
            Auth::None => None,
            Auth::Bearer { token: secret } | Auth::ApiKey { key: secret, .. } => Some(secret),
            Auth::Oauth2ClientCredentials(client) => Some(&client.client_secret),
        };
        let redactor = Arc::new(Redactor::new(target.headers.values().chain(in_auth).chain(&in_query)));
        Ok(Self {
            url: target.url.clone(),
            credentials: auth::credentials(target, &redactor)?,
            redactor,
            settings,
        })
    }
}

#[async_trait]
impl Dialer for HttpDialer {
    async fn dial(&self) -> Result<Client, Failure> {
        let transport = HttpTransport::new(&self.url, self.credentials.clone(), self.settings.clone())?;
        let silent = |_| {
            FailureKind::Silent
                .because(format_args!("no answer to the handshake within {HANDSHAKE_TIMEOUT:?}"))
        };
        tokio::time::timeout(HANDSHAKE_TIMEOUT, Client::connect(Transport::http(transport)))
            .await
            .map_err(silent)?
    }

    fn redactor(&self) -> &Redactor {
        &self.redactor
    }
}
