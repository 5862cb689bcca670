//! The dispatcher. Every request passes it, in this process or from a connection.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_bytes::ByteBuf;
use tokio::sync::{mpsc, oneshot};

use super::receipts;
use crate::base::{Code, Problem, Result, locked, tasks};
use crate::protocol::wire::{self, CallId, Outbox, ToClient, ToCore};
use crate::protocol::{Access, Caller, Channel, Context, Reporter, Request};
use crate::sessions;

/// A request that has a row in the table.
pub trait Served: Request {
    const ACCESS: Access;
    fn handle(
        self,
        cx: &Context,
        channel: Channel<Self::Progress>,
        _: Admitted,
    ) -> Result<Self::Answer>;
}

/// Only [`dispatch`] can make one, so no handler is reached around the check.
pub struct Admitted(());

pub fn dispatch<R: Served>(
    cx: &Context,
    request: R,
    channel: Channel<R::Progress>,
) -> Result<R::Answer> {
    let started = Instant::now();
    let answer = authorise(cx, R::ACCESS).and_then(|()| request.handle(cx, channel, Admitted(())));
    log(R::NAME, R::ACCESS, started, answer.as_ref().err());
    answer
}

/// Leaves out the request's fields, which may hold a secret that is not known yet.
fn log(name: &str, access: Access, started: Instant, problem: Option<&Problem>) {
    let took = started.elapsed();
    match (problem, access) {
        (Some(problem), _) => {
            tracing::info!(name, ?took, code = %problem.code, "request failed: {problem}")
        }
        (None, Access::Read) => tracing::trace!(name, ?took, "request"),
        (None, _) => tracing::info!(name, ?took, "request"),
    }
}

pub(super) fn authorise(cx: &Context, access: Access) -> Result<()> {
    if cx.caller.may(access) {
        return Ok(());
    }
    let sessions = cx.caller.sessions();
    let Some(nearest) = sessions.first().filter(|_| cx.caller != Caller::Onlooker) else {
        return Err(Problem::new(Code::ReadOnly, "This cockpit only reads")
            .hint("Open it again without --read-only."));
    };
    let name = match sessions.iter().find_map(|id| sessions::get(cx, id).ok()) {
        Some(session) => session.name,
        None => format!("{nearest}, of another project,"),
    };
    let action = if let Access::Person(action) = access { action } else { "make that request" };
    Err(Problem::new(Code::InsideSession, format!("The managed session {name} cannot {action}"))
        .hint("That is for a person, in the cockpit or in their own terminal."))
}

pub(super) fn dispatch_encoded<R: Served>(
    cx: &Context,
    request: &[u8],
    channel: Channel<ByteBuf>,
) -> Result<ByteBuf> {
    let channel = channel.taking(|progress| wire::encode(&progress).ok());
    wire::encode(&dispatch::<R>(cx, wire::decode(request)?, channel)?)
}

/// The caller's side of a request that is running.
struct Open {
    input: Option<mpsc::UnboundedSender<Vec<u8>>>,
    stop: Option<oneshot::Sender<()>>,
    /// Whether a client can come back for its answer.
    has_receipt: bool,
}

/// Answers a connection until it ends, and then sees through the changes that have begun.
pub fn serve(cx: &Context, from: impl BufRead, outbox: &Outbox) {
    let open = Arc::new(Mutex::new(HashMap::<CallId, Open>::new()));
    for (call, message) in wire::receive(from) {
        let mut calls = locked(&open);
        match (message, calls.get_mut(&call)) {
            (ToCore::Call { name, request, has_input, key }, _) => {
                let (caller, channel) = connect(call, has_input, outbox);
                calls.insert(call, Open { has_receipt: key.is_some(), ..caller });
                let (cx, outbox, open) = (cx.clone(), outbox.clone(), open.clone());
                tasks::spawn(async move {
                    let answer = tasks::blocking(move || {
                        let apply =
                            |channel| super::table::dispatch_named(&cx, &name, &request, channel);
                        match key {
                            Some(key) => receipts::once(&cx, key, channel, apply),
                            None => apply(channel),
                        }
                    })
                    .await;
                    locked(&open).remove(&call);
                    let _nobody_waits =
                        tasks::blocking(move || outbox.send(call, &ToClient::Answer(answer))).await;
                });
            }
            (ToCore::Input(bytes), Some(Open { input: Some(input), .. })) => {
                _ = input.send(bytes.into_vec())
            }
            (ToCore::EndOfInput, Some(caller)) => caller.input = None,
            (ToCore::Stop, Some(caller)) => _ = caller.stop.take().map(|stop| stop.send(())),
            (ToCore::Heard { key, was_repeated }, _) => receipts::heard(cx, key, was_repeated),
            // It crossed the answer on its way.
            (ToCore::Input(_) | ToCore::EndOfInput | ToCore::Stop, _) => {}
        }
    }
    wind_down(&open);
}

/// Waits for each change that has a receipt. Nobody can hear the others any more, so they are
/// stopped, and get a moment to clean up.
fn wind_down(open: &Mutex<HashMap<CallId, Open>>) {
    const GRACE: Duration = Duration::from_secs(10);
    let calls = || locked(open);
    for call in calls().values_mut().filter(|call| !call.has_receipt) {
        _ = call.stop.take().map(|stop| stop.send(()));
    }
    let ended = Instant::now();
    while calls().values().any(|call| call.has_receipt || ended.elapsed() < GRACE) {
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn connect(call: CallId, has_input: bool, outbox: &Outbox) -> (Open, Channel<ByteBuf>) {
    let (stop, stopped) = oneshot::channel();
    let mut channel = Channel::until(async {
        if stopped.await.is_err() {
            std::future::pending().await
        }
    });
    let reports = outbox.clone();
    channel.progress =
        Reporter::new(move |progress| _ = reports.send(call, &ToClient::Progress(progress)));
    let input = has_input.then(|| {
        let ((input, mut arrived), (feed, fed)) = (mpsc::unbounded_channel(), mpsc::channel(1));
        channel.input = Some(fed);
        let outbox = outbox.clone();
        tasks::spawn(async move {
            while let Some(bytes) = arrived.recv().await
                && feed.send(bytes).await.is_ok()
                && outbox.send(call, &ToClient::Taken).is_ok()
            {}
        });
        input
    });
    (Open { input, stop: Some(stop), has_receipt: false }, channel)
}
