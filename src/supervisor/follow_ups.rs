//! What a person types into a conversation, and trying a turn again.

use serde_json::Value;

use super::serve::authorise;
use super::steering::{ask_to_fix, send, send_whole, set_mode, set_model};
use crate::agents::api::{ChannelMessage, SessionFailed, UserMessage};
use crate::base::event::Payload;
use crate::base::redact::MASK;
use crate::base::{Code, Problem, Result, SessionId};
use crate::devices;
use crate::protocol::{Access, Context};
use crate::sessions;
use crate::sessions::api::{
    AgentKind, Message, Need, Sent, Session, SessionStatus, Slash, TaskCompleted, TaskFailed,
    TaskStarted,
};

/// Carries out a slash command, and sends anything else.
pub(super) fn say(cx: &Context, id: &SessionId, message: &Message) -> Result<Sent> {
    let has_commands = sessions::get(cx, id)?.kind == AgentKind::Runtime;
    let Some(command) = has_commands.then(|| Slash::parse(&message.text)).transpose()?.flatten()
    else {
        return send_whole(cx, id, message, None).map(Sent::Message);
    };
    Ok(Sent::Command(match command {
        Slash::Model(model) => {
            set_model(cx, id, &model).map(|_| format!("The next turn uses {model}"))?
        }
        Slash::Mode(mode) => {
            authorise(cx, Access::Person("change a mode"))?;
            format!("{} now {}", set_mode(cx, id, mode)?.name, mode.meaning())
        }
        Slash::Rename(name) => format!("Renamed to {}", sessions::rename(cx, id, &name)?.name),
    }))
}

/// A device sends only words: no command, and no file of this machine.
pub(super) fn say_from_device(
    cx: &Context,
    id: &SessionId,
    text: &str,
    by: Option<&str>,
) -> Result<()> {
    if Slash::parse(text) != Ok(None) {
        return Err(Problem::new(Code::CommandUnsupported, "The page takes no slash commands")
            .hint("Use the cockpit for that. To send it as text, put a word before it."));
    }
    send(cx, id, text)?;
    devices::audit_message(cx, id, text, by)
}

/// Sends again what a turn did not finish, or after failed tests their output.
pub(super) fn retry(cx: &Context, id: &SessionId) -> Result<()> {
    let session = sessions::get(cx, id)?;
    let name = &session.name;
    let refusal = |cause: &str| {
        Problem::new(Code::NothingToRetry, format!("{name} cannot be retried: {cause}"))
            .hint(format!("Say what it should do with `anvil sessions send {name} TEXT`."))
    };
    match session.status {
        SessionStatus::Running | SessionStatus::Waiting => Err(sessions::busy(name)),
        SessionStatus::Idle if session.needs == Some(Need::Fix) => ask_to_fix(cx, id),
        SessionStatus::Idle => Err(refusal("its last turn ended well")),
        SessionStatus::Failed | SessionStatus::Stopped | SessionStatus::Interrupted => {
            let text = unfinished_message(cx, &session)?;
            if text.contains(MASK) || text.contains(super::turn::ATTACHED) {
                return Err(refusal(
                    "its message held a secret or a file, which Anvil does not keep",
                ));
            }
            send(cx, id, &text).map(drop)
        }
    }
}

fn unfinished_message(cx: &Context, session: &Session) -> Result<String> {
    let endings = [TaskFailed::TYPE, SessionFailed::TYPE];
    let openings = [TaskStarted::TYPE, UserMessage::TYPE, ChannelMessage::TYPE];
    let kinds = [&endings[..], &openings, &[TaskCompleted::TYPE]].concat();
    let newest = cx.store.read(|tx| tx.newest_events_of(&session.id, &kinds, 2))?;
    // A turn that failed before it took its message has an ending and no opening.
    let opening = match &newest[..] {
        [ending, before] if endings.contains(&&*ending.kind) => Some(before),
        newest => newest.first(),
    };
    let text_of =
        |data: &Value| data["text"].as_str().or(data["input"].as_str()).map(str::to_owned);
    let taken = opening.and_then(|it| text_of(&it.data));
    let unsent = session.unsent_messages.first().map(|message| message.text.clone());
    // One that died in its harvest has two endings.
    let last = cx.store.read(|tx| tx.newest_events_of(&session.id, &openings, 1))?;
    let last = last.first().and_then(|it| text_of(&it.data));
    Ok(taken.or(unsent).or(last).unwrap_or_else(|| session.goal.clone()))
}
