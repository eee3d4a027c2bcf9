//! An HTTP server on loopback that answers with a closure and records its requests.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture};
use http::{HeaderMap, Method, Uri, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
};

#[derive(Debug, Clone)]
pub struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

pub type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

/// A response that calls itself JSON, whatever its body.
pub fn answer(status: u16, body: impl ToString) -> Response {
    let head = http::Response::builder().status(status).header(CONTENT_TYPE, "application/json");
    head.body(Full::from(body.to_string()).boxed_unsync()).unwrap()
}

/// A response that calls itself server-sent events, and sends each piece as it is.
pub fn stream(pieces: impl Stream<Item = String> + Send + 'static) -> Response {
    let body = StreamBody::new(pieces.map(|piece| Ok(Frame::data(piece.into()))));
    http::Response::builder().header(CONTENT_TYPE, "text/event-stream").body(body.boxed_unsync()).unwrap()
}

pub fn event(data: impl std::fmt::Display) -> String {
    format!("data: {data}\n\n")
}

pub fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// Dropping it stops it.
pub struct WebServer {
    address: SocketAddr,
    handler: Handler,
    requests: Arc<Mutex<Vec<Request>>>,
    accepting: JoinSet<()>,
    /// Keeps the port from other tests while the server is stopped. Only Linux refuses connections to a
    /// socket that is bound and not listening; macOS lets them hang.
    _reservation: Option<TcpSocket>,
}

impl WebServer {
    pub fn start<F>(handler: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let socket = bind((Ipv4Addr::LOCALHOST, 0).into());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let record = requests.clone();
        let mut server = Self {
            address: socket.local_addr().unwrap(),
            handler: Arc::new(move |request| {
                record.lock().push(request.clone());
                handler(request).boxed()
            }),
            requests,
            accepting: JoinSet::new(),
            _reservation: cfg!(target_os = "linux").then_some(socket),
        };
        server.resume();
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    /// Closes the port and every connection.
    pub async fn stop(&mut self) {
        self.accepting.shutdown().await;
        // A process that another test is starting holds a copy of the listener until it execs.
        crate::until("the port to close", async || TcpStream::connect(self.address).await.is_err()).await;
    }

    /// Listens again, on the same port.
    pub fn resume(&mut self) {
        self.accepting.spawn(accept(bind(self.address).listen(1024).unwrap(), self.handler.clone()));
    }
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

async fn accept(listener: TcpListener, handler: Handler) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let _ = stream.set_nodelay(true);
        let handler = handler.clone();
        let service = service_fn(move |request| respond(handler.clone(), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn respond(handler: Handler, request: http::Request<Incoming>) -> hyper::Result<Response> {
    let (head, body) = request.into_parts();
    let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
    Ok(handler(Request { method: head.method, uri: head.uri, headers: head.headers, body }).await)
}
