//! Turns a queued message into what the agent gets, and a person's word on a plan into a message.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::approvals::api::{ActionRequest, ApprovalKind};
use crate::base::{Cannot, Result, SessionId};
use crate::protocol::Context;
use crate::runtimes::bridge::{Image, Said};
use crate::sessions;
use crate::sessions::api::{Attachment, image_type};
use crate::sessions::tables::QueuedMessage;
use crate::supervisor::gate;

/// A message may become one argument. A text file that would take it past this is only named.
const LONGEST_WITH_FILES: usize = 100_000;

/// Comes before each file's name, in a message as the timeline shows it.
pub const ATTACHED: &str = "\nAttached: ";

pub(super) struct Unpacked {
    pub said: Said,
    /// As the timeline shows it.
    pub shown: String,
}

/// Attached files go into `folder`, which the agent can read.
pub(super) fn unpack(cx: &Context, message: &QueuedMessage, folder: &Path) -> Result<Unpacked> {
    let mut shown = sessions::text_of(cx, message.text.clone(), message.original.as_deref())?;
    let mut said = Said { text: shown.clone(), images: Vec::new() };
    let attachments = sessions::attachments_of(cx, message.attached.as_deref())?;
    for (index, Attachment { name, data }) in attachments.into_iter().enumerate() {
        shown += &format!("{ATTACHED}{name}");
        let fits = |text: &&str| said.text.len() + text.len() <= LONGEST_WITH_FILES;
        let text = str::from_utf8(&data).ok().filter(|text| !text.contains('\0')).filter(fits);
        if let Some(text) = text.filter(|_| image_type(&name).is_none()) {
            said.text += &format!("\n\n<attached name={name:?}>\n{}\n</attached>", text.trim_end());
            continue;
        }
        let own = Path::new(&name).file_name().unwrap_or_default().display();
        let file = folder.join(format!("{}-{index}-{own}", message.id));
        fs::write(&file, &data).cannot(format_args!("hand over {name}"))?;
        said.text += &format!("\n\nAttached, as {}: {name}", file.display());
        let image = |media_type| Image { media_type, base64: BASE64_STANDARD.encode(&data) };
        said.images.extend(image_type(&name).map(image));
    }
    Ok(Unpacked { said, shown })
}

/// Returns the last plan that an agent has marked as one in its words.
pub(super) fn plan_in(words: &str) -> Option<&str> {
    Some(words.rsplit_once("</proposed_plan>")?.0.rsplit_once("<proposed_plan>")?.1.trim())
}

/// Waits for a person's word on a plan. Returns whether that has given the agent more to do.
pub(super) async fn settle_plan(cx: &Context, id: &SessionId, plan: &str) -> Result<bool> {
    let asked = (ApprovalKind::Plan, ActionRequest::of_plan(plan));
    let approval =
        gate::put(cx, &sessions::get(cx, id)?, asked, None, std::future::pending()).await?;
    sessions::refuse_if_stopped(cx, id)?;
    let answer = gate::answer_to(cx, &approval)?;
    let text = match (answer.approved, answer.reason) {
        (true, note) => {
            format!("Your plan is accepted. Carry it out. {}", note.unwrap_or_default())
        }
        (false, Some(note)) => format!("Your plan is sent back: {note}"),
        (false, None) => return Ok(false),
    };
    let message = sessions::stage_message(cx, text.trim_end())?;
    cx.store.write(|tx| message.queue(tx, id)).map(|_| true)
}
