//! Gets a message ready for the queue, and keeps what redaction took from it until it is sent.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::api::{Attachment, MOST_ATTACHED, Message, too_large};
use crate::base::redact::Redacted;
use crate::base::{Code, Problem, Result, SessionId};
use crate::protocol::Context;
use crate::store::Tx;

/// A message may become one argument, and Linux allows those 128 KiB.
const LONGEST_MESSAGE: usize = 100_000;

/// A message that is ready to be queued, with its original kept aside if redaction changed it.
pub struct StagedMessage {
    pub text: Redacted,
    original: Option<String>,
    attached: Option<String>,
    is_urgent: bool,
}

impl StagedMessage {
    pub fn queue(&self, tx: &Tx, session: &SessionId) -> Result<i64> {
        let id = tx.queue_message(session, &self.text, self.original.as_deref())?;
        if self.is_urgent || self.attached.is_some() {
            tx.detail_message((session, id), self.is_urgent, self.attached.as_deref())?;
            tx.wake_worker_of(session);
        }
        Ok(id)
    }
}

pub fn check_message(text: &str, noun: &str) -> Result<()> {
    let (cause, hint) = if text.trim().is_empty() {
        ("is empty", "Say what the agent should do.")
    } else if text.len() > LONGEST_MESSAGE {
        (
            "is longer than 100,000 bytes",
            "Put the details in a file of the repository, and name that file.",
        )
    } else if text.contains('\0') {
        ("holds a NUL character", "Remove it.")
    } else {
        return Ok(());
    };
    Err(Problem::usage(format!("The {noun} {cause}")).hint(hint))
}

pub fn stage_message(cx: &Context, text: &str) -> Result<StagedMessage> {
    let redacted = cx.redactor().text(text);
    let original = (redacted.as_str() != text).then(|| format!("message_{}", uuid::Uuid::new_v4()));
    original.iter().try_for_each(|name| cx.store.keep_original(name, text))?;
    Ok(StagedMessage { text: redacted, original, attached: None, is_urgent: false })
}

/// Like [`stage_message`]. Attachments cannot be redacted, so they are kept as originals are.
pub fn stage_whole(cx: &Context, message: &Message) -> Result<StagedMessage> {
    let Message { text, attachments, is_urgent, .. } = message;
    if attachments.iter().map(|file| file.data.len()).sum::<usize>() > MOST_ATTACHED {
        return Err(too_large());
    }
    let encoded = attachments.iter().map(|file| (&file.name, BASE64_STANDARD.encode(&file.data)));
    let encoded = serde_json::json!(Vec::from_iter(encoded)).to_string();
    let attached = (!attachments.is_empty()).then(|| format!("attached_{}", uuid::Uuid::new_v4()));
    attached.iter().try_for_each(|name| cx.store.keep_original(name, &encoded))?;
    Ok(StagedMessage { attached, is_urgent: *is_urgent, ..stage_message(cx, text)? })
}

/// Takes back a message that was never queued.
pub fn unstage(cx: &Context, message: &StagedMessage) {
    message
        .original
        .iter()
        .chain(&message.attached)
        .for_each(|name| cx.store.forget_original(name));
}

pub fn attachments_of(cx: &Context, attached: Option<&str>) -> Result<Vec<Attachment>> {
    let Some(name) = attached else { return Ok(Vec::new()) };
    let decode = |text: String| {
        let files: Vec<(String, String)> = serde_json::from_str(&text).ok()?;
        let file =
            |(name, data)| Some(Attachment { name, data: BASE64_STANDARD.decode(data).ok()? });
        files.into_iter().map(file).collect()
    };
    cx.store.original(name)?.and_then(decode).ok_or_else(|| {
        Problem::new(Code::OriginalGone, "The files of the message are gone").hint("Send it again.")
    })
}

/// Returns a queued message as the person wrote it.
pub fn text_of(cx: &Context, stored: String, original: Option<&str>) -> Result<String> {
    let Some(name) = original else { return Ok(stored) };
    cx.store.original(name)?.ok_or_else(|| {
        Problem::new(Code::OriginalGone, "The unredacted text of the message is gone")
            .hint("Send it again.")
    })
}

/// Removes the unredacted texts of messages that have left the queue, once that is committed.
pub fn forget_spent_originals(cx: &Context, id: &SessionId) -> Result<()> {
    let names = cx.store.read(|tx| tx.spent_originals(id))?;
    names.iter().for_each(|name| cx.store.forget_original(name));
    Ok(())
}
