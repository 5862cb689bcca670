//! A scratch project with its own home, and ways to run `anvil` and `git` in it.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub const ANVIL: &str = env!("CARGO_BIN_EXE_anvil");

pub struct Scratch {
    folder: tempfile::TempDir,
    /// Holds the repository, its worktrees and the home folder.
    pub top: PathBuf,
    pub repo: PathBuf,
    pub home: PathBuf,
    /// Every command gets these variables and no others.
    pub env: Vec<(String, String)>,
    /// The `anvil` that its methods run.
    pub program: String,
}

impl Scratch {
    /// A repository on `main` with one commit, of `README.md`.
    pub fn new() -> Self {
        let scratch = Self::without_git();
        scratch.git(&["init", "-q", "-b", "main"]);
        scratch.commit(&[("README.md", "# Shop\n")]);
        scratch
    }

    pub fn without_git() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let (repo, home) = (top.join("shop"), top.join("home"));
        for folder in [&repo, &home, &top.join("tmp")] {
            std::fs::create_dir(folder).unwrap();
        }
        std::fs::write(
            home.join(".gitconfig"),
            "[user]\nname = Tester\nemail = tester@example.com\n",
        )
        .unwrap();
        let env = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", home.display().to_string()),
            ("TMPDIR", top.join("tmp").display().to_string()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        // With `ANVIL_CONNECTION=wire`, every request of the whole suite is serialised.
        let connection = std::env::var("ANVIL_CONNECTION").map(|kind| ("ANVIL_CONNECTION", kind));
        let env = env.into_iter().chain(connection).map(|(name, value)| (name.into(), value));
        Self { folder, top, repo, home, env: env.collect(), program: ANVIL.into() }
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub fn put_on_path(&mut self, folder: &Path) {
        let path = self.env.iter_mut().find(|(name, _)| name == "PATH").unwrap();
        path.1 = format!("{}:{}", folder.display(), path.1);
    }

    /// Writes a file of the checkout, or at an absolute path.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.repo.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.repo.join(path);
        std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        for (path, content) in files {
            self.write(path, content);
            self.git(&["add", "-f", "--", path]);
        }
        self.git(&["commit", "-q", "-m", "Change files"]);
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.repo)
            .env_clear()
            .envs(self.env.iter().cloned())
            .stdin(Stdio::null());
        command
    }

    /// Runs git, which must succeed, and returns its output without the last newline.
    pub fn git(&self, args: &[&str]) -> String {
        let output = self.command("git").args(args).output().unwrap();
        assert!(output.status.success(), "git {args:?}: {}", text(&output.stderr));
        text(&output.stdout).trim_end_matches('\n').to_owned()
    }

    pub fn anvil(&self, args: &[&str]) -> Output {
        self.command(&self.program).args(args).output().unwrap()
    }

    /// Runs `anvil --json`, and returns its exit code and answer.
    pub fn json(&self, args: &[&str]) -> (i32, Value) {
        let output = self.anvil(&[&["--json"], args].concat());
        let answer = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
            panic!("{args:?} gave no JSON:\n{}{}", text(&output.stdout), text(&output.stderr))
        });
        (output.status.code().unwrap(), answer)
    }

    /// Returns the answer of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> Value {
        let (code, answer) = self.json(args);
        assert_eq!((code, &answer["ok"]), (0, &json!(true)), "{args:?}: {answer:#}");
        answer
    }

    /// Returns the first error of a command that must fail with `code`.
    #[track_caller]
    pub fn fails(&self, args: &[&str], code: &str) -> Value {
        let (exit, answer) = self.json(args);
        assert_ne!(exit, 0, "{args:?}: {answer:#}");
        assert_eq!(answer["errors"][0]["code"], code, "{args:?}: {answer:#}");
        answer["errors"][0].clone()
    }

    /// Adds an enabled runtime that is a shell script, with the goal as `$1`. `keys` extend its row.
    pub fn script_runtime(&self, id: &str, script: &str, keys: &str) {
        let program = self.write(self.top.join("bin").join(id), format!("{script}\n"));
        std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
        let rows =
            std::fs::read_to_string(self.repo.join(".anvil/runtimes.toml")).unwrap_or_default();
        let launch = format!("{{ program = 'sh', args = [{}, '{{goal}}'] }}", json!(program));
        let row = format!("[[runtime]]\nid = '{id}'\nenabled = true\nlaunch = {launch}\n{keys}\n");
        self.write(".anvil/runtimes.toml", rows + &row);
        self.write(".git/info/exclude", "/.anvil/\n");
    }

    /// Like [`Self::script_runtime`], with the line-JSON gate. `ask COMMAND` succeeds if approved.
    pub fn gated_runtime(&self, id: &str, script: &str) {
        let ask = r#"ask() {
            n=$((n + 1))
            printf '{"type":"approval.request","id":"%s","action":"shell","input":{"command":"%s"}}\n' "$n" "$1"
            read -r answer && case "$answer" in *'"approved":true'*) true ;; *) false ;; esac
        }"#;
        let keys = "output.parser = 'line-json'\napproval.supported = true";
        self.script_runtime(id, &format!("{ask}\n{script}"), keys);
    }

    /// Starts a detached session, and returns its name and worktree.
    pub fn start(&self, runtime: &str, goal: &str) -> (String, PathBuf) {
        let answer = self.ok(&["run", runtime, goal, "--detach"]);
        (string(&answer["session"]["name"]), string(&answer["worktree"]["path"]).into())
    }

    /// Waits for the turn's end, and returns the answer of `sessions show`.
    pub fn wait(&self, session: &str) -> Value {
        eventually(&format!("the end of {session}"), || {
            let answer = self.ok(&["sessions", "show", session]);
            (!matches!(answer["session"]["status"].as_str(), Some("running" | "waiting")))
                .then_some(answer)
        })
    }

    /// Waits until at least `count` approvals are pending, and returns them.
    pub fn pending(&self, count: usize) -> Vec<Value> {
        eventually("pending approvals", || {
            let answer = self.ok(&["approvals", "list", "--status", "pending"]);
            answer["approvals"].as_array().filter(|approvals| approvals.len() >= count).cloned()
        })
    }

    pub fn events(&self, session: &str) -> Vec<Value> {
        let output = self.anvil(&["sessions", "events", session, "--json"]);
        assert!(output.status.success(), "{}", text(&output.stdout));
        text(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Returns the text of each observation.
    pub fn observations(&self, session: &str) -> Vec<String> {
        let events =
            self.events(session).into_iter().filter(|event| event["type"] == "runtime.observation");
        events.map(|event| string(&event["data"]["text"])).collect()
    }

    pub fn store_dir(&self) -> PathBuf {
        self.repo.join(".git/anvil")
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.store_dir().join("anvil.db")).unwrap()
    }

    /// Returns the pids of this project's workers, operations and runners, which these tests started.
    pub fn workers(&self) -> Vec<u32> {
        self.hidden_commands(&["__worker", "__operation", "__queue"])
    }

    pub fn hidden_commands(&self, names: &[&str]) -> Vec<u32> {
        use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
        let mut system = System::new().unwrap();
        let detail = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, detail);
        let ours = system.processes().iter().filter(|(_, process)| {
            matches!(process.cmd(), [_, command, root, ..] if names.iter().any(|name| command == name) && Path::new(root).starts_with(&self.top))
        });
        ours.map(|(pid, _)| pid.as_u32()).collect()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.workers().into_iter().for_each(kill);
        self.hidden_commands(&["__notifier", "__spare"]).into_iter().for_each(kill);
        // The folder of a failed test is its evidence.
        self.folder.disable_cleanup(std::thread::panicking());
    }
}

/// Sends SIGKILL.
pub fn kill(pid: u32) {
    let pid = rustix::process::Pid::from_raw(pid.cast_signed()).unwrap();
    let _already_gone = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
}

/// Returns the first answer that `look` gives. The limit is generous, for a loaded machine.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(
            (started.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(500)),
        );
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
pub fn string(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

/// Returns the folder of the programs that `.ci/run` installs for the ignored tests.
pub fn tools() -> PathBuf {
    std::env::var_os("ANVIL_TEST_TOOLS")
        .expect("ANVIL_TEST_TOOLS names the folder that .ci/run fills")
        .into()
}
