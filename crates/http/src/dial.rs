//! Opens the byte stream under a connection: TCP, a proxy's tunnel, TLS, or a Unix socket.

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock},
    time::Duration,
};

use http::Uri;
use hyper_util::client::{
    legacy::connect::{HttpConnector, proxy::Tunnel},
    proxy::matcher::Matcher,
};
use mesh_wire::names;
use rustls::{ClientConfig, pki_types::ServerName};
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::UnixStream,
};
use tower_service::Service;
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Notices a peer that vanished under a stream that is rightly quiet.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

/// Reading the system's roots takes time and memory that a Core with no https upstream never needs.
static TLS: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> =
    LazyLock::new(|| ClientConfig::with_platform_verifier().map(Arc::new));

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) enum Destination {
    Network(Url),
    Socket(PathBuf),
}

impl Destination {
    pub(crate) async fn dial(&self) -> Result<Box<dyn Io>, BoxError> {
        match self {
            Self::Socket(path) => Ok(Box::new(UnixStream::connect(path).await?)),
            Self::Network(url) => tokio::time::timeout(CONNECT_TIMEOUT, dial(url))
                .await
                .map_err(|_| format!("no connection within {} s", CONNECT_TIMEOUT.as_secs()))?,
        }
    }
}

async fn dial(url: &Url) -> Result<Box<dyn Io>, BoxError> {
    let origin: Uri = url.origin().ascii_serialization().parse()?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    if url.scheme() != "https" {
        return Ok(Box::new(tcp.call(origin).await?.into_inner()));
    }

    let name = ServerName::try_from(origin.host().unwrap_or_default().trim_matches(['[', ']']).to_owned())?;
    let stream = match PROXIES.intercept(&origin).filter(|_| !names::is_loopback(url)) {
        None => tcp.call(origin).await?,
        Some(proxy) => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            tunnel.call(origin).await?
        }
    };
    Ok(Box::new(tokio_rustls::TlsConnector::from(TLS.clone()?).connect(name, stream.into_inner()).await?))
}
