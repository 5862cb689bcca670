//! Diffs, comments, predicted conflicts and attempts.

use serde_json::json;

use super::*;
use crate::support::text;

#[test]
fn the_piped_diff_is_a_patch_that_git_applies() {
    let scratch = project(&[("old", &lines(&[])), ("run", "true\n"), ("dos", "a\r\nb\r\n")]);
    let work = work(
        &scratch,
        r"mv old new; chmod +x run; printf 'a\r\nc' > dos; printf '\0\377' > blob; ln -s run link; printf '\033[2J' > escape",
    );
    let patch = scratch.anvil(&["worktrees", "diff", &work.name]).stdout;
    scratch.write("../patch", patch);
    scratch.git(&["apply", "--index", "../patch"]);
    assert_eq!(scratch.git(&["write-tree"]), work.answer["review"]["tree"]);
}

#[test]
fn a_diff_can_show_the_last_turn_an_earlier_review_or_the_live_files() {
    let scratch = project(&[]);
    let work = work(&scratch, "echo 1 > first");
    scratch.ok(&["sessions", "send", &work.name, "echo 2 > second", "--wait"]);
    scratch.write(work.path.join("third"), "3\n");
    let shown = |options: &[&str]| {
        files(
            &json!({ "review": scratch.ok(&[&["worktrees", "diff", &work.name], options].concat()) }),
        )
    };
    assert_eq!(shown(&[]), ["added first", "added second"]);
    assert_eq!(shown(&["--last-turn"]), ["added second"]);
    assert_eq!(shown(&["--review", "1"]), ["added first"]);
    assert_eq!(shown(&["--only", "first"]), ["added first"]);
    assert_eq!(shown(&["--live"]), ["added first", "added second", "added third"]);
    assert!(
        text(&scratch.anvil(&["worktrees", "diff", &work.name]).stderr)
            .contains("has changed since")
    );
}

#[test]
fn comments_reach_the_agent_as_one_follow_up_and_follow_their_lines() {
    let scratch = project(&[("a", &lines(&[]))]);
    let heard = scratch.top.join("heard");
    let turns = format!(
        "case $1 in start) {};; *) printf %s \"$1\" > '{}'; {};; esac",
        replace("a", "5", "five"),
        heard.display(),
        replace(
            "a", "five", r"5a\
5b"
        )
    );
    scratch.script_runtime("listener", &turns, "");
    let name = &work_of(scratch.ok(&["run", "listener", "start"])).name;
    scratch.fails(&["worktrees", "send-review", name], "NO_COMMENTS");
    scratch.fails(&["worktrees", "comment", name, "a:31", "x"], "LINE_NOT_IN_FILE");
    scratch.fails(&["worktrees", "comment", name, "a", "x"], "INVALID_USAGE");
    scratch.ok(&["worktrees", "comment", name, "a:5", "- use digits"]);
    scratch.ok(&["worktrees", "comment", name, "a:20-21", "why two?"]);

    scratch.ok(&["worktrees", "send-review", name]);
    assert_eq!(scratch.wait(name)["session"]["turns"], 2);
    let heard = scratch.read(heard);
    assert!(
        heard.contains("a:5\n> five\n\n- use digits\n\na:20-21\n> 20\n> 21\n\nwhy two?"),
        "{heard}"
    );
    let comments = scratch.ok(&["worktrees", "comments", name]);
    let places = comments["comments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["line"], it["outdated"], it["sent"]]));
    assert_eq!(Vec::from_iter(places), [json!([5, true, true]), json!([21, false, true])]);
    scratch.fails(&["worktrees", "send-review", name], "NO_COMMENTS");
}

#[test]
fn conflicts_show_before_anything_lands_and_an_update_has_them_resolved() {
    let scratch = project(&[("a", &lines(&[]))]);
    let resolver = r#"case $1 in *conflict*) grep -v '^[<=>]' a > x; mv x a;; *) eval "$1";; esac"#;
    scratch.script_runtime("resolver", resolver, "");
    let first = work(&scratch, &replace("a", "1", "first"));
    let apart = work(&scratch, &replace("a", "30", "apart"));
    let second = work_of(scratch.ok(&["run", "resolver", &replace("a", "1", "second")]));
    assert_eq!(second.answer["worktree"]["conflicts"][0]["b"], first.id);
    let predicted = || -> Vec<Value> {
        let answer = scratch.ok(&["worktrees", "conflicts"]);
        answer["conflicts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["a"], it["b"], it["paths"]]))
            .collect()
    };
    assert_eq!(predicted(), [json!([first.id, second.id, ["a"]])]);

    scratch.write(apart.path.join("a"), lines(&[(1, "first"), (30, "apart")]));
    assert_eq!(
        predicted().last().unwrap(),
        &json!([apart.id, second.id, ["a"]]),
        "work that no review holds counts"
    );
    scratch.ok(&["worktrees", "discard", &apart.name]);
    scratch.ok(&["worktrees", "integrate", &first.name]);
    assert_eq!(predicted(), [json!([second.id, "main", ["a"]])]);

    assert_eq!(
        scratch.ok(&["worktrees", "update", &second.name])["update"]["conflicts"],
        json!(["a"])
    );
    assert_eq!(flags(&scratch.wait(&second.name)), [""; 0]);
    assert_eq!(predicted(), [] as [serde_json::Value; 0]);
    scratch.ok(&["worktrees", "integrate", &second.name]);
    assert_eq!(scratch.read("a"), lines(&[(1, "second\nfirst")]));
}

#[test]
fn attempts_are_compared_and_one_is_kept() {
    let scratch = project(&[]);
    test_with(&scratch, "test -e good");
    scratch.script_runtime("good", "echo 1 > good", "");
    scratch.script_runtime("bad", "seq 5 > bad", "");
    let answer = scratch.ok(&["run", "good,bad", "one goal"]);
    let [good, bad] = [0, 1].map(|number| work_of(answer["attempts"][number].clone()));

    let compared = scratch.ok(&["worktrees", "compare", &bad.name]);
    let columns = compared["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["agent"], it["tests"], it["added"]]));
    assert_eq!(
        Vec::from_iter(columns),
        [json!(["good", "passed", 1]), json!(["bad", "failed", 5])]
    );
    let between = scratch.ok(&["worktrees", "diff", &good.name, "--against", &bad.name]);
    assert_eq!(files(&json!({ "review": between })), ["deleted bad", "added good"]);

    assert_eq!(scratch.ok(&["worktrees", "keep", &good.name])["discarded"], json!([bad.name]));
    assert!(good.path.exists() && !bad.path.exists());
}

#[test]
fn a_failure_of_the_tests_reaches_the_agent() {
    let scratch = project(&[]);
    test_with(&scratch, "test -e good || { echo $((6 * 7)) is missing; false; }");
    scratch.script_runtime("mender", "case $1 in *'42 is missing'*) touch good;; esac", "");
    let work = work_of(scratch.json(&["run", "mender", "try"]).1);
    let fix = ["worktrees", "fix", &work.name];
    scratch.ok(&fix);
    assert_eq!(scratch.wait(&work.name)["review"]["tests"]["status"], "passed");
    scratch.fails(&fix, "NOTHING_TO_FIX");
}
