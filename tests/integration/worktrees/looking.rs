//! What a look remembers must never be stale, and it must leave nothing in the user's repository.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use super::*;
use crate::support::{eventually, text};

/// Returns lines such as `one two a`, with the names that `works` gives by position.
fn conflicts(shop: &Scratch, works: &[&Work]) -> Vec<String> {
    let name = |name: &Value| match works.iter().position(|work| *name == work.name) {
        Some(position) => position.to_string(),
        None => string(name),
    };
    let answer = shop.ok(&["worktrees", "conflicts"]);
    let line = |it: &Value| {
        format!("{} {} {}", name(&it["aName"]), name(&it["bName"]), string(&it["paths"][0]))
    };
    answer["conflicts"].as_array().unwrap().iter().map(line).collect()
}

fn row(shop: &Scratch, work: &Work) -> Value {
    let listed = shop.ok(&["worktrees", "list"]);
    listed["worktrees"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == work.name)
        .unwrap()
        .clone()
}

fn is_stale(shop: &Scratch, work: &Work) -> bool {
    row(shop, work)["reviewSummary"]["stale"] == true
}

/// Returns a function that lists the worktrees, and answers with the runs of git beyond the start's.
fn counting_git(shop: &mut Scratch) -> impl Fn(&Scratch) -> Vec<String> + use<> {
    let log = shop.top.join("git.log");
    before_each_git(shop, &format!(r#"printf '%s\n' "$*" >> '{}'"#, log.display()));
    move |shop| {
        shop.write(&log, "");
        shop.ok(&["worktrees", "list"]);
        let is_work =
            |line: &&str| !line.contains("--git-common-dir") && !line.contains(" config ");
        shop.read(&log).lines().filter(is_work).map(str::to_owned).collect()
    }
}

fn objects(shop: &Scratch) -> BTreeSet<PathBuf> {
    let files = walkdir::WalkDir::new(shop.store_dir().join("../objects")).into_iter().flatten();
    files.filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect()
}

#[test]
fn every_change_shows_at_once_and_no_change_runs_no_git() {
    let mut shop = project(&[("a", &lines(&[])), ("deep/b", "1\n"), (".gitignore", "target\n")]);
    let one =
        work(&shop, &format!("{}; mkdir target build; echo 1 > build/x", replace("a", "1", "one")));
    let two = work(&shop, &format!("{}; git commit -qam two", replace("a", "30", "two")));
    let runs = counting_git(&mut shop);
    let settled = |expected: &[&str]| {
        assert_eq!(conflicts(&shop, &[&one, &two]), expected);
        eventually("a list without git", || runs(&shop).is_empty().then_some(()));
        assert_eq!(conflicts(&shop, &[&one, &two]), expected);
    };
    settled(&[]);
    shop.write(one.path.join("target/built"), "1");
    assert_eq!(runs(&shop), [""; 0], "what git ignores is not read");

    for (path, was) in [("deep/b", Some("1\n")), ("deep/new", None), ("build/x", Some("1\n"))] {
        let file = shop.write(one.path.join(path), "2\n");
        assert!(is_stale(&shop, &one), "{path}");
        settled(&[]);
        was.map_or_else(|| fs::remove_file(&file), |was| fs::write(&file, was)).unwrap();
        assert!(!is_stale(&shop, &one), "{path}");
        settled(&[]);
    }
    shop.write(one.path.join("deep/notes"), "1\n");
    settled(&[]);
    assert!(is_stale(&shop, &one));
    shop.write(".git/info/exclude", shop.read(".git/info/exclude") + "notes\n");
    assert!(!is_stale(&shop, &one));
    settled(&[]);
    git_in(&shop, &one.path, &["add", "--force", "deep/notes"]);
    git_in(&shop, &one.path, &["commit", "-qm", "Notes"]);
    assert!(is_stale(&shop, &one), "a commit changes no file, but makes an ignored one count");

    shop.commit(&[("a", &lines(&[(30, "user")]))]);
    settled(&["1 main a"]);
    shop.write(".git/info/attributes", "a merge=union\n");
    settled(&[]);
    fs::remove_file(shop.store_dir().join("../info/attributes")).unwrap();
    shop.write(two.path.join("a"), lines(&[(1, "two"), (30, "two")]));
    settled(&["1 main a", "0 1 a"]);

    shop.git(&["branch", "-m", "main", "trunk"]);
    assert_eq!(conflicts(&shop, &[&one, &two]), [""; 0]);
    shop.git(&["branch", "-m", "trunk", "main"]);
    shop.git(&["pack-refs", "--all"]);
    assert_eq!(conflicts(&shop, &[&one, &two]), ["1 main a", "0 1 a"]);

    let moved = shop.top.join("moved");
    shop.git(&["worktree", "move", two.path.to_str().unwrap(), moved.to_str().unwrap()]);
    assert_eq!(conflicts(&shop, &[&one, &two]), ["1 main a", "0 1 a"]);
    fs::remove_dir_all(shop.store_dir().join("looked")).unwrap();
    assert_eq!(conflicts(&shop, &[&one, &two]), ["1 main a", "0 1 a"]);
    fs::remove_dir_all(moved).unwrap();
    assert_eq!(conflicts(&shop, &[&one, &two]), ["1 main a"], "its review still counts");
    assert_eq!(
        (&row(&shop, &two)["missing"], &row(&shop, &two)["diskBytes"]),
        (&json!(true), &json!(0))
    );
}

#[test]
fn among_many_only_the_changed_one_costs_and_the_quiet_ones_take_turns() {
    let mut shop = project(&[]);
    (0..250).for_each(|number| drop(shop.write(format!("src/{number}"), "1\n")));
    shop.git(&["add", "src"]);
    shop.commit(&[(".gitignore", "target\n")]);
    let line = |number| format!("echo {number}0 > src/{number}; mkdir target");
    let all = Vec::from_iter((0..21).map(|number| work(&shop, &line(number))));
    let (works, runs) = (Vec::from_iter(&all), counting_git(&mut shop));
    let settle = || eventually("a list without git", || runs(&shop).is_empty().then_some(()));
    settle();

    shop.write(all[3].path.join("src/3"), "edited\n");
    let changed = runs(&shop);
    let mut in_folders = changed.iter().filter(|line| line.contains("anvil-worktrees"));
    assert!(in_folders.all(|line| line.contains(&all[3].name)), "{changed:#?}");
    assert!(is_stale(&shop, &all[3]) && !changed.iter().any(|line| line.contains("merge-tree")));
    settle();

    // Six looks get round to all of them.
    shop.write(all[20].path.join("src/0"), "by hand\n");
    (0..5).for_each(|_| drop(conflicts(&shop, &works)));
    assert_eq!(conflicts(&shop, &works), ["0 20 src/0"]);
    settle();

    let before = row(&shop, &all[5])["diskBytes"].as_u64().unwrap();
    let fill = "head -c 1000000 /dev/urandom > target/built";
    assert!(
        shop.anvil(&["worktrees", "exec", &all[5].name, "--", "sh", "-c", fill]).status.success()
    );
    assert!(row(&shop, &all[5])["diskBytes"].as_u64().unwrap() > before + 900_000);
    shop.ok(&["sessions", "send", &all[6].name, "Now: echo turn > src/7"]);
    shop.wait(&all[6].name);
    assert_eq!(conflicts(&shop, &works), ["0 20 src/0", "6 7 src/7"]);

    shop.commit(&[("src/9", "user\n")]);
    let moved = runs(&shop);
    assert!(moved.len() < 15, "the target's move is a few runs for all: {moved:#?}");
    assert_eq!(conflicts(&shop, &works), ["9 main src/9", "0 20 src/0", "6 7 src/7"]);
}

#[test]
fn looking_adds_no_object_to_the_repository() {
    let shop = project(&[("a", &lines(&[])), ("b", "1\n")]);
    let one = work(&shop, &format!("{}; {}", replace("a", "1", "one"), replace("a", "30", "end")));
    shop.commit(&[("b", "2\n")]);
    let two = work(&shop, &replace("a", "1", "two"));
    shop.commit(&[("c", "1\n")]);
    shop.write(one.path.join("new"), "by hand\n");
    let before = objects(&shop);
    let (one, two) = (one.name.as_str(), two.name.as_str());
    let looks: [&[&str]; 9] = [
        &["worktrees", "list"],
        &["worktrees", "conflicts"],
        &["sessions", "show", one],
        &["worktrees", "diff", one, "--live"],
        &["worktrees", "diff", one, "--only", "a:2"],
        &["worktrees", "diff", one, "--against", two],
        &["worktrees", "compare", one, two],
        &["worktrees", "gc", "--dry-run"],
        &["worktrees", "gc"],
    ];
    for look in looks {
        shop.ok(look);
        assert_eq!(objects(&shop), before, "{look:?}");
    }
    assert!(text(&shop.anvil(&["worktrees", "diff", one, "--live"]).stdout).contains("+by hand"));

    // What only a look had seen is in the repository once a review holds it.
    shop.ok(&["worktrees", "harvest", one]);
    fs::remove_dir_all(shop.store_dir().join("looked")).unwrap();
    shop.git(&["fsck", "--full"]);
    shop.ok(&["worktrees", "integrate", one]);
    assert_eq!(shop.read("new"), "by hand\n");
}
