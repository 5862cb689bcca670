//! Carries out a call that has passed the gate.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::api::{Filesystem, Manifest, Secrets, ToolCall};
use super::confinement::grants;
use super::tool::files::from_top;
use super::tool::{Effect, LONGEST_OUTPUT};
use super::turn::{Turn, stopping};
use crate::approvals;
use crate::approvals::api::{ActionRequest, action};
use crate::base::text::age;
use crate::base::{Cannot, Code, Problem, Result};
use crate::brain;
use crate::config::schema::containment::Level;
use crate::config::{entering, from_home};
use crate::containment::{self, Purpose, Reach};
use crate::process::{CommandEnd, CommandOutput, Job, capture};
use crate::sessions;
use crate::worktrees;

impl Turn<'_> {
    /// Makes the worktree, the first time that a call needs it.
    pub async fn prepare(&mut self, agent: &Manifest, effect: &Effect) -> Result<()> {
        let has_files = agent.capabilities.filesystem != Filesystem::None;
        let uses_files = matches!(effect, Effect::File(_) | Effect::Shell(_) | Effect::Command(_));
        if self.worktree.is_some() || !has_files || !uses_files {
            return Ok(());
        }
        let (cx, config, session) = (&self.cx, &self.config, &self.session);
        match worktrees::find_worktree(cx, &session.id)? {
            Some(_) => worktrees::check_follow_up(cx, session)?,
            None => {
                let base = worktrees::check_base(cx, None)?;
                worktrees::check_area(cx, &base)?;
                let groundwork = worktrees::Groundwork::lay(cx, config, &base)?;
                worktrees::create_worktree(cx, config, session, &base, groundwork)?;
            }
        }
        self.worktree =
            Some(worktrees::prepare_worktree(cx, config, session, self.lock).await?.path);
        Ok(())
    }

    /// Returns the call's output, or `None` where a subagent will give it.
    pub async fn perform(
        &self,
        agent: &Manifest,
        call: &ToolCall,
        effect: Effect,
    ) -> Result<Option<String>> {
        let worktree =
            || self.worktree.as_deref().expect("the gate lets only an agent with files use them");
        Ok(Some(match effect {
            Effect::File(operation) => {
                let policy = approvals::load_policy(&self.cx, Some(&self.session.id)).ok();
                // A file that a rule guards shows only in a search that named it, and so had to ask.
                let folder = Path::new(self.area.as_deref().unwrap_or_default());
                operation.run(worktree(), folder, &|path| {
                    let read = ActionRequest {
                        action: action::FILE_READ.into(),
                        input: json!({ "path": from_top(folder, path) }),
                        reason: None,
                    };
                    call.arguments["path"] == path
                        || policy
                            .as_ref()
                            .is_some_and(|rules| !rules.judge(&read, worktree()).is_restricted())
                })?
            }
            Effect::Http(request) => {
                let sent = request
                    .send(&agent.credential_broker.credentials, |name| std::env::var(name).ok());
                self.bounded(sent).await?.to_string()
            }
            Effect::Shell(line) => {
                self.execute(agent, Job::shell(&line, worktree()), None, Vec::new()).await?.output
            }
            Effect::Brain(call) => {
                brain::use_brain(&self.cx, call, Some(&self.session.id), "")?.to_string()
            }
            Effect::Command(words) => self.command(agent, call, &words).await?,
            Effect::Delegate(_) | Effect::Nothing => return Ok(None),
        }))
    }

    /// Returns the file of the checkout that a word such as `./tools/notify.sh` names, as it was read.
    pub fn script(&self, word: &str) -> Option<(&PathBuf, &Vec<u8>)> {
        self.cell.sources.get_key_value(&self.cell.root.join(word.strip_prefix("./")?))
    }

    /// Runs one of the definition's own tools, which reads JSON and prints JSON.
    async fn command(&self, agent: &Manifest, call: &ToolCall, words: &[String]) -> Result<String> {
        // An agent can edit its worktree, so a script always comes from the checkout.
        let scripts = words.iter().filter_map(|word| Some(self.script(word)?.0.clone())).collect();
        let mut words = words.iter().map(|word| match self.script(word) {
            Some((path, _)) => path.clone(),
            None if word.starts_with("~/") => from_home(word),
            None => word.into(),
        });
        let scratch = tempfile::tempdir().cannot("create a folder for the tool")?;
        let cwd = match (&self.worktree, self.session.level) {
            (Some(worktree), _) if agent.capabilities.filesystem != Filesystem::None => worktree,
            (_, Level::Worktree) => &self.cell.root,
            _ => scratch.path(),
        };
        let program = words.next().unwrap_or_default();
        let mut job = Job {
            program,
            args: words.map(Into::into).collect(),
            cwd: cwd.to_owned(),
            ..Job::default()
        };
        let context = Value::from(self.conversation.input().context.clone()).to_string();
        job.env.extend(
            [("ANVIL_AGENT", &agent.name), ("ANVIL_CONTEXT", &context)]
                .map(|(name, value)| (name.into(), value.into())),
        );
        if agent.capabilities.secrets == Secrets::Read {
            job.env.extend(
                self.cell.secrets().filter_map(|name| Some((name.into(), std::env::var_os(name)?))),
            );
        }
        let ran = self
            .execute(agent, job, Some(format!("{}\n", call.arguments).as_bytes()), scripts)
            .await?;
        match serde_json::from_str::<Value>(&ran.stdout) {
            Ok(output) if output["ok"] == false => {
                Err(Problem::new(Code::ToolFailed, output.to_string()))
            }
            Ok(output) => Ok(output.to_string()),
            Err(_) if ran.stdout.trim().is_empty() => Ok(json!({ "ok": true }).to_string()),
            Err(error) => {
                let message = format!(
                    "`{}` ran, but did not print JSON ({error}):\n{}",
                    call.name, ran.stdout
                );
                Err(Problem::new(Code::ToolOutputInvalid, message))
            }
        }
    }

    /// Moves a job from the top of the worktree, all of which a sandbox must still let it write.
    fn in_area(&self, job: Job) -> Result<Job> {
        let is_at_top = self.worktree.as_ref() == Some(&job.cwd);
        let Some(area) = self.area.as_ref().filter(|_| is_at_top) else { return Ok(job) };
        worktrees::make_area(&job.cwd, area)?;
        let mut moved = Job::shell(&format!("{}exec \"$0\" \"$@\"", entering(area)), &job.cwd);
        moved.args.extend([job.program.into()].into_iter().chain(job.args));
        Ok(Job { env: job.env, ..moved })
    }

    /// Runs a job at the session's level, and fails unless it exits with 0.
    async fn execute(
        &self,
        agent: &Manifest,
        job: Job,
        stdin: Option<&[u8]>,
        read: Vec<PathBuf>,
    ) -> Result<CommandOutput> {
        let job = self.in_area(job)?;
        let read_only = agent.capabilities.filesystem == Filesystem::Read;
        let reach = Reach { grants: Some(grants(agent)), read, read_only, ..Reach::default() };
        let (job, limit) =
            (Job { wants_stdin: stdin.is_some(), ..job }, self.config.limits.command);
        let (child, confinement) = containment::spawn_for(
            &self.cx,
            &self.config,
            &self.session,
            job,
            Purpose::Command(&reach),
        )
        .await?;
        if let Some(guard) = child.identity() {
            self.cx.store.write(|tx| tx.set_guard(&self.session.id, guard))?;
        }
        let stop = sessions::stop_requested(&self.cx, &self.session.id);
        let ran = capture(child, stdin, limit, LONGEST_OUTPUT * 3 / 4, stop).await;
        confinement.release().await?;
        let ran = ran?;
        let failed = |how| {
            Err(Problem::new(Code::ToolFailed, format!("The command {how}:\n{}", ran.output)))
        };
        match ran.end {
            CommandEnd::Exited(0) => Ok(ran),
            CommandEnd::Exited(code) => failed(format!("exited with {code}")),
            CommandEnd::TimedOut => failed(format!("was ended after {}", age(limit))),
            CommandEnd::Stopped => Err(stopping()),
        }
    }
}
