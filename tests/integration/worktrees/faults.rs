//! Things that are cut short, removed or moved by hand.

use std::os::unix::process::CommandExt;

use serde_json::json;

use super::*;
use crate::support::ANVIL;

#[test]
fn a_checkout_that_is_cut_short_can_be_restored() {
    let scratch = project(&[("a", "1\n"), ("z", "1\n")]);
    scratch.write(".git/info/attributes", "z filter=fatal\n");
    scratch.git(&["config", "filter.fatal.smudge", r#"kill -s KILL -- "-$GROUP""#]);
    let mut start = scratch.command("sh");
    start.args(["-c", r#"GROUP=$$ exec "$0" run mock cut"#, ANVIL]).process_group(0);
    assert_eq!(start.output().unwrap().status.code(), None);
    scratch.git(&["config", "--unset", "filter.fatal.smudge"]);

    assert_eq!(scratch.wait("cut")["session"]["status"], "interrupted");
    scratch.fails(&["worktrees", "harvest", "cut"], "WORKTREE_MISSING");
    scratch.ok(&["worktrees", "restore", "cut"]);
    assert_eq!(files(&scratch.ok(&["worktrees", "harvest", "cut"])), [""; 0]);
}

#[test]
fn a_worktree_removed_by_hand_keeps_its_review() {
    let scratch = project(&[]);
    let work = work(&scratch, "echo 1 > a; echo 1 > b");
    std::fs::remove_dir_all(&work.path).unwrap();
    assert_eq!(scratch.ok(&["worktrees", "list"])["worktrees"][0]["missing"], true);
    scratch.fails(&["worktrees", "harvest", &work.name], "WORKTREE_MISSING");
    scratch.fails(&["sessions", "send", &work.name, "true"], "WORKTREE_MISSING");

    scratch.ok(&["worktrees", "integrate", &work.name, "--only", "a"]);
    scratch.ok(&["worktrees", "restore", &work.name]);
    assert_eq!(git_in(&scratch, &work.path, &["status", "--porcelain"]), "?? b");
}

#[test]
fn a_folder_that_took_a_worktrees_place_is_never_removed() {
    let scratch = project(&[]);
    let work = work(&scratch, "touch a");
    scratch.git(&["worktree", "remove", "--force", work.path.to_str().unwrap()]);
    let mine = scratch.write(work.path.join("mine"), "mine\n");
    scratch.fails(&["worktrees", "harvest", &work.name], "WORKTREE_FOREIGN");
    scratch.ok(&["worktrees", "gc"]);
    scratch.ok(&["worktrees", "discard", &work.name]);
    scratch.fails(&["worktrees", "restore", &work.name], "IO_ERROR");
    assert_eq!(scratch.read(mine), "mine\n");
}

#[test]
fn a_branch_or_an_entry_removed_by_hand_is_made_again() {
    let scratch = project(&[]);
    let work = work(&scratch, "touch a");
    let (branch, commit) = (format!("anvil/{}", work.name), "git commit -q --allow-empty -m on");
    scratch.git(&["update-ref", "-d", &format!("refs/heads/{branch}")]);
    assert_eq!(files(&scratch.ok(&["worktrees", "harvest", &work.name])), ["added a"]);
    scratch.ok(&["sessions", "send", &work.name, commit, "--wait"]);

    std::fs::remove_dir_all(scratch.repo.join(".git/worktrees")).unwrap();
    assert_eq!(
        files(&scratch.ok(&["sessions", "send", &work.name, commit, "--wait"])),
        ["added a"]
    );
    assert_eq!(scratch.git(&["rev-list", "--count", &format!("main..{branch}")]), "2");

    scratch.git(&["branch", "-m", "main", "trunk"]);
    scratch.fails(&["worktrees", "integrate", &work.name], "TARGET_MISSING");
    assert_eq!(
        scratch.ok(&["worktrees", "integrate", &work.name, "--onto", "trunk"])["worktree"]["target"],
        "trunk"
    );
}

#[test]
fn a_moved_repository_goes_on_with_or_without_its_worktrees() {
    for along in [false, true] {
        let mut scratch = project(&[]);
        let work = work(&scratch, "touch a");
        let moved = scratch.top.join("moved");
        std::fs::rename(&scratch.repo, &moved).unwrap();
        scratch.repo = moved;
        let mut path = work.path.clone();
        if along {
            let folder = scratch.top.join("moved.anvil-worktrees");
            std::fs::rename(work.path.parent().unwrap(), &folder).unwrap();
            path = folder.join(&work.name);
        }
        let answer = scratch.ok(&["sessions", "send", &work.name, "touch b; git add b", "--wait"]);
        assert_eq!(
            (files(&answer), &answer["worktree"]["path"]),
            (vec!["added a".into(), "added b".into()], &json!(path))
        );
        scratch.ok(&["worktrees", "integrate", &work.name, "--project", path.to_str().unwrap()]);
        assert!(scratch.repo.join("b").exists());
        scratch.ok(&["worktrees", "discard", &work.name]);
        assert_eq!(scratch.git(&["worktree", "list"]).lines().count(), 1);
    }
}

#[test]
fn a_worktree_that_git_moved_is_followed() {
    let scratch = project(&[]);
    let work = work(&scratch, "touch a");
    scratch.write(work.path.join("later"), "1\n");
    scratch.git(&["worktree", "move", work.path.to_str().unwrap(), "../elsewhere"]);
    assert_eq!(
        files(&scratch.ok(&["worktrees", "harvest", &work.name])),
        ["added a", "added later"]
    );
    scratch.ok(&["worktrees", "discard", &work.name]);
    assert!(!scratch.top.join("elsewhere").exists());
    scratch.ok(&["worktrees", "restore", &work.name]);
    assert_eq!(scratch.read(work.path.join("later")), "1\n");
}
