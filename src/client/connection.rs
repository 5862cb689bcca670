//! The client's end of a connection to a core.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use serde_bytes::ByteBuf;
use tokio::sync::mpsc;

use crate::base::{Cannot, Result, locked, tasks};
use crate::protocol::wire::{self, CallId, Outbox, ToClient, ToCore};
use crate::protocol::{Channel, Context, Request};
use crate::supervisor;

/// Where each open call's messages go. It is gone once the connection has ended.
type Calls = Option<HashMap<CallId, mpsc::UnboundedSender<ToClient>>>;

pub(super) struct Connection {
    outbox: Outbox,
    calls: Arc<Mutex<Calls>>,
    made: AtomicU64,
}

/// A request with its channel, which can go on over another connection.
pub(super) struct Call {
    name: &'static str,
    request: ByteBuf,
    channel: Channel<ByteBuf>,
    pub key: Option<u128>,
    pub has_stopped: bool,
}

impl Call {
    pub fn new(name: &'static str, request: ByteBuf, channel: Channel<ByteBuf>) -> Self {
        Self { name, request, channel, key: None, has_stopped: false }
    }

    /// Returns once the caller has asked for a stop.
    pub async fn stopped(&mut self) {
        if !self.has_stopped {
            (&mut self.channel.stop).await;
            self.has_stopped = true;
        }
    }
}

impl Connection {
    /// Also returns the thread that reads, which ends with the connection.
    pub fn new(
        from: impl BufRead + Send + 'static,
        to: impl Write + Send + 'static,
    ) -> (Self, JoinHandle<()>) {
        let calls: Arc<Mutex<Calls>> = Arc::new(Mutex::new(Some(HashMap::new())));
        let routes = Arc::clone(&calls);
        let reader = std::thread::spawn(move || {
            for (call, message) in wire::receive(from) {
                if let Some(route) = locked(&routes).as_ref().and_then(|calls| calls.get(&call)) {
                    let _has_left = route.send(message);
                }
            }
            *locked(&routes) = None;
        });
        (Self { outbox: Outbox::new(to), calls, made: AtomicU64::new(0) }, reader)
    }

    /// Returns a connection to a core on other threads of this process.
    pub fn looped(cx: Context) -> Result<Self> {
        let pair = || UnixStream::pair().cannot("open a connection");
        let ((requests, core_reads), (answers, core_writes)) = (pair()?, pair()?);
        std::thread::spawn(move || {
            supervisor::serve(&cx, BufReader::new(core_reads), &Outbox::new(core_writes))
        });
        Ok(Self::new(BufReader::new(answers), requests).0)
    }

    pub fn call<R: Request>(
        &self,
        request: &R,
        channel: Channel<R::Progress>,
    ) -> Result<R::Answer> {
        let channel = channel.taking(|progress: ByteBuf| wire::decode(&progress).ok());
        let mut call = Call::new(R::NAME, wire::encode(request)?, channel);
        wire::decode(&self.exchange(&mut call).unwrap_or_else(|| Err(wire::lost()))?)
    }

    pub fn is_open(&self) -> bool {
        locked(&self.calls).is_some()
    }

    /// Returns the answer, unless the connection ends first.
    pub fn exchange(&self, call: &mut Call) -> Option<Result<ByteBuf>> {
        tracing::trace!(name = call.name, "over the wire");
        let (id, (route, messages)) =
            (self.made.fetch_add(1, Ordering::Relaxed), mpsc::unbounded_channel());
        locked(&self.calls).as_mut()?.insert(id, route);
        let opening = ToCore::Call {
            name: call.name.into(),
            request: call.request.clone(),
            has_input: call.channel.input.is_some(),
            key: call.key,
        };
        self.send(id, &opening)?;
        let answer = tasks::block_on(self.converse(id, call, messages));
        locked(&self.calls).as_mut().map(|calls| calls.remove(&id));
        answer
    }

    pub fn heard(&self, key: u128, was_repeated: bool) {
        self.send(0, &ToCore::Heard { key, was_repeated });
    }

    fn send(&self, id: CallId, message: &ToCore) -> Option<()> {
        self.outbox.send(id, message).map_err(|_| *locked(&self.calls) = None).ok()
    }

    async fn converse(
        &self,
        id: CallId,
        Call { channel, has_stopped, .. }: &mut Call,
        mut messages: mpsc::UnboundedReceiver<ToClient>,
    ) -> Option<Result<ByteBuf>> {
        let Channel { input, progress, stop } = channel;
        let mut may_feed = true;
        loop {
            tokio::select! {
                message = messages.recv() => match message? {
                    ToClient::Progress(step) => progress.report(step),
                    ToClient::Taken => may_feed = true,
                    ToClient::Answer(answer) => return Some(answer),
                },
                Some(bytes) = async { Some(input.as_mut()?.recv().await) }, if may_feed => {
                    may_feed = false;
                    let message = bytes.map_or(ToCore::EndOfInput, |bytes| ToCore::Input(bytes.into()));
                    self.send(id, &message)?;
                }
                () = &mut *stop, if !*has_stopped => {
                    *has_stopped = true;
                    self.send(id, &ToCore::Stop)?;
                }
            }
        }
    }
}
