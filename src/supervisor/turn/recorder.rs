//! Makes a turn's output durable: redacted, bounded, in order, and in as few commits as possible.

use std::collections::HashMap;
use std::iter::once;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::previews::{Source, Tail};
use crate::base::event::{
    Observation, ObservationKind, Payload, Preview, Stream, ToolCompleted, ToolRequested,
};
use crate::base::redact::LineRedactor;
use crate::base::text::{cut, cut_middle};
use crate::base::{Code, Problem, Result, SessionId, Timestamp};
use crate::config::Limits;
use crate::protocol::Context;
use crate::store::NewEvent;

/// Bounds how long one commit keeps other writers waiting.
const BATCHES_A_COMMIT: usize = 32;
/// Enough for the reading to go on while the disk takes a commit. A full queue stops it, which
/// slows the agent rather than losing its output.
const QUEUED_BATCHES: usize = 2 * BATCHES_A_COMMIT;
/// One read of an agent's output can hold tens of thousands of short lines.
const BATCH_EVENTS: usize = 400;
const BATCH_BYTES: usize = 128 << 10;
/// A steady stream is committed no oftener than this, unless someone waits for it or the queue fills.
const COMMIT_GAP: Duration = Duration::from_millis(40);
/// The more sessions stream at once, the less often each commits: together, once in this time.
const SHARED_GAP: Duration = Duration::from_millis(5);
const LONGEST_GAP: Duration = Duration::from_secs(1);
/// So much text may wait to be masked.
const UNMASKED_BYTES: usize = 64 << 10;

struct Batch {
    events: Vec<NewEvent>,
    /// What now stands in the place of each source's last preview.
    previews: Vec<(Source, Option<NewEvent>)>,
    /// Told once the events are committed.
    committed: Option<SyncSender<()>>,
}

/// Commits on a thread of its own, so that parsing and writing overlap.
pub(super) struct Recorder<'a> {
    cx: &'a Context,
    limits: Limits,
    /// By [`Stream`].
    streams: [LineRedactor; 2],
    session_bytes: usize,
    submitted_bytes: usize,
    /// Masking begins with a look at the settings' files, so the lines of one commit share it.
    unmasked: Vec<Observation>,
    unmasked_bytes: usize,
    events: Vec<NewEvent>,
    previews: Vec<(Source, Option<NewEvent>)>,
    next_submit: Instant,
    /// How many commits of output there were from this session's last but one to its last.
    crowd: Arc<AtomicU32>,
    /// Of the calls that run, by id.
    tails: HashMap<String, Tail>,
    queue: SyncSender<Batch>,
    writer: Option<JoinHandle<Result<()>>>,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(
        cx: &'a Context,
        session: &SessionId,
        limits: Limits,
        session_bytes: usize,
    ) -> Self {
        let (queue, batches) = sync_channel(QUEUED_BATCHES);
        let crowd = Arc::<AtomicU32>::default();
        let (writing, session, counted) = (cx.clone(), session.clone(), crowd.clone());
        let writer =
            Some(std::thread::spawn(move || write(&writing, &session, &batches, &counted)));
        let streams = [(); 2].map(|()| LineRedactor::new(cx.redactor().clone()));
        Self {
            cx,
            limits,
            streams,
            session_bytes,
            submitted_bytes: session_bytes,
            unmasked: Vec::new(),
            unmasked_bytes: 0,
            events: Vec::new(),
            previews: Vec::new(),
            next_submit: Instant::now(),
            crowd,
            tails: HashMap::new(),
            queue,
            writer,
        }
    }

    pub(super) fn observe(&mut self, observation: Observation) {
        self.unmasked_bytes += observation.text.len();
        self.unmasked.push(observation);
        if self.unmasked_bytes > UNMASKED_BYTES {
            self.mask();
        }
    }

    fn mask(&mut self) {
        self.unmasked_bytes = 0;
        self.events.reserve(self.unmasked.len());
        for mut observation in std::mem::take(&mut self.unmasked) {
            observation.parent_call_id =
                observation.parent_call_id.map(|id| self.cx.redactor().text(&id).into_string());
            let stream = &mut self.streams[observation.stream as usize];
            let data = stream.observation(observation, self.limits.observation_bytes);
            self.push(NewEvent { kind: Observation::TYPE, data });
        }
    }

    pub(super) fn tool_requested(&mut self, mut call: ToolRequested) {
        self.mask();
        call.input = self.cx.redactor().value(call.input);
        cut_texts(&mut call.input, self.limits.observation_bytes);
        self.push(self.cx.event(&call));
    }

    pub(super) fn tool_completed(&mut self, mut result: ToolCompleted) {
        self.mask();
        result.output = self.cx.redactor().text(&result.output).into_string();
        cut_middle(&mut result.output, self.limits.observation_bytes);
        self.push(self.cx.event(&result));
        if self.tails.remove(&result.call_id).is_some() {
            self.previews.push((Source::Call(result.call_id), None));
        }
    }

    pub(super) fn tool_printed(&mut self, call_id: String, piece: &str) {
        self.tails.entry(call_id).or_default().push(piece);
    }

    pub(super) fn has_unshown_output(&self) -> bool {
        self.tails.values().any(|tail| tail.has_grown)
    }

    /// Previews each running call that has printed more.
    pub(super) fn preview_calls(&mut self) {
        let grown = self.tails.iter_mut().filter(|(_, tail)| tail.has_grown);
        let previews: Vec<_> =
            grown.map(|(id, tail)| (id.clone(), tail.preview(id, self.cx.redactor()))).collect();
        previews.into_iter().for_each(|(id, preview)| self.preview(Source::Call(id), &preview));
    }

    pub(super) fn preview_line(&mut self, stream: Stream, line: &str) {
        self.mask();
        let mut text = self.streams[stream as usize].unfinished(line);
        cut(&mut text, self.limits.observation_bytes);
        let preview = Preview { call_id: None, stream, text, skipped_lines: 0 };
        self.preview(Source::Line(stream), &preview);
    }

    pub(super) fn drop_line_preview(&mut self, stream: Stream) {
        self.previews.push((Source::Line(stream), None));
    }

    fn preview(&mut self, source: Source, preview: &Preview) {
        if self.session_bytes <= self.limits.session_bytes {
            self.previews.push((source, Some(self.cx.event(preview))));
        }
    }

    fn push(&mut self, event: NewEvent) {
        let limit = self.limits.session_bytes;
        if self.session_bytes > limit {
            return;
        }
        self.session_bytes += event.data.as_str().len();
        self.events.push(event);
        if self.session_bytes > limit {
            let notice = format!(
                "…[truncated: the session's output passed {limit} bytes, so no more of it is kept. \
                 The agent goes on. See limits.session_bytes in config.toml.]"
            );
            self.events.push(self.cx.event(&Observation::new(ObservationKind::Notice, notice)));
        }
    }

    pub(super) fn submit_if_full(&mut self) -> Result<()> {
        let is_full = self.events.len() + self.unmasked.len() >= BATCH_EVENTS
            || self.session_bytes - self.submitted_bytes >= BATCH_BYTES;
        if is_full { self.send(None) } else { Ok(()) }
    }

    /// Returns when what has gathered should go to the writer. After a pause, that is at once.
    pub(super) fn due(&self) -> Option<Instant> {
        let is_empty =
            self.unmasked.is_empty() && self.events.is_empty() && self.previews.is_empty();
        (!is_empty).then_some(self.next_submit)
    }

    pub(super) fn submit_if_due(&mut self) -> Result<()> {
        if self.due().is_some_and(|due| due <= Instant::now()) { self.send(None) } else { Ok(()) }
    }

    /// Returns once everything so far is committed.
    pub(super) fn flush(&mut self) -> Result<()> {
        let (committed, done) = sync_channel(1);
        self.send(Some(committed))?;
        done.recv().map_err(|_| self.failure())
    }

    fn send(&mut self, committed: Option<SyncSender<()>>) -> Result<()> {
        self.mask();
        self.submitted_bytes = self.session_bytes;
        self.next_submit = Instant::now() + gap_among(self.crowd.load(Ordering::Relaxed));
        let batch = Batch {
            events: std::mem::take(&mut self.events),
            previews: std::mem::take(&mut self.previews),
            committed,
        };
        let is_urgent = batch.committed.is_some();
        let sent = match self.queue.try_send(batch) {
            Err(TrySendError::Full(batch)) => {
                self.hurry();
                self.queue.send(batch).is_ok()
            }
            other => other.is_ok(),
        };
        if is_urgent {
            self.hurry();
        }
        if sent { Ok(()) } else { Err(self.failure()) }
    }

    /// Ends the writer's pause between two commits.
    fn hurry(&self) {
        self.writer.iter().for_each(|writer| writer.thread().unpark());
    }

    fn failure(&mut self) -> Problem {
        let reported = self.writer.take().and_then(|writer| writer.join().ok()?.err());
        reported.unwrap_or_else(|| {
            Problem::new(Code::InternalError, "The turn's output could not be recorded")
        })
    }
}

fn gap_among(crowd: u32) -> Duration {
    (SHARED_GAP * crowd).clamp(COMMIT_GAP, LONGEST_GAP)
}

fn write(
    cx: &Context,
    session: &SessionId,
    queue: &Receiver<Batch>,
    crowd: &AtomicU32,
) -> Result<()> {
    let (lane, mut next_commit) = (cx.store.output_lane()?, Instant::now());
    let (mut is_behind, mut previewed) = (false, HashMap::new());
    for first in queue {
        if first.committed.is_none() && !is_behind {
            std::thread::park_timeout(next_commit.saturating_duration_since(Instant::now()));
        }
        is_behind = false;
        let mut waiting = Vec::new();
        if first.events.is_empty() && first.previews.is_empty() {
            waiting.extend(first.committed);
        } else {
            lane.write(&cx.store, |tx| {
                crowd.store(lane.count_in(), Ordering::Relaxed);
                for (taken, batch) in (1..).zip(once(first).chain(queue.try_iter())) {
                    let events = batch.events.iter().map(|event| (event.kind, &event.data));
                    tx.append_at(session, Timestamp::now(), events)?;
                    for (source, preview) in batch.previews {
                        previewed
                            .remove(&source)
                            .map(|id| tx.drop_event(session, id))
                            .transpose()?;
                        if let Some(preview) = preview {
                            previewed.insert(source, tx.append(session, &[preview])?);
                        }
                    }
                    waiting.extend(batch.committed);
                    is_behind = taken == BATCHES_A_COMMIT || lane.is_in_the_way();
                    if is_behind {
                        break;
                    }
                }
                Ok(())
            })?;
            next_commit = Instant::now() + COMMIT_GAP;
        }
        for committed in waiting {
            let _nobody_waits = committed.send(());
        }
    }
    Ok(())
}

fn cut_texts(value: &mut serde_json::Value, limit: usize) {
    match value {
        serde_json::Value::String(text) => cut(text, limit),
        serde_json::Value::Array(items) => items.iter_mut().for_each(|item| cut_texts(item, limit)),
        serde_json::Value::Object(fields) => {
            fields.values_mut().for_each(|field| cut_texts(field, limit))
        }
        _ => {}
    }
}
