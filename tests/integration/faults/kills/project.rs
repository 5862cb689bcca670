//! The project of a campaign, and what must hold of it after every round.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::path::Path;

use serde_json::Value;
use walkdir::WalkDir;

use crate::support::{Scratch, string, text};

/// It has tests, set-up, and staged, unstaged and untracked work of the user's.
pub fn new(settings: &str) -> Scratch {
    let mut shop = Scratch::new();
    if let Ok(program) = std::env::var("ANVIL_TEST_PROGRAM") {
        shop.program = std::path::absolute(program).unwrap().display().to_string();
    }
    shop.commit(&[(".gitignore", "*.db\n"), ("mine", "committed\n")]);
    let usual = "commands.test = 'test -e README.md'\nworktree.setup = 'true'";
    shop.write(".anvil/config.toml", format!("{usual}\n{settings}"));
    shop.write("mine", "staged\n");
    shop.git(&["add", "mine"]);
    shop.write("mine", "unstaged\n");
    shop.write("draft", "untracked\n");
    shop
}

/// Runs a command that may be killed. Returns whether it succeeded, and all that it showed.
pub fn attempt(shop: &Scratch, args: &[&str]) -> (bool, String) {
    let output = shop.command(&shop.program).args(args).process_group(0).output().unwrap();
    (output.status.success(), text(&output.stdout) + &text(&output.stderr))
}

/// Returns the lines of a file in the home folder, where agents note what they do.
pub fn notes(shop: &Scratch, name: &str) -> Vec<String> {
    let noted = std::fs::read_to_string(shop.home.join(name)).unwrap_or_default();
    noted.lines().map(str::to_owned).collect()
}

pub fn list(shop: &Scratch, what: &str) -> Vec<Value> {
    shop.ok(&[what, "list"])[what].as_array().unwrap().clone()
}

pub fn audited(shop: &Scratch, kind: &str) -> usize {
    let audit = shop.ok(&["approvals", "audit", "--type", kind]);
    audit["events"].as_array().unwrap().len()
}

pub fn reviewed(shown: &Value) -> Vec<String> {
    let files = shown["review"]["files"].as_array().unwrap_or_else(|| panic!("{shown:#}"));
    files.iter().map(|file| string(&file["path"])).collect()
}

fn names_in(folder: &Path) -> BTreeSet<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

/// The user's work is as it was, the store and git are whole, and nothing is left to clear away.
pub fn assert_sound(shop: &Scratch) {
    shop.ok(&["approvals", "audit", "--verify"]);
    let store = shop.database();
    let column = |query: &str| -> BTreeSet<String> {
        let mut query = store.prepare(query).unwrap();
        query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    assert_eq!(column("PRAGMA integrity_check"), ["ok".to_owned()].into());
    let stuck = column(
        "SELECT name FROM sessions WHERE status IN ('running', 'waiting')
         UNION SELECT kind FROM operations WHERE status = 'running'
         UNION SELECT summary FROM approvals WHERE status = 'pending'",
    );
    assert_eq!(stuck, [].into(), "stuck");
    shop.git(&["fsck", "--no-dangling"]);

    assert_eq!(shop.git(&["status", "--porcelain"]), "MM mine\n?? draft");
    assert_eq!([shop.read("mine"), shop.read("draft")], ["unstaged\n", "untracked\n"]);
    assert_eq!(shop.git(&["show", ":mine"]), "staged");

    let git = shop.repo.join(".git");
    let files = WalkDir::new(&git).into_iter().filter_entry(|it| it.path() != shop.store_dir());
    for file in files.map(|file| file.unwrap().into_path()) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let is_left =
            [".lock", "locked", ".new", ".anvil", ".draft"].iter().any(|it| name.ends_with(it));
        assert!(!is_left, "{} is left", file.display());
    }
    assert!(!shop.store_dir().join("landing.json").exists(), "a landing is unfinished");
    assert_eq!(names_in(&shop.store_dir().join("unfinished")), [].into(), "unfinished work");

    let open = column(
        "SELECT name FROM sessions JOIN worktrees ON id = session_id WHERE worktrees.status != 'discarded'",
    );
    let branches = shop.git(&["for-each-ref", "--format=%(refname:lstrip=3)", "refs/heads/anvil"]);
    assert_eq!(branches.lines().map(str::to_owned).collect::<BTreeSet<_>>(), open, "branches");
    assert_eq!(names_in(&shop.top.join("shop.anvil-worktrees")), open, "folders");
    assert_eq!(names_in(&git.join("worktrees")), open, "git's entries");
}
