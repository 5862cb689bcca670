//! The thread that reads keys. It stops while another program has the terminal.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossterm::event::{self, Event, KeyEventKind, MouseButton, MouseEventKind};
use ratatui::layout::Position;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Signal, getpid, kill_process};

use super::background::{Answer, Heard};
use crate::tui::event_loop::Message;
use crate::tui::framework::view::Input;

const WHEEL_ROWS: isize = 3;

pub struct Keyboard {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Keyboard {
    pub fn listen(messages: Sender<Message>) -> io::Result<Self> {
        // Makes crossterm listen for resizes now, since `drop` wakes it with one.
        event::poll(Duration::ZERO)?;
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let thread = thread::Builder::new().name("keyboard".into()).spawn(move || {
            let mut answer = Answer::default();
            while !stopped.load(Ordering::SeqCst) {
                let message = event::read()
                    .map_or(Some(Message::Leave), |event| translate(event, &mut answer));
                let last = matches!(message, Some(Message::Leave));
                if message.is_some_and(|message| messages.send(message).is_err()) || last {
                    break;
                }
            }
        })?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::SeqCst);
        if let (Ok(()), Some(thread)) = (kill_process(getpid(), Signal::WINCH), self.thread.take())
        {
            let _ = thread.join();
        }
    }
}

fn translate(event: Event, answer: &mut Answer) -> Option<Message> {
    let input = match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => match answer.hear(key) {
            Heard::Key => Input::Key(key),
            Heard::Light => return Some(Message::LightBackground),
            Heard::Nothing => return None,
        },
        Event::Paste(text) => Input::Paste(text),
        Event::Mouse(mouse) => {
            let at = Position::new(mouse.column, mouse.row);
            match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => Input::Click(at),
                MouseEventKind::ScrollDown => Input::Wheel(at, WHEEL_ROWS),
                MouseEventKind::ScrollUp => Input::Wheel(at, -WHEEL_ROWS),
                _ => return None,
            }
        }
        Event::Resize(..) => return Some(Message::Resized),
        Event::Key(_) | Event::FocusGained | Event::FocusLost => return None,
    };
    Some(Message::Input(input))
}

/// Blocks until the terminal closes, which sends no signal to a cockpit started with `nohup` or
/// `setsid`. Returns `false` at once where the system cannot tell.
pub fn watch_for_hangup() -> bool {
    let stdin = io::stdin();
    let mut watched = [PollFd::new(&stdin, PollFlags::empty())];
    rustix::io::retry_on_intr(|| poll(&mut watched, None)).is_ok()
        && watched[0].revents().contains(PollFlags::HUP)
}
