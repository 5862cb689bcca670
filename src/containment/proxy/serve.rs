//! Answers the clients on the proxy's socket.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader, copy_bidirectional};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::task::JoinSet;

use super::Proxy;
use super::admit::Stop;
use super::forward::{Reply, Upstream};
use crate::base::host::Destination;
use crate::base::locked;

/// Further clients wait. Each takes two descriptors, and the usual limit is 1,024.
const MOST_CLIENTS: usize = 384;
const TLS_HANDSHAKE: u8 = 0x16;

/// A `CONNECT` that was granted.
struct Tunnel {
    client: OnUpgrade,
    destination: Destination,
    /// Absent for a host with a credential, until the client shows what it speaks.
    server: Option<TcpStream>,
}

impl Proxy {
    /// Serves until it is dropped, which cuts every connection.
    pub async fn serve(self: Arc<Self>, listener: UnixListener) {
        let mut clients = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if clients.len() < MOST_CLIENTS => match accepted {
                    Ok((client, _)) => drop(clients.spawn(self.clone().attend(client))),
                    Err(_out_of_descriptors) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
                Some(_) = clients.join_next() => {}
            }
        }
    }

    async fn attend(self: Arc<Self>, client: UnixStream) {
        let granted = Arc::new(Mutex::new(None));
        let service = service_fn(|request| {
            let (proxy, granted) = (self.clone(), granted.clone());
            async move {
                let (reply, tunnel) = proxy.answer(request).await;
                *locked(&granted) = tunnel;
                Ok::<_, Infallible>(reply)
            }
        });
        let _left = server().serve_connection(TokioIo::new(client), service).with_upgrades().await;
        let tunnel = locked(&granted).take();
        if let Some(tunnel) = tunnel {
            self.carry(tunnel).await;
        }
    }

    async fn answer(&self, mut request: Request<Incoming>) -> (Reply, Option<Tunnel>) {
        let usual_port = match (request.method() == Method::CONNECT, request.uri().scheme_str()) {
            (false, Some("http")) => Some(80),
            (false, Some("https")) => Some(443),
            _ => None,
        };
        let authority = request.uri().authority().map(|authority| authority.as_str());
        let Some(destination) = authority.and_then(|it| Destination::parse(it, usual_port)) else {
            return (
                text(StatusCode::BAD_REQUEST, "Anvil's proxy needs a host and a port\n".into()),
                None,
            );
        };
        if request.method() != Method::CONNECT {
            let mut upstream = Upstream::new(destination, usual_port == Some(443));
            return (self.pass(&mut upstream, request).await, None);
        }
        let server = if self.credentials_for(&destination).is_empty() {
            self.open(&destination).await.map(Some)
        } else {
            match self.admit(&destination).await {
                Ok(_) => Ok(None),
                Err(stop) => self.recorded(&destination, Vec::new(), Err(stop)).await,
            }
        };
        match server {
            Ok(server) => {
                let client = hyper::upgrade::on(&mut request);
                (text(StatusCode::OK, String::new()), Some(Tunnel { client, destination, server }))
            }
            Err(stop) => (explain(&destination, &stop), None),
        }
    }

    async fn pass(&self, upstream: &mut Upstream, request: Request<Incoming>) -> Reply {
        let reply = upstream.forward(self, request).await;
        reply.unwrap_or_else(|stop| explain(upstream.destination(), &stop))
    }

    async fn open(&self, destination: &Destination) -> Result<TcpStream, Stop> {
        let attempt = self.reach(destination).await.map(|(stream, _)| stream);
        self.recorded(destination, Vec::new(), attempt).await
    }

    /// Returns once either side hangs up.
    async fn carry(self: Arc<Self>, Tunnel { client, destination, server }: Tunnel) -> Option<()> {
        let mut client = BufReader::new(TokioIo::new(client.await.ok()?));
        let mut server = match server {
            Some(server) => server,
            None if *client.fill_buf().await.ok()?.first()? == TLS_HANDSHAKE => {
                return self.broker(client, destination).await;
            }
            // Another protocol, such as SSH, gets no credential.
            None => self.open(&destination).await.ok()?,
        };
        copy_bidirectional(&mut client, &mut server).await.ok().map(drop)
    }

    async fn broker(
        self: Arc<Self>,
        client: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        destination: Destination,
    ) -> Option<()> {
        let greeting = async {
            self.trust.acceptor(&destination.host)?.accept(client).await.map_err(|error| {
                Stop::failed(format!("the client did not accept the session's authority ({error})"))
            })
        };
        let client = match greeting.await {
            Ok(client) => client,
            Err(stop) => return self.recorded(&destination, Vec::new(), Err(stop)).await.ok(),
        };
        let upstream = Arc::new(tokio::sync::Mutex::new(Upstream::new(destination, true)));
        let service = service_fn(move |request| {
            let (proxy, upstream) = (self.clone(), upstream.clone());
            async move { Ok::<_, Infallible>(proxy.pass(&mut *upstream.lock().await, request).await) }
        });
        server().serve_connection(TokioIo::new(client), service).await.ok()
    }
}

/// A client may close its sending side and still wait for the reply.
fn server() -> http1::Builder {
    let mut server = http1::Builder::new();
    server.half_close(true);
    server
}

fn explain(destination: &Destination, stop: &Stop) -> Reply {
    text(stop.status, format!("Anvil's proxy did not reach {destination}: {}\n", stop.reason))
}

fn text(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Full::from(text).map_err(|never| match never {}).boxed());
    *reply.status_mut() = status;
    reply
}
