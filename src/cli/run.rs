//! `anvil run` and `anvil runtime run`.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Map, Value};

use super::console::{Console, note};
use super::sessions::attachments;
use super::verdict::{conclude_with, describe, shortfall, whole_answer};
use super::watch::Watch;
use crate::base::Result;
use crate::base::tasks::block_on;
use crate::base::text::{first_few, visible_line};
use crate::client::Handle;
use crate::containment::api::Level;
use crate::sessions::api::{Budget, Mode, StartRequest, StartSessions};
use crate::worktrees::api::{ListUncommitted, ReportSession, Uncommitted};

#[derive(clap::Args)]
pub struct Run {
    /// The runtime, or several with commas between them
    #[arg(value_name = "ID")]
    runtimes: String,
    /// What the agent should do
    #[arg(allow_hyphen_values = true, required_unless_present = "issue")]
    goal: Option<String>,
    /// Take the goal from this issue of the repository's forge. GOAL then adds your own words
    #[arg(long, value_name = "N")]
    issue: Option<u64>,
    #[command(flatten)]
    options: RunOptions,
}

#[derive(clap::Subcommand)]
pub enum RuntimeCommand {
    /// Give a goal to a runtime, in a worktree of its own
    Run {
        /// The runtime, or several with commas between them
        #[arg(value_name = "ID")]
        runtimes: String,
        /// What the agent should do
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        goal: String,
        #[command(flatten)]
        options: RunOptions,
    },
}

impl From<RuntimeCommand> for Run {
    fn from(RuntimeCommand::Run { runtimes, goal, options }: RuntimeCommand) -> Self {
        Self { runtimes, goal: Some(goal), issue: None, options }
    }
}

#[derive(clap::Args)]
pub struct RunOptions {
    /// Return as soon as the session has started
    #[arg(long)]
    detach: bool,
    /// Start from this branch or commit [default: the checked-out one]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Start from your staged, unstaged and untracked files too. They never land with the agent's work
    #[arg(long)]
    uncommitted: bool,
    /// Try the goal this many times, side by side
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempts: Option<u32>,
    /// Contain the agent: bubblewrap, seatbelt, docker or kubernetes, or worktree for none
    #[arg(long, value_name = "BACKEND")]
    sandbox: Option<Level>,
    /// What it may do unasked: plan, ask, edits, or auto in a sandbox
    #[arg(long)]
    mode: Option<Mode>,
    /// Use this model. `anvil runtimes models ID` lists some
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Send failing tests back to the agent, at most this many times, before you are told
    #[arg(long, value_name = "N")]
    fix: Option<u32>,
    /// Have this runtime read the diff in the mode plan, and comment on it. It approves nothing
    #[arg(long, value_name = "AGENT")]
    reviewer: Option<String>,
    /// Send a file or an image along. Repeat it for more
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Stop the session once it has used more tokens than this
    #[arg(long, value_name = "N")]
    budget_tokens: Option<u64>,
    /// Stop the session once its agent reports a higher cost than this
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    budget_usd: Option<f64>,
}

impl RunOptions {
    /// `runtimes` has commas between them.
    pub fn request(&self, runtimes: Option<&str>, goal: String) -> Result<StartRequest> {
        let runtimes = runtimes.iter().flat_map(|ids| ids.split(','));
        Ok(StartRequest {
            runtimes: runtimes.map(|id| id.trim().to_owned()).collect(),
            goal,
            attempts: self.attempts.unwrap_or(1),
            base: self.base.clone(),
            takes_uncommitted: self.uncommitted,
            level: self.sandbox,
            mode: self.mode,
            model: self.model.clone(),
            fixes: self.fix.unwrap_or(0),
            reviewer: self.reviewer.clone(),
            attachments: attachments(&self.attach)?,
            has_mentions: false,
            budget: Budget { tokens: self.budget_tokens, usd: self.budget_usd },
        })
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
        .ok_or("give an amount, such as 2.50")
}

pub fn start(Run { runtimes, goal, issue, options }: Run, console: &Console) -> Result<ExitCode> {
    let core = console.core()?;
    super::trust::offer(&core, console)?;
    let goal = super::worktrees::goal_with_issue(goal, issue, &core, console)?;
    let sessions = core.call(StartSessions { start: options.request(Some(&runtimes), goal)? })?;
    let watch = (!options.detach).then(|| Watch::new(&core, console, &sessions)).transpose()?;
    let mut answer = tell_of_uncommitted(&core, options.uncommitted, console);
    watch.map_or(Ok(()), |watch| block_on(watch.run()))?;
    let reports = sessions
        .iter()
        .map(|session| core.call(ReportSession { session: session.id.clone() }))
        .collect::<Result<Vec<_>>>()?;
    let judge = |report| if options.detach { None } else { shortfall(report) };
    match &reports[..] {
        [only] if options.attempts.is_none() => conclude_with(answer, console, only, judge(only)),
        attempts => {
            let succeeded = attempts.iter().any(|report| judge(report).is_none());
            let answers: Vec<Value> =
                attempts.iter().map(|report| whole_answer(report, judge(report))).collect();
            let text = || attempts.iter().map(describe).collect::<Vec<_>>().join("\n\n");
            answer.insert("attempts".into(), answers.into());
            console.conclude(u8::from(!succeeded), Value::Object(answer), text)
        }
    }
}

/// Says what of the checkout the new sessions lack. Returns that, and what they got, as JSON fields.
fn tell_of_uncommitted(core: &Handle, is_taken: bool, console: &Console) -> Map<String, Value> {
    // The sessions have started, whatever git says now.
    let Uncommitted { files, out_of_reach } = core.call(ListUncommitted).unwrap_or_default();
    let (taken, left) = if is_taken { (files, Vec::new()) } else { (Vec::new(), files) };
    for (paths, label, advice) in [
        (&left, "Your uncommitted work stays behind", " `--uncommitted` starts from it."),
        (&out_of_reach, "Git cannot bring these along", ""),
    ] {
        if !paths.is_empty() && !console.json {
            note(&format!("{label}: {}.{advice}", visible_line(&first_few(paths))));
        }
    }
    let fields = [("uncommitted", taken), ("leftBehind", [left, out_of_reach].concat())];
    let fields = fields.into_iter().filter(|(_, paths)| !paths.is_empty());
    fields.map(|(name, paths)| (name.into(), paths.into())).collect()
}
