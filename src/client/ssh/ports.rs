//! Gives the services of a project on another machine ports on this one's loopback.
//!
//! Each connection is a request, so it needs no second login, and works again with the link.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::Link;
use crate::base::tasks::{block_on, blocking};
use crate::base::{Cannot, Result, SessionId, locked};
use crate::protocol::Channel;
use crate::services::api::{ReachService, Service};
use crate::services::loopback;

/// The port here of each service, and what listens on it.
pub(super) type Forwards = Mutex<HashMap<(SessionId, String), (u16, JoinSet<()>)>>;

impl Link {
    /// Forwards exactly those of `services` that run, and gives each its port here.
    pub fn forward(self: &Arc<Self>, services: &mut [Service]) -> Result<()> {
        if self.hello.read_only {
            return Ok(());
        }
        let mut forwards = locked(&self.ports);
        let mut before = std::mem::take(&mut *forwards);
        for service in services.iter_mut().filter(|it| it.status.is_live()) {
            let id = (service.session_id.clone(), service.name.clone());
            let forward = match before.remove(&id) {
                Some(forward) => forward,
                None => block_on(async { listen(Arc::downgrade(self), service) })
                    .cannot(format_args!("open a port here for the service {}", service.name))?,
            };
            service.port = forward.0;
            forwards.insert(id, forward);
        }
        Ok(())
    }
}

/// Takes the service's own number where that is free, since its pages may name it.
fn listen(link: Weak<Link>, service: &Service) -> io::Result<(u16, JoinSet<()>)> {
    let request = ReachService { session: service.session_id.clone(), name: service.name.clone() };
    let carry = move |stream| carry(link.clone(), request.clone(), stream);
    let serve = |port| loopback::serve(port, carry.clone()).map(|tasks| (port, tasks));
    serve(service.port).or_else(|_| {
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        serve(free)
    })
}

async fn carry(
    link: Weak<Link>,
    request: ReachService,
    stream: TcpStream,
) -> io::Result<(u64, u64)> {
    let link = link.upgrade().ok_or(io::ErrorKind::NotConnected)?;
    let (mut from, mut to) = stream.into_split();
    let ((_staying, left), (feed, input)) = (oneshot::channel::<()>(), mpsc::channel(1));
    let mut channel = Channel { input: Some(input), ..Channel::until(left.map(drop)) };
    let mut answers = channel.listen();
    tokio::spawn(blocking(move || link.call(request, channel, Duration::ZERO)));
    let (mut sent, mut received) = (0, 0);
    let send = async {
        let mut bytes = vec![0; 1 << 18];
        while let count @ 1.. = from.read(&mut bytes).await?
            && feed.send(bytes[..count].to_vec()).await.is_ok()
        {
            sent += count as u64;
        }
        drop(feed);
        std::future::pending::<io::Result<()>>().await
    };
    let receive = async {
        while let Some(bytes) = answers.recv().await {
            to.write_all(&bytes).await?;
            received += bytes.len() as u64;
        }
        to.shutdown().await
    };
    tokio::select! {
        ended = send => ended?,
        ended = receive => ended?,
    }
    Ok((sent, received))
}
