//! Kills at the moments that chance seldom meets: inside git, with a lock taken or a file half written.

use std::os::unix::process::CommandExt;
use std::time::{Duration, SystemTime};

use super::*;
use crate::support::{ANVIL, eventually, text};

/// Runs a command in a process group of its own, whose number is `$GROUP`, with `~/armed` present.
fn armed(shop: &Scratch, args: &[&str]) {
    let mark = shop.write(shop.home.join("armed"), "");
    let mut command = shop.command("sh");
    command.args(["-c", r#"GROUP=$$ exec "$0" "$@""#, ANVIL]).args(args).process_group(0);
    assert!(!command.output().unwrap().status.success() && !mark.exists(), "{args:?} met no kill");
}

/// Returns a shell line that kills the command, its operation and the caller's own group.
fn power_cut(shop: &Scratch) -> String {
    format!(r#"kill -s KILL -- "-$GROUP" {}; kill -s KILL 0"#, operations_of(shop))
}

/// Has git run `line` once, when it comes to write the file `z`.
fn on_writing_z(shop: &Scratch, line: &str) {
    shop.write(".git/info/attributes", "z filter=trap\n");
    let filter = format!("if rm ~/armed 2> /dev/null; then {line}; fi; cat");
    shop.git(&["config", "filter.trap.smudge", &filter]);
}

/// Runs `line` once, in place of the git whose arguments have `words`.
fn in_place_of(shop: &mut Scratch, words: &str, line: &str) {
    let script =
        format!(r#"case "$*" in *"{words}"*) if rm ~/armed 2> /dev/null; then {line}; fi; esac"#);
    before_each_git(shop, &script);
}

#[track_caller]
fn assert_no_worktree(shop: &Scratch) {
    assert_eq!(shop.git(&["branch", "--format=%(refname:short)"]), "main");
    for folder in [shop.repo.join(".git/worktrees"), shop.top.join("shop.anvil-worktrees")] {
        assert_eq!(folder.read_dir().into_iter().flatten().count(), 0, "{}", folder.display());
    }
}

#[test]
fn a_first_checkout_is_cleared_away_and_made_by_the_retry() {
    // In the second case git outlives Anvil, and writes on.
    for line in [r#"kill -s KILL -- "-$GROUP""#, "kill -s KILL $GROUP; sleep 1"] {
        let shop = project(&[("a", "1\n"), ("z", "1\n"), ("zz/late", "1\n")]);
        on_writing_z(&shop, &format!("trap 'touch ~/ended' EXIT; {line}"));
        armed(&shop, &["run", "sh", "touch b"]);
        assert_eq!(shop.wait("touch-b")["session"]["status"], "interrupted");
        assert_eq!(shop.home.join("ended").exists(), line.contains("sleep"));
        assert_no_worktree(&shop);
        let shown = text(&shop.anvil(&["sessions", "show", "touch-b"]).stdout);
        assert!(shown.contains("before the agent ran") && shown.contains("sessions retry touch-b"));
        assert_eq!(files(&shop.ok(&["sessions", "retry", "touch-b", "--wait"])), ["added b"]);
    }
}

#[test]
fn a_half_written_entry_does_not_stay_to_break_git() {
    let mut shop = project(&[]);
    let half = "mkdir -p .git/worktrees/touch-b; cd .git/worktrees/touch-b; touch locked gitdir";
    in_place_of(&mut shop, "worktree add", &format!("{half}; kill -s KILL 0"));
    armed(&shop, &["run", "sh", "touch b"]);
    shop.wait("touch-b");
    assert_no_worktree(&shop);
}

#[test]
fn a_start_leaves_alone_the_branch_or_the_lock_of_a_git_that_came_first() {
    for (line, file) in
        [("touch .git/refs/heads/anvil/true.lock", "true.lock"), ("$GIT branch anvil/true", "true")]
    {
        let mut shop = project(&[]);
        let line = format!("mkdir .git/refs/heads/anvil; {line}");
        in_place_of(&mut shop, "--no-track", &line);
        shop.write(shop.home.join("armed"), "");
        shop.fails(&["run", "sh", "true"], "GIT_FAILED");
        assert_eq!(shop.ok(&["sessions", "list"])["sessions"], serde_json::json!([]));
        assert!(shop.repo.join(".git/refs/heads/anvil").join(file).exists(), "{file}");
    }
}

#[test]
fn ctrl_c_while_git_looks_at_the_checkout_stops_the_session_that_has_begun() {
    let mut shop = project(&[]);
    in_place_of(&mut shop, "status --porcelain", "kill -s INT 0");
    armed(&shop, &["run", "sh", "sleep 600"]);
    assert_eq!(shop.ok(&["sessions", "list"])["sessions"][0]["status"], "stopped");
}

#[test]
fn a_start_that_had_recorded_no_worktree_is_taken_back() {
    let mut shop = project(&[]);
    in_place_of(&mut shop, "refs/heads/anvil/touch-b", "kill -s KILL 0");
    armed(&shop, &["run", "sh", "touch b"]);
    // No git runs between the two records, so this stands for a kill there.
    assert_eq!(shop.database().execute("DELETE FROM worktrees", []), Ok(1));
    assert_eq!(work(&shop, "touch b").name, "touch-b");
    assert_eq!(shop.ok(&["sessions", "list"])["sessions"].as_array().unwrap().len(), 1);
}

#[test]
fn a_half_moved_checkout_is_put_back_but_for_what_the_user_has_edited_since() {
    let shop = project(&["a", "b", "cut", "emptied", "gone", "z"].map(|name| (name, "old\n")));
    let edit = "for f in a b cut emptied new/file z; do seq 2000 > $f; done";
    let work = work(&shop, &format!("mkdir new; {edit}; rm gone"));
    on_writing_z(&shop, &format!("seq 2000 | head -c 4096 > z; {}", power_cut(&shop)));
    armed(&shop, &["worktrees", "integrate", &work.name]);
    assert!(shop.read("a").ends_with("\n2000\n") && shop.read("z").len() == 4096);
    let edits = [("b", "mine\n"), ("cut", "1\n2\n"), ("emptied", "")];
    edits.iter().for_each(|(name, text)| drop(shop.write(name, text)));
    let emptied = std::fs::File::open(shop.repo.join("emptied")).unwrap();
    emptied.set_modified(SystemTime::now() + Duration::from_secs(3)).unwrap();

    shop.wait(&work.name);
    assert_eq!(shop.git(&["status", "--porcelain"]), " M b\n M cut\n M emptied");
    assert!(edits.iter().all(|(name, text)| shop.read(name) == *text));
    assert!(!shop.repo.join("new").exists());
    shop.git(&["checkout", "."]);
    shop.ok(&["worktrees", "integrate", &work.name]);
    assert_eq!(shop.git(&["rev-parse", "HEAD^{tree}"]), work.answer["review"]["tree"]);
}

#[test]
fn a_move_whose_git_alone_is_killed_leaves_the_checkout_at_its_branch() {
    let (lock, before) = ("touch .git/index.draft.lock", "echo agent > a");
    for (words, line, lands) in [
        ("--refresh", lock, false),
        ("read-tree -m -u", &format!("{lock}; {before}"), false),
        ("rev-parse HEAD", ":", true),
    ] {
        let mut shop = project(&[("a", "old\n")]);
        let work = work(&shop, "echo agent > a");
        let script = format!(
            r#"case "$GIT_INDEX_FILE $*" in *index.draft*"{words}"*) rm ~/armed && {{ {line}; kill -s KILL $$; }}; esac"#
        );
        before_each_git(&mut shop, &script);
        let mark = shop.write(shop.home.join("armed"), "");
        assert_eq!(shop.json(&["worktrees", "integrate", &work.name]).0 == 0, lands, "{words}");
        assert!(!mark.exists() && !shop.repo.join(".git/index.draft.lock").exists(), "{words}");
        assert_eq!(shop.git(&["status", "--porcelain"]), "", "{words}");
        assert_eq!(shop.read("a") == "agent\n", lands, "{words}");
    }
}

#[test]
fn the_locks_of_a_killed_move_are_removed_and_those_of_another_git_stay() {
    for (content, is_anvils) in [("", true), ("0123456789", false)] {
        let mut shop = project(&[]);
        let work = work(&shop, "touch a");
        let locks = format!("touch .git/HEAD.lock; printf '{content}' > .git/refs/heads/main.lock");
        let line = format!("{locks}; {}", power_cut(&shop));
        in_place_of(&mut shop, "anvil: integrate", &line);
        armed(&shop, &["worktrees", "integrate", &work.name]);
        eventually("recovery", || {
            shop.wait(&work.name);
            (!shop.store_dir().join("landing.json").exists()).then_some(())
        });
        assert_eq!(shop.repo.join(".git/refs/heads/main.lock").exists(), !is_anvils);
        assert_eq!(shop.wait(&work.name)["worktree"]["status"] == "integrated", is_anvils);
    }
}

#[test]
fn the_locks_of_a_killed_deletion_of_a_branch_are_removed() {
    let mut shop = project(&[]);
    let work = work(&shop, "touch a");
    let locks = [".git/packed-refs.lock", ".git/config.lock"];
    in_place_of(&mut shop, "branch -D", &format!("touch {}; kill -s KILL 0", locks.join(" ")));
    armed(&shop, &["worktrees", "discard", &work.name]);
    shop.wait(&work.name);
    assert_eq!(locks.map(|lock| shop.repo.join(lock).exists()), [false; 2]);
    assert_no_worktree(&shop);
}

#[test]
fn the_lock_of_a_killed_pruning_is_removed_by_the_next_command() {
    let mut shop = project(&[]);
    let work = work(&shop, "touch a");
    shop.ok(&["worktrees", "integrate", &work.name]);
    shop.ok(&["worktrees", "discard", &work.name]);
    shop.write(".anvil/config.toml", "[worktree]\nkeep_days = 0\n");
    in_place_of(&mut shop, "--no-deref --stdin", "touch .git/packed-refs.lock; kill -s KILL 0");
    armed(&shop, &["worktrees", "gc"]);
    eventually("recovery", || {
        shop.ok(&["sessions", "list"]);
        (!shop.repo.join(".git/packed-refs.lock").exists()).then_some(())
    });
    shop.ok(&["worktrees", "gc"]);
    assert_eq!(shop.git(&["for-each-ref", "refs/anvil"]), "");
}

#[test]
fn a_half_done_drop_is_taken_back_and_can_be_repeated() {
    let shop = project(&[("a", "old\n"), ("z", "old\n")]);
    let work = work(&shop, "echo agent > a; echo agent > z; touch kept");
    on_writing_z(&shop, &power_cut(&shop));
    let drop = ["worktrees", "drop", &work.name, "a", "z"];
    armed(&shop, &drop);
    assert_eq!(shop.read(work.path.join("a")), "old\n");
    eventually("recovery", || (shop.wait(&work.name)["review"]["stale"] == false).then_some(()));
    assert_eq!(["a", "z"].map(|file| shop.read(work.path.join(file))), ["agent\n"; 2]);
    assert_eq!(files(&shop.ok(&drop)), ["added kept"]);
}

#[test]
fn a_git_that_is_killed_has_not_refused_a_file() {
    let mut shop = project(&[]);
    let work = work(&shop, "touch a");
    in_place_of(&mut shop, "update-index --add", "kill -s KILL $$");
    shop.write(shop.home.join("armed"), "");
    shop.fails(&["worktrees", "harvest", &work.name], "GIT_KILLED");
    assert_eq!(files(&shop.wait(&work.name)), ["added a"]);
}

#[test]
fn a_git_that_is_killed_has_not_said_that_commits_go_unsigned() {
    let mut shop = project(&[]);
    let (work, head) = (work(&shop, "touch a"), shop.git(&["rev-parse", "HEAD"]));
    shop.git(&["config", "commit.gpgSign", "true"]);
    before_each_git(&mut shop, r#"case "$*" in *commit.gpgSign*) kill -s KILL $$; esac"#);
    shop.fails(&["worktrees", "integrate", &work.name], "GIT_KILLED");
    assert_eq!(shop.git(&["rev-parse", "HEAD"]), head);
}

#[test]
fn a_retry_after_a_kill_in_the_harvest_repeats_the_last_message_and_not_the_goal() {
    let shop = project(&[]);
    let work = work(&shop, "echo first >> ~/heard");
    test_with(&shop, "if rm ~/armed; then sleep 600; fi");
    let mark = shop.write(shop.home.join("armed"), "");
    shop.ok(&["sessions", "send", &work.name, "echo second >> ~/heard"]);
    eventually("the tests", || (!mark.exists()).then_some(()));
    shop.workers().into_iter().for_each(crate::support::kill);
    shop.wait(&work.name);
    shop.ok(&["sessions", "retry", &work.name, "--wait"]);
    assert_eq!(shop.read(shop.home.join("heard")), "first\nsecond\nsecond\n");
}
