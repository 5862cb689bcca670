//! Finds the processes of one scratch project, by its home folder in their environment, and kills them.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::{Scratch, text};

/// These leave whoever started them, so they are nobody's children.
const DETACHED: [&str; 3] = ["worker", "operation", "runner"];

struct Process {
    pid: i32,
    parent: i32,
    /// An agent, a hook or a script has none.
    role: Option<&'static str>,
}

/// A process that is ending, or has ended, has no environment.
fn lives_in(shop: &Scratch, pid: i32) -> bool {
    let mark = format!("HOME={}\0", shop.home.display());
    let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    memchr::memmem::find(&variables, mark.as_bytes()).is_some()
}

fn processes(shop: &Scratch) -> Vec<Process> {
    let describe = |pid: i32| {
        let status = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let parent = status.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        let line = text(&fs::read(format!("/proc/{pid}/cmdline")).ok()?);
        let role = match Vec::from_iter(line.split('\0'))[..] {
            [_, "__worker", ..] => Some("worker"),
            [_, "__operation", ..] => Some("operation"),
            [_, "__queue", ..] => Some("runner"),
            [_, "__guard", ..] => Some("guard"),
            ["git", ..] => Some("git"),
            [program, ..] => (program == shop.program).then_some("command"),
            [] => None,
        };
        Some(Process { pid, parent, role })
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| lives_in(shop, *pid)).filter_map(describe).collect()
}

/// A group's signal also reaches the children that were born since the last look.
fn signal_with_group(pid: i32, signal: Signal) {
    let pid = Pid::from_raw(pid).unwrap();
    let _it_leads_none = kill_process_group(pid, signal);
    let _already_gone = kill_process(pid, signal);
}

/// Kills one process, one with its children, or all as a power cut does. Returns which, unless
/// that was no longer alive.
pub fn kill_one(shop: &Scratch, choice: usize) -> Option<String> {
    let all = processes(shop);
    let (reach, takes_waiters, choice) = (choice % 3, (choice / 3).is_multiple_of(4), choice / 12);
    let is_handed_over = all.iter().any(|it| it.role.is_some_and(|it| DETACHED.contains(&it)));
    let is_target = |it: &&Process| match it.role {
        Some("git") => reach == 0,
        // A command that has handed its work over mostly waits, so it gets a smaller share.
        Some("command") => takes_waiters || !is_handed_over,
        role => role.is_some(),
    };
    let mut targets = Vec::from_iter(all.iter().filter(is_target));
    targets.sort_by_key(|it| it.role);
    let victim = targets.get(choice.checked_rem(targets.len())?)?;
    let role = victim.role?;
    if reach == 0 {
        let pid = Pid::from_raw(victim.pid)?;
        let is_hit = lives_in(shop, victim.pid) && kill_process(pid, Signal::KILL).is_ok();
        return is_hit.then(|| format!("{role} alone"));
    }
    let mut doomed = vec![victim.pid];
    let is_doomed = |it: &&Process, doomed: &[i32]| {
        let is_child =
            doomed.contains(&it.parent) && it.role.is_none_or(|it| !DETACHED.contains(&it));
        !doomed.contains(&it.pid) && (reach == 2 || is_child)
    };
    // All stand still first, so that none sees another die.
    let (mut seen, mut stopped) = (Some(all.as_slice()), 0);
    loop {
        let fresh = if seen.is_some() { Vec::new() } else { processes(shop) };
        let known = seen.take().unwrap_or(&fresh);
        while let Some(next) = known.iter().find(|it| is_doomed(it, &doomed)) {
            doomed.push(next.pid);
        }
        if stopped == doomed.len() {
            break;
        }
        doomed[stopped..].iter().for_each(|pid| signal_with_group(*pid, Signal::STOP));
        stopped = doomed.len();
    }
    let is_hit = lives_in(shop, victim.pid);
    doomed.iter().rev().for_each(|pid| signal_with_group(*pid, Signal::KILL));
    let name = if reach == 2 { "everything".into() } else { format!("{role} with children") };
    (is_hit || doomed.len() > 1).then_some(name)
}

/// Returns once the project has no process. What never ends by itself is a fault.
pub fn await_rest(shop: &Scratch) {
    let started = Instant::now();
    let oldest = || processes(shop).into_iter().next();
    // A process has no environment while it starts a program, so one look is not enough.
    while let Some(one) = oldest().or_else(oldest) {
        while lives_in(shop, one.pid) {
            if started.elapsed() > Duration::from_secs(120) {
                let left = processes(shop);
                left.iter().for_each(|it| signal_with_group(it.pid, Signal::KILL));
                panic!("these never ended: {:?}", Vec::from_iter(left.iter().map(|it| it.role)));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
