//! OAuth 2's client credentials grant (RFC 6749, 4.4). One token is fetched at a time, and shared.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use mesh_http::{Endpoint, read_body};
use mesh_mcp::Credentials;
use mesh_upstream::Redactor;
use mesh_wire::{
    Error, Object, Result,
    api::ClientCredentials,
    names,
    relay::{Failure, FailureKind},
};
use tokio::{sync::Mutex, time::Instant};
use url::form_urlencoded;

const TIMEOUT: Duration = Duration::from_secs(15);
const REPLY_BYTES: usize = 256 * 1024;
/// For a token that does not say how long it lasts. A refusal ends it sooner.
const ASSUMED_LIFE: u64 = 3600;
const LONGEST_LIFE: u64 = 365 * 24 * 3600;

pub(crate) struct ClientCredentialsFlow {
    client: ClientCredentials,
    endpoint: Endpoint,
    other_headers: HeaderMap,
    redactor: Arc<Redactor>,
    token: Mutex<Option<Token>>,
}

struct Token {
    headers: Arc<HeaderMap>,
    renew_at: Instant,
}

/// Where the client's id and secret go. The RFC requires servers to take the first; some take only the second.
#[derive(Clone, Copy, PartialEq)]
enum Placement {
    BasicAuth,
    Body,
}

impl ClientCredentialsFlow {
    pub(crate) fn new(
        client: &ClientCredentials,
        other_headers: HeaderMap,
        redactor: Arc<Redactor>,
    ) -> Result<Self> {
        names::check_private_transit("a token URL", &client.token_url)?;
        let endpoint = Endpoint::new(&client.token_url).map_err(Error::invalid)?;
        Ok(Self { client: client.clone(), endpoint, other_headers, redactor, token: Mutex::default() })
    }

    async fn fetch(&self) -> Result<Token, Failure> {
        let (mut status, mut reply) = self.post(Placement::BasicAuth).await?;
        if matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED) {
            (status, reply) = self.post(Placement::Body).await?;
        }
        let token = reply.get_str("access_token").filter(|_| status.is_success());
        token.iter().for_each(|token| self.redactor.add_issued(token));
        let Some(bearer) = token.and_then(|token| mesh_http::bearer(&(*token).into())) else {
            let error = reply.get_str("error").unwrap_or("no access token".into());
            return Err(FailureKind::Unauthorized
                .because(format_args!("the token endpoint answered HTTP {status}: {error}")));
        };
        // Some servers write the number as a string.
        let life = reply.get("expires_in").and_then(|life| life.text().trim_matches('"').parse().ok());
        let life = Duration::from_secs(life.unwrap_or(ASSUMED_LIFE).min(LONGEST_LIFE));
        let mut headers = self.other_headers.clone();
        headers.insert(header::AUTHORIZATION, bearer);
        Ok(Token { headers: Arc::new(headers), renew_at: Instant::now() + life.mul_f32(0.9) })
    }

    async fn post(&self, placement: Placement) -> Result<(StatusCode, Object), Failure> {
        let unreachable = |error: &dyn std::fmt::Display| {
            FailureKind::Unreachable.because(format_args!("the token endpoint: {error}"))
        };
        let response =
            self.endpoint.send(self.request(placement)).await.map_err(|error| unreachable(&error))?;
        let status = response.status();
        let body = read_body(response.into_body(), REPLY_BYTES).await.map_err(|error| unreachable(&error))?;
        Ok((status, Object::parse(body).unwrap_or_default()))
    }

    fn request(&self, placement: Placement) -> http::Request<bytes::Bytes> {
        let ClientCredentials { client_id, client_secret, scope, audience, .. } = &self.client;
        let in_body = |value| Some(value).filter(|_| placement == Placement::Body);
        let fields = [
            ("grant_type", Some("client_credentials")),
            ("scope", scope.as_deref()),
            ("audience", audience.as_deref()),
            ("client_id", in_body(client_id.as_str())),
            ("client_secret", in_body(client_secret.expose())),
        ];
        let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();

        let mut request = self.endpoint.request(Method::POST, form.into());
        let headers = request.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        headers.insert(header::ACCEPT, mesh_http::JSON);
        if placement == Placement::BasicAuth {
            let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
            let pair =
                BASE64_STANDARD.encode(format!("{}:{}", encoded(client_id), encoded(client_secret.expose())));
            headers.extend(
                mesh_http::secret_header(&format!("Basic {pair}"))
                    .map(|basic| (header::AUTHORIZATION, basic)),
            );
        }
        request
    }
}

#[async_trait]
impl Credentials for ClientCredentialsFlow {
    async fn headers(&self) -> Result<Arc<HeaderMap>, Failure> {
        let mut token = self.token.lock().await;
        if let Some(token) = token.as_ref().filter(|token| Instant::now() < token.renew_at) {
            return Ok(token.headers.clone());
        }
        let silent = |_| FailureKind::Unreachable.because("the token endpoint did not answer");
        Ok(token.insert(tokio::time::timeout(TIMEOUT, self.fetch()).await.map_err(silent)??).headers.clone())
    }

    async fn refused(&self, headers: &Arc<HeaderMap>) -> bool {
        // Of many calls that were refused together, only the first finds the old token still here.
        self.token.lock().await.take_if(|token| Arc::ptr_eq(&token.headers, headers));
        true
    }
}
