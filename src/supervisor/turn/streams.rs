//! The agent's standard streams, as lines.

use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::previews::{HELD_BYTES, last_drawn};
use crate::base::event::Stream;
use crate::process::LineSplitter;

const CHUNK_BYTES: usize = 64 << 10;

/// Writes from a task of its own, so that an agent that does not read holds nothing up.
pub(super) fn line_writer(mut stdin: ChildStdin) -> UnboundedSender<String> {
    let (sender, mut lines) = unbounded_channel::<String>();
    tokio::spawn(async move {
        while let Some(line) = lines.recv().await
            && stdin.write_all((line + "\n").as_bytes()).await.is_ok()
        {}
    });
    sender
}

/// One of the agent's output streams.
pub(super) struct Pipe {
    pub stream: Stream,
    /// Empty between reads, so that room which no read has filled takes no memory.
    pub chunk: Vec<u8>,
    lines: LineSplitter,
    pub open: bool,
    /// Whether the unfinished line was there at the last look, and how much of it has been shown.
    is_old: bool,
    shown: usize,
}

impl Pipe {
    pub fn new(stream: Stream, line_bytes: usize) -> Self {
        let (chunk, lines) = (Vec::with_capacity(CHUNK_BYTES), LineSplitter::new(line_bytes));
        Self { stream, chunk, lines, open: true, is_old: false, shown: 0 }
    }

    pub fn has_unshown_line(&self) -> bool {
        self.lines.unfinished().len() > self.shown
    }

    /// Returns a line that has been without an end since the last look, and has more to show.
    pub fn look(&mut self) -> Option<String> {
        let line = self.lines.unfinished();
        if line.len() <= self.shown || !std::mem::replace(&mut self.is_old, true) {
            return None;
        }
        self.shown = line.len();
        let start = memchr::memrchr(b'\r', line.trim_ascii_end()).unwrap_or(0);
        // Half a protocol message is not for reading.
        let is_text =
            !line.trim_ascii_start().starts_with(b"{") && line.len() - start <= HELD_BYTES;
        is_text.then(|| last_drawn(&String::from_utf8_lossy(&line[start..])).to_owned())
    }

    /// Returns whether a line that was shown has ended.
    pub fn split(&mut self, read: std::io::Result<usize>, mut each: impl FnMut(&str)) -> bool {
        let mut has_ended = false;
        let each = |line: &str| {
            has_ended = true;
            each(line);
        };
        match read {
            Ok(1..) => self.lines.push(&self.chunk, each),
            Ok(0) | Err(_) => {
                self.open = false;
                self.lines.finish(each);
            }
        }
        self.chunk.clear();
        self.is_old &= !has_ended;
        has_ended && std::mem::take(&mut self.shown) > 0
    }
}
