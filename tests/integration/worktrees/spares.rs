//! A worktree that comes from the spare is what a cold checkout would be.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use super::shapes::{LAYOUTS, NEED_ONLY_GIT, Shape, build, draw, seed, shell};
use super::*;
use crate::support::{ANVIL, eventually, kill, text};

const ON: &str = "worktree.spare = true";

fn spares_in(parent: &Path) -> Vec<PathBuf> {
    let all = parent.read_dir().into_iter().flatten().map(|it| it.unwrap());
    let spares = all.filter(|it| it.file_name().to_string_lossy().starts_with(".spare"));
    spares.map(|it| it.path()).collect()
}

/// Waits until none is being made, and returns the one beside `work`.
pub(super) fn spare_beside(shop: &Scratch, work: &Work) -> Option<PathBuf> {
    eventually("the spare", || shop.hidden_commands(&["__spare"]).is_empty().then_some(()));
    let mut spares = spares_in(work.path.parent().unwrap());
    assert!(spares.len() <= 1, "{spares:?}");
    spares.pop()
}

/// Keeps the spare's files open, so that no new folder can pass for them.
struct Watched(fs::File);

impl Watched {
    fn of(spare: &Path) -> Self {
        Self(fs::File::open(spare.join("files")).unwrap())
    }

    fn became(&self, folder: &Path) -> bool {
        self.0.metadata().unwrap().ino() == folder.metadata().unwrap().ino()
    }
}

/// Returns the mode and the bytes of everything in a worktree, and what git says of it.
fn contents(shop: &Scratch, top: &Path) -> BTreeMap<PathBuf, (u32, String)> {
    let entries =
        walkdir::WalkDir::new(top).into_iter().filter_entry(|it| it.file_name() != ".git");
    let describe = |entry: walkdir::DirEntry| {
        let link = fs::read_link(entry.path()).map(|it| it.display().to_string().into_bytes());
        let bytes = link.or_else(|_| fs::read(entry.path())).unwrap_or_default();
        let path = entry.path().strip_prefix(top).unwrap().to_owned();
        (path, (entry.metadata().unwrap().mode(), bytes.escape_ascii().to_string()))
    };
    let mut git = shop.command("sh");
    git.args(["-ec", "unset GIT_DIR GIT_WORK_TREE; git ls-files -st; git status --porcelain"]);
    let said = git.current_dir(top).output().unwrap();
    assert!(said.status.success(), "{said:?}");
    entries
        .map(Result::unwrap)
        .map(describe)
        .chain([(".git".into(), (0, text(&said.stdout)))])
        .collect()
}

/// What happens between the making of a spare and the next start, and whether the spare still serves.
/// `$SPARE` holds its files.
const EVENTS: [(&str, bool); 19] = [
    ("true", true),
    ("echo more >> app/list; git rm -q app/plan; echo new > app/new; commit", true),
    (
        "chmod +x app/list; git rm -rq docs; ln -s app docs; rm link; mkdir link; echo a > link/a; commit",
        true,
    ),
    ("git reset -q --hard HEAD^", true),
    ("git rm -rq keyed; commit", true),
    ("echo other > ~/key.txt", true),
    (
        "test -d library || exit 0; (unset GIT_DIR GIT_WORK_TREE; git -C library checkout -q HEAD^); commit",
        true,
    ),
    ("echo 'list text eol=crlf' > app/.gitattributes; commit", false),
    ("echo 'list text eol=crlf' > $(git rev-parse --git-common-dir)/info/attributes", false),
    ("mkdir -p ~/.config/git; echo 'list text eol=crlf' > ~/.config/git/attributes", false),
    ("git config core.autocrlf true", false),
    ("git config --remove-section filter.key", false),
    ("git sparse-checkout set app keyed", false),
    (
        "printf '[core]\\nsymlinks = false' > ~/more; git config 'includeIf.onbranch:anvil*/**.path' ~/more; git config 'includeIf.onbranch:anvil*.path' ~/more",
        false,
    ),
    ("cd $SPARE/app; cp -p plan ~/plan; echo odd > plan; touch -r ~/plan plan", false),
    ("echo stray > $SPARE/docs/deep/.anvil", false),
    ("rm $SPARE/docs/deep/guide", false),
    ("chmod 600 $SPARE/app/list", false),
    ("rm -r $SPARE", false),
];

fn compare_with_cold(shapes: &[Shape], (event, serves): (&str, bool)) {
    println!("{shapes:?}, then {event}");
    let (shop, _) = build(shapes);
    let run = |line: &str, spare: &Path| {
        let commit = "commit() { git add -A; git commit -qm Change; }";
        shell(&shop, &format!("{commit}; SPARE='{}/files'; {line}", spare.display()));
    };
    let more = "mkdir -p docs/deep keyed; echo guide > docs/deep/guide; ln -s app/list link
        echo first > ~/key.txt; echo text > keyed/file; echo 'keyed/* filter=key' >> .gitattributes
        git config filter.key.smudge 'cat ~/key.txt -'; git config filter.key.clean 'tail -n 1'
        commit; echo last > docs/last; commit";
    run(more, Path::new(""));
    let row = "[[runtime]]\nid = 'idle'\nenabled = true\nlaunch.program = 'true'";
    shop.write(".anvil/runtimes.toml", row);
    let start = || work_of(shop.ok(&["run", "idle", "wait"]));
    configure(&shop, ON);
    let spare = spare_beside(&shop, &start()).unwrap();
    let watched = Watched::of(&spare);
    run(event, &spare);
    let fast = start();
    assert_eq!(watched.became(&fast.path), serves);
    configure(&shop, "worktree.spare = false");
    let cold = start();
    assert_eq!(contents(&shop, &fast.path), contents(&shop, &cold.path));
    assert_eq!(files(&fast.answer), files(&cold.answer));
}

/// Tries each of `events` on a drawn layout with a drawn half of `shapes`.
fn try_events(shapes: &[Shape], events: &[(&str, bool)]) {
    let mut state = seed();
    for event in events {
        let mut drawn = Vec::from_iter(shapes.iter().copied().filter(|_| draw(&mut state)));
        drawn.extend(LAYOUTS.into_iter().find(|_| draw(&mut state) && draw(&mut state)));
        compare_with_cold(&drawn, *event);
    }
}

#[test]
fn in_all_shapes_a_spare_follows_the_base_and_the_filters() {
    try_events(&NEED_ONLY_GIT, &EVENTS[..7]);
}

#[test]
fn a_spare_follows_a_commit_that_removes_nothing() {
    let event = "echo more >> docs/deep/guide; chmod +x app/list; ln -sf list app/plan; rm link; echo a > link
        mkdir -p new/deep; echo new > 'new/deep/*'; echo new > :odd; echo new > ./-x; commit";
    compare_with_cold(&[], (event, true));
    try_events(&NEED_ONLY_GIT, &[(event, true)]);
}

#[test]
fn in_all_shapes_a_spare_is_passed_over_once_git_would_write_other_files() {
    try_events(&NEED_ONLY_GIT, &EVENTS[7..14]);
}

#[test]
fn in_all_shapes_a_spare_is_passed_over_once_it_is_touched() {
    try_events(&NEED_ONLY_GIT, &EVENTS[14..]);
}

#[test]
#[ignore = "needs git-crypt and git-lfs"]
fn a_spare_follows_encryption_and_large_files() {
    for event in
        [EVENTS[0], EVENTS[1], ("git-crypt lock", false), ("git lfs install --skip-smudge", false)]
    {
        compare_with_cold(&[Shape::Crypt, Shape::Lfs], event);
    }
}

/// Returns a project with one session, and the spare that it left.
fn with_spare() -> (Scratch, Work, PathBuf) {
    let shop = project(&[("app/list", "old\n"), ("docs/guide", "guide\n")]);
    configure(&shop, ON);
    let first = work(&shop, "echo first > first");
    let spare = spare_beside(&shop, &first).unwrap();
    (shop, first, spare)
}

#[test]
fn a_sparse_checkout_has_a_spare_until_its_patterns_change() {
    let shop = project(&[("app/list", "old\n"), ("docs/guide", "guide\n")]);
    shop.git(&["sparse-checkout", "set", "app"]);
    configure(&shop, ON);
    let mut last = work(&shop, "true");
    for (folder, lacks, serves) in [("app", "docs", true), ("docs", "app", false)] {
        let watched = Watched::of(&spare_beside(&shop, &last).unwrap());
        shop.git(&["sparse-checkout", "set", folder]);
        last = work(&shop, "true");
        assert_eq!(watched.became(&last.path), serves);
        assert!(last.path.join(folder).exists() && !last.path.join(lacks).exists());
        assert_eq!(files(&last.answer), [""; 0]);
    }
}

#[test]
fn another_umask_gets_its_own_modes() {
    let (shop, ..) = with_spare();
    shell(&shop, &format!("umask 027; '{ANVIL}' run sh true"));
    let file = shop.top.join("shop.anvil-worktrees/true/app/list");
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o640);
}

#[test]
fn a_session_from_the_spare_is_set_up_reviewed_restored_and_landed_like_any_other() {
    let (shop, _, spare) = with_spare();
    assert_eq!(shop.git(&["worktree", "list"]).lines().count(), 2);
    assert_eq!(shop.git(&["branch"]).lines().count(), 2);
    let log = shop.top.join("log");
    executable(&shop, ".git/hooks/post-checkout", &format!("pwd >> '{}'", log.display()));
    shop.write(".env", "A=1");
    configure(
        &shop,
        &format!("{ON}\nworktree.copy = ['.env']\nworktree.setup = 'pwd >> {}'", log.display()),
    );
    let watched = Watched::of(&spare);
    let second = work(&shop, "test -s .env; echo new > app/list");
    assert!(watched.became(&second.path) && spare_beside(&shop, &second).is_some());
    assert_eq!(shop.read(&log), format!("{}\n", second.path.display()).repeat(2));
    assert_eq!(files(&second.answer), ["modified app/list"]);
    assert_eq!(shop.ok(&["worktrees", "discard", &second.name])["warnings"], serde_json::json!([]));
    for command in ["restore", "integrate"] {
        shop.ok(&["worktrees", command, &second.name]);
    }
    assert_eq!(shop.read("app/list"), "new\n");
}

#[test]
fn only_a_repository_with_many_files_gets_one_unasked() {
    let shop = project(&[]);
    assert_eq!(spare_beside(&shop, &work(&shop, "true")), None);
    (0..2000).for_each(|number| drop(shop.write(format!("many/{number}"), "")));
    shell(&shop, "git add many; git commit -qm Many");
    assert!(spare_beside(&shop, &work(&shop, "true")).is_some());
}

#[test]
fn gc_shows_and_removes_it_and_so_does_the_switch() {
    let (shop, first, spare) = with_spare();
    let planned = shop.ok(&["worktrees", "gc", "--dry-run"])["spare"].clone();
    assert_eq!(planned["path"], spare.to_str().unwrap());
    assert!(planned["diskBytes"].as_u64() > Some(0) && spare.exists(), "{planned}");
    let said = text(&shop.anvil(&["worktrees", "gc"]).stdout);
    assert!(said.lines().any(|it| it.starts_with("(spare)") && it.contains("removed")), "{said}");
    assert_eq!(spare_beside(&shop, &first), None);
    assert!(shop.ok(&["worktrees", "gc"])["spare"].is_null());

    let watched = Watched::of(&spare_beside(&shop, &work(&shop, "true")).unwrap());
    configure(&shop, "worktree.spare = false");
    assert!(!watched.became(&work(&shop, "true").path));
    assert_eq!(spare_beside(&shop, &first), None);
}

#[test]
fn of_starts_at_once_one_gets_it() {
    let (shop, first, spare) = with_spare();
    let watched = Watched::of(&spare);
    let all = std::thread::scope(|scope| {
        let shop = &shop;
        let starts =
            ["a", "b", "c"].map(|it| scope.spawn(move || work(shop, &format!("touch {it}"))));
        starts.map(|start| start.join().unwrap())
    });
    assert_eq!(all.iter().filter(|work| watched.became(&work.path)).count(), 1);
    assert_eq!(all.map(|work| files(&work.answer)), [["added a"], ["added b"], ["added c"]]);
    assert!(spare_beside(&shop, &first).is_some());
}

/// Returns a project whose first spare has its files, and is held there while `hold` exists.
fn held_up() -> (Scratch, Work, PathBuf) {
    let mut shop = project(&[("app/list", "old\n")]);
    let (hold, held) = (shop.write(shop.top.join("hold"), ""), shop.top.join("held"));
    let wait = format!(
        "touch '{}'; while [ -e '{}' ]; do sleep 0.1; done",
        held.display(),
        hold.display()
    );
    before_each_git(&mut shop, &format!("case \"$*\" in *.spare-*check-attr*) {wait};; esac"));
    configure(&shop, ON);
    let first = work(&shop, "touch first");
    eventually("the checkout of the spare", || held.exists().then_some(()));
    (shop, first, hold)
}

#[test]
fn nobody_waits_for_one_that_is_being_made_and_a_killed_one_is_cleared_away() {
    let (shop, first, hold) = held_up();
    assert_eq!(files(&work(&shop, "echo new > app/list").answer), ["modified app/list"]);
    assert_eq!(shop.ok(&["worktrees", "gc"])["spare"]["removed"], false);
    shop.hidden_commands(&["__spare"]).into_iter().for_each(kill);
    fs::remove_file(hold).unwrap();
    let half = spare_beside(&shop, &first).unwrap();
    let watched = Watched::of(&half);
    assert!(!watched.became(&work(&shop, "true").path));
    assert_ne!(spare_beside(&shop, &first).unwrap(), half);
}

#[test]
fn a_start_that_is_killed_as_it_takes_it_leaves_nothing_to_mend() {
    let mut shop = project(&[("app/list", "old\n")]);
    let entry = shop.repo.join(".git/worktrees/true/HEAD");
    let kill = format!("until [ -e '{}' ]; do sleep 0.05; done; kill -9 $PPID", entry.display());
    before_each_git(
        &mut shop,
        &format!(r#"case "$*" in *"restore --staged"*) {kill}; exit 1;; esac"#),
    );
    configure(&shop, ON);
    let spare = spare_beside(&shop, &work(&shop, "touch first")).unwrap();
    shop.commit(&[("app/list", "new\n")]);
    assert_eq!(shop.anvil(&["run", "sh", "true"]).status.code(), None);
    shop.ok(&["sessions", "send", "true", "cp app/list seen"]);
    let again = work_of(shop.wait("true"));
    assert_eq!(files(&again.answer), ["added seen"]);
    assert_eq!(shop.read(again.path.join("seen")), "new\n");
    assert!(spare_beside(&shop, &work(&shop, "touch last")).is_some() && !spare.exists());
}

#[test]
fn one_that_is_edited_while_it_is_made_is_given_up() {
    let (shop, first, hold) = held_up();
    shop.write(spares_in(first.path.parent().unwrap())[0].join("files/app/list"), "odd\n");
    fs::remove_file(hold).unwrap();
    assert_eq!(spare_beside(&shop, &first), None);
}

#[test]
fn a_sparse_one_gets_no_new_file_outside_its_patterns() {
    let shop = project(&[("app/list", "old\n"), ("docs/guide", "guide\n")]);
    shop.git(&["sparse-checkout", "set", "app"]);
    configure(&shop, ON);
    let watched = Watched::of(&spare_beside(&shop, &work(&shop, "true")).unwrap());
    shell(
        &shop,
        "mkdir far; echo new | tee far/file > app/list; git add --sparse .; git commit -qm Far",
    );
    let next = work(&shop, "true");
    assert!(watched.became(&next.path) && !next.path.join("far").exists());
    assert_eq!(shop.read(next.path.join("app/list")), "new\n");
}

#[test]
fn a_copy_of_the_repository_leaves_it_alone_and_a_moved_one_clears_it_away() {
    let (mut shop, _, spare) = with_spare();
    shell(&shop, "cp -a . ../copy");
    let copied = work_of(shop.ok(&["run", "sh", "true", "--project", "../copy"]));
    assert!(spare_beside(&shop, &copied).is_some() && spare.join("files/app/list").exists());

    shell(&shop, "cd ..; mv shop store");
    shop.repo.set_file_name("store");
    assert!(spare_beside(&shop, &work(&shop, "true")).is_some() && !spare.exists());
}
