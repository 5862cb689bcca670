//! A pseudo-terminal with a program on it, and an emulator that keeps its screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::BorrowedFd;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};

use crate::support::{ANVIL, Scratch, eventually, text};

pub struct Terminal {
    /// Dropping it closes the terminal.
    master: Option<(Box<dyn MasterPty + Send>, File)>,
    child: Box<dyn Child + Send + Sync>,
    emulator: vt100::Parser,
    output: Vec<u8>,
}

fn cells(count: u16) -> std::num::NonZeroU16 {
    count.try_into().unwrap()
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

impl Terminal {
    /// Opens the cockpit at 100×30, and waits for its first frame.
    pub fn cockpit(scratch: &Scratch, args: &[&str]) -> Self {
        let mut terminal = Self::run(scratch, ANVIL, args);
        terminal.sees("Worktrees");
        terminal
    }

    pub fn run(scratch: &Scratch, program: &str, args: &[&str]) -> Self {
        let pair = native_pty_system().openpty(size(100, 30)).unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(args);
        command.cwd(&scratch.repo);
        command.env_clear();
        command.env("TERM", "xterm-256color");
        scratch.env.iter().for_each(|(name, value)| command.env(name, value));
        let child = pair.slave.spawn_command(command).unwrap();
        // SAFETY: `pair.master` keeps the descriptor open for as long as it is borrowed.
        let descriptor = unsafe { BorrowedFd::borrow_raw(pair.master.as_raw_fd().unwrap()) };
        let file = descriptor.try_clone_to_owned().unwrap().into();
        Self {
            master: Some((pair.master, file)),
            child,
            emulator: vt100::Parser::new(cells(30), cells(100), 0),
            output: Vec::new(),
        }
    }

    fn file(&self) -> &File {
        &self.master.as_ref().expect("the terminal is open").1
    }

    fn read(&mut self) {
        let mut bytes = [0; 1 << 16];
        while let Some((_, file)) = &mut self.master
            && poll(&mut [PollFd::new(&*file, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
            && let Ok(count @ 1..) = file.read(&mut bytes)
        {
            self.emulator.process(&bytes[..count]);
            self.output.extend(&bytes[..count]);
        }
    }

    /// Sends bytes as a keyboard would: `"3a"`, `"\r"` for Enter, and `"\x1b"` on its own for Esc.
    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.file().write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// Returns every byte that the program has written.
    pub fn output(&self) -> String {
        text(&self.output)
    }

    /// Reads output until `reached` holds. A failed test prints the screen.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut reached: impl FnMut(&mut Self) -> bool) -> &mut Self {
        eventually(what, || {
            self.read();
            reached(self).then_some(())
        });
        self
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        self.until(&format!("`{text}` on screen"), |terminal| {
            terminal.screen().contents().contains(text)
        })
    }

    #[track_caller]
    pub fn sees_no(&mut self, text: &str) -> &mut Self {
        self.until(&format!("`{text}` to go"), |terminal| {
            !terminal.screen().contents().contains(text)
        })
    }

    /// Presses a key that decides, again if it came too soon after the request, until `text` shows.
    #[track_caller]
    pub fn decides(&mut self, key: &str, text: &str) -> &mut Self {
        self.sees(" a approve ");
        let mut pressed = None;
        self.until(&format!("`{text}` on screen"), |terminal| {
            let screen = terminal.screen().contents();
            let refused = |at: std::time::Instant| {
                screen.contains("only just appeared") && at.elapsed().as_millis() > 500
            };
            if !screen.contains(text) && pressed.is_none_or(refused) {
                terminal.send(key);
                pressed = Some(std::time::Instant::now());
            }
            screen.contains(text)
        })
    }

    pub fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.emulator.screen_mut().set_size(cells(rows), cells(cols));
        self.master.as_ref().unwrap().0.resize(size(cols, rows)).unwrap();
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        let pid = Pid::from_raw(self.child.process_id().unwrap().cast_signed());
        kill_process(pid.unwrap(), signal).unwrap();
        self
    }

    pub fn close(&mut self) -> &mut Self {
        self.master = None;
        self
    }

    /// Waits for the program to end, and returns its exit code.
    pub fn exit_code(&mut self) -> u32 {
        self.until("the program to end", |terminal| terminal.child.try_wait().unwrap().is_some());
        self.read();
        self.child.wait().unwrap().exit_code()
    }

    /// Returns whether the terminal is as a shell expects it.
    pub fn is_restored(&self) -> bool {
        let screen = self.screen();
        tcgetattr(self.file()).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO)
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
            && !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The screen was:\n{}", self.screen().contents());
        }
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = self.child.kill();
        }
    }
}
