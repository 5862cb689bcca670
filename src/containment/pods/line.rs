//! Carries any number of sockets over one connection.
//!
//! A sender keeps within a window that its receiver renews, so a slow socket holds up no other, and
//! neither end ever stops reading. An end that oversteps is cut off.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::UnixStream;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::time::timeout;

use super::Side;
use crate::base::locked;

/// After this long without a word, the other end counts as gone.
const SILENCE: Duration = Duration::from_secs(90);
const PULSE: Duration = Duration::from_secs(15);
const PIECE: usize = 64 << 10;
/// The helper opens half as many, which leaves room for those that are closing.
pub const MOST_STREAMS: usize = 1024;

/// A frame is one of these, a stream and a number. Only `DATA` has bytes after it, that many.
const OPEN: u8 = 0;
const DATA: u8 = 1;
const CREDIT: u8 = 2;
const END: u8 = 3;
/// The sender of this takes no more.
const DEAF: u8 = 4;
const ALIVE: u8 = 5;

/// The host's first stream carries the files.
fn window(stream: u32) -> usize {
    if stream == 1 { 4 << 20 } else { 256 << 10 }
}

pub struct Line {
    outbox: mpsc::Sender<Vec<u8>>,
    streams: Mutex<HashMap<u32, Arc<Stream>>>,
    /// The host's streams are odd, and the pod's even.
    next: AtomicU32,
}

/// The frames that wait to be written. Dropping it ends every stream.
pub struct Outbox {
    waiting: mpsc::Receiver<Vec<u8>>,
    line: Arc<Line>,
}

struct Stream {
    /// What has arrived, and whether that is all.
    inbox: Mutex<(Vec<u8>, bool)>,
    arrived: Notify,
    credit: Semaphore,
}

/// A stream that has yet to be joined to a socket.
pub struct Call {
    line: Arc<Line>,
    id: u32,
    stream: Arc<Stream>,
}

fn overstep(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the other end sent {what}"))
}

fn frame(kind: u8, id: u32, number: usize, bytes: &[u8]) -> Vec<u8> {
    [&[kind][..], &id.to_be_bytes(), &(number as u32).to_be_bytes(), bytes].concat()
}

impl Stream {
    fn end(&self) {
        locked(&self.inbox).1 = true;
        self.arrived.notify_one();
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.waiting.close();
        for stream in locked(&self.line.streams).values() {
            stream.end();
            stream.credit.close();
        }
    }
}

impl Line {
    pub fn new(side: Side) -> (Arc<Self>, Outbox) {
        let (outbox, waiting) = mpsc::channel(32);
        let next = AtomicU32::new(if side == Side::Host { 1 } else { 2 });
        let line = Arc::new(Self { outbox, streams: Mutex::default(), next });
        (line.clone(), Outbox { waiting, line })
    }

    /// Opens a stream to one of the other end's sockets. Calls arrive in their order.
    pub async fn call(self: &Arc<Self>, socket: usize) -> Call {
        let call = self.add(self.next.fetch_add(2, Ordering::Relaxed));
        if !self.send(OPEN, call.id, socket, &[]).await {
            call.stream.end();
        }
        call
    }

    /// Carries the streams until the connection ends, and returns why it did.
    pub async fn run(
        self: Arc<Self>,
        outbox: Outbox,
        (from, to): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
        answer: impl Fn(usize, Call),
    ) -> io::Error {
        let mut from = BufReader::with_capacity(PIECE, from);
        let read = async {
            loop {
                match timeout(SILENCE, self.read_frame(&mut from, &answer)).await {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => return error,
                    Err(_) => return overstep(&format!("nothing for {SILENCE:?}")),
                }
            }
        };
        tokio::select! {
            error = read => error,
            Err(error) = write_frames(outbox, to) => error,
        }
    }

    fn add(self: &Arc<Self>, id: u32) -> Call {
        let credit = Semaphore::new(window(id));
        let stream = Arc::new(Stream { inbox: Mutex::default(), arrived: Notify::new(), credit });
        locked(&self.streams).insert(id, stream.clone());
        Call { line: self.clone(), id, stream }
    }

    async fn send(&self, kind: u8, id: u32, number: usize, bytes: &[u8]) -> bool {
        self.outbox.send(frame(kind, id, number, bytes)).await.is_ok()
    }

    async fn read_frame(
        self: &Arc<Self>,
        from: &mut (impl AsyncRead + Unpin),
        answer: &impl Fn(usize, Call),
    ) -> io::Result<()> {
        let (kind, id) = (from.read_u8().await?, from.read_u32().await?);
        let number = from.read_u32().await? as usize;
        let mut bytes = Vec::new();
        if kind == DATA && number <= PIECE {
            bytes.resize(number, 0);
            from.read_exact(&mut bytes).await?;
        }
        let (stream, count) = {
            let streams = locked(&self.streams);
            (streams.get(&id).cloned(), streams.len())
        };
        let is_theirs = id % 2 != self.next.load(Ordering::Relaxed) % 2;
        match (kind, stream) {
            (OPEN, None) if is_theirs && count < MOST_STREAMS => answer(number, self.add(id)),
            (DATA, _) if number > PIECE => return Err(overstep("too large a piece")),
            (DATA, Some(stream)) => {
                let mut inbox = locked(&stream.inbox);
                if inbox.0.len() + number > window(id) {
                    return Err(overstep("more than it was asked for"));
                }
                inbox.0.extend(bytes);
                stream.arrived.notify_one();
            }
            (CREDIT, Some(it)) if it.credit.available_permits() + number <= window(id) => {
                it.credit.add_permits(number)
            }
            (END, Some(stream)) => stream.end(),
            (DEAF, Some(stream)) => stream.credit.close(),
            (DATA | CREDIT | END | DEAF, None) | (ALIVE, _) => {}
            _ => return Err(overstep("what Anvil does not")),
        }
        Ok(())
    }
}

async fn write_frames(mut outbox: Outbox, to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut to = BufWriter::with_capacity(PIECE, to);
    loop {
        let next = timeout(PULSE, outbox.waiting.recv()).await.ok().flatten();
        to.write_all(&next.unwrap_or_else(|| frame(ALIVE, 0, 0, &[]))).await?;
        if outbox.waiting.is_empty() {
            to.flush().await?;
        }
    }
}

impl Call {
    /// Carries bytes both ways until both have ended. Without a socket, it hangs up.
    pub async fn join(self, socket: Option<UnixStream>) {
        match socket {
            Some(mut socket) => {
                let (from, to) = socket.split();
                tokio::join!(self.carry_out(from), self.carry_in(to));
            }
            None => {
                self.line.send(DEAF, self.id, 0, &[]).await;
                self.line.send(END, self.id, 0, &[]).await;
            }
        }
        locked(&self.line.streams).remove(&self.id);
    }

    async fn carry_out(&self, mut from: impl AsyncRead + Unpin) {
        let mut piece = vec![0; PIECE];
        let carry = async {
            while let Ok(count @ 1..) = from.read(&mut piece).await
                && let Ok(credit) = self.stream.credit.acquire_many(count as u32).await
            {
                credit.forget();
                self.line.send(DATA, self.id, count, &piece[..count]).await;
            }
            self.line.send(END, self.id, 0, &[]).await;
        };
        tokio::select! {
            () = carry => {}
            () = self.line.outbox.closed() => {}
        }
    }

    async fn carry_in(&self, mut to: impl AsyncWrite + Unpin) {
        let mut owed = 0;
        loop {
            let (bytes, has_ended) = {
                let mut inbox = locked(&self.stream.inbox);
                (std::mem::take(&mut inbox.0), inbox.1)
            };
            if to.write_all(&bytes).await.is_err() {
                self.line.send(DEAF, self.id, 0, &[]).await;
                return;
            }
            if has_ended {
                let _it_has_left = to.shutdown().await;
                return;
            }
            owed += bytes.len();
            if owed >= PIECE {
                self.line.send(CREDIT, self.id, std::mem::take(&mut owed), &[]).await;
            }
            self.stream.arrived.notified().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::tasks::block_on;

    #[test]
    fn a_socket_that_nobody_reads_holds_up_no_other() {
        block_on(async {
            let (near, far) = tokio::io::duplex(1024);
            let [(host, to_pod), (pod, to_host)] = [Side::Host, Side::Pod].map(Line::new);
            let (answered, mut calls) = mpsc::unbounded_channel();
            tokio::spawn(host.clone().run(to_pod, tokio::io::split(near), |_, _| {}));
            tokio::spawn(pod.run(to_host, tokio::io::split(far), move |_, call| {
                let (ours, theirs) = UnixStream::pair().unwrap();
                tokio::spawn(call.join(Some(theirs)));
                answered.send(ours).unwrap();
            }));
            let sent = Vec::from_iter((0..=250).cycle().take(6 << 20));
            for _ in 0..2 {
                let ((mut ours, theirs), sent) = (UnixStream::pair().unwrap(), sent.clone());
                tokio::spawn(host.call(0).await.join(Some(theirs)));
                tokio::spawn(async move { ours.write_all(&sent).await });
            }
            let (first, second) = (calls.recv().await.unwrap(), calls.recv().await.unwrap());
            for mut socket in [second, first] {
                let mut got = Vec::new();
                socket.read_to_end(&mut got).await.unwrap();
                assert!(got == sent);
            }
        });
    }

    #[test]
    fn a_pod_that_oversteps_is_cut_off() {
        let open = |id| frame(OPEN, id, 0, &[]);
        let many = (1..=MOST_STREAMS as u32 + 1).flat_map(|id| open(2 * id)).collect();
        for sent in [
            open(1),
            many,
            frame(DATA, 2, u32::MAX as usize, &[]),
            [open(2), frame(CREDIT, 2, 1, &[])].concat(),
            [open(2), frame(DATA, 2, PIECE, &[0; PIECE]).repeat(5)].concat(),
            b"Welcome to this image\n".to_vec(),
        ] {
            let (line, outbox) = Line::new(Side::Host);
            let end = block_on(line.run(outbox, (&sent[..], tokio::io::sink()), |_, _| {}));
            assert_eq!(end.kind(), ErrorKind::InvalidData, "{end}");
        }
    }
}
