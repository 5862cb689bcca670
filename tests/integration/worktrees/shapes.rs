//! One session from its goal to its landing, over combinations of the shapes that repositories have.

use std::fs;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Alternates,
    Partial,
    Bare,
    Linked,
    /// Only `GIT_DIR` and `GIT_WORK_TREE` lead to it.
    Named,
    ConfiguredByVariables,
    TakenPrefix,
    Submodule,
    CheckoutHook,
    MovedStore,
    Filter,
    Crypt,
    Lfs,
    Signed,
}

use Shape::*;

pub(super) const LAYOUTS: [Shape; 3] = [Bare, Linked, Named];
pub(super) const NEED_ONLY_GIT: [Shape; 8] = [
    Alternates,
    Partial,
    ConfiguredByVariables,
    TakenPrefix,
    Submodule,
    CheckoutHook,
    MovedStore,
    Filter,
];

#[track_caller]
pub(super) fn shell(shop: &Scratch, line: &str) {
    let output = shop.command("sh").args(["-ec", line]).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}

/// Returns a project of these shapes, and what its tests must find because of them.
pub(super) fn build(shapes: &[Shape]) -> (Scratch, String) {
    let (mut shop, has) = (Scratch::new(), |shape| shapes.contains(&shape));
    shop.commit(&[("app/list", "old\n"), ("app/plan", "old\n")]);
    shop.commit(&[("app/list", &lines(&[]))]);
    shell(
        &shop,
        "git config --global uploadpack.allowFilter true; git config --global protocol.file.allow always",
    );
    shell(&shop, "cd ..; mv shop origin; git clone -q --shared origin lender");
    let mut clone = "git clone -q \"file://$PWD/origin\"".to_owned();
    clone += if has(Alternates) { " --reference lender" } else { "" };
    clone += if has(Partial) { " --filter=blob:none" } else { "" };
    fs::create_dir(&shop.repo).unwrap();
    if has(Bare) {
        shell(
            &shop,
            &format!("cd ..; {clone} --bare shop/.bare; cd shop; echo 'gitdir: ./.bare' > .git"),
        );
        shop.git(&["worktree", "add", "-q", "main", "main"]);
        shop.repo.push("main");
    } else if has(Linked) {
        shell(
            &shop,
            &format!(
                "cd ..; {clone} first; cd first; git switch -qc other; git worktree add -q ../shop main"
            ),
        );
    } else {
        shell(&shop, &format!("cd ..; {clone} shop"));
    }
    let mut tests = "grep -q first app/list".to_owned();
    let steps = [
        (TakenPrefix, "git branch anvil", ""),
        (
            Submodule,
            "git submodule add -q \"$HOME/../origin\" library",
            "test -s library/README.md",
        ),
        (
            Filter,
            "for way in clean smudge; do git config filter.rot.$way 'tr a-z n-za-m'; done; echo 'new filter=rot' >> .gitattributes",
            "",
        ),
        (
            Crypt,
            "git-crypt init; echo 'plan filter=git-crypt diff=git-crypt' >> .gitattributes; git add --renormalize .",
            "grep -q old app/plan",
        ),
        (
            Lfs,
            "git lfs install; echo '*.bin filter=lfs -text' >> .gitattributes; echo big > a.bin",
            "grep -q big a.bin",
        ),
        (
            CheckoutHook,
            "hook=$(git rev-parse --git-path hooks/post-checkout); echo 'touch hooked' > $hook; chmod +x $hook",
            "test -e hooked",
        ),
        (MovedStore, "mkdir ~/store; ln -s ~/store $(git rev-parse --git-common-dir)/anvil", ""),
        (
            Signed,
            "ssh-keygen -qt ed25519 -N '' -f ~/key; git config gpg.format ssh; git config user.signingKey ~/key; git config commit.gpgSign true",
            "",
        ),
    ];
    for (_, line, check) in steps.into_iter().filter(|(shape, ..)| has(*shape)) {
        shell(&shop, line);
        tests.extend((!check.is_empty()).then(|| format!(" && {check}")));
    }
    shell(&shop, "echo .anvil > .gitignore; git add -A; git commit -qm Shape");
    if has(ConfiguredByVariables) {
        let elsewhere = shop.top.join("gitconfig");
        fs::rename(shop.home.join(".gitconfig"), &elsewhere).unwrap();
        shop.set_env("GIT_CONFIG_GLOBAL", elsewhere.to_str().unwrap());
        for (name, value) in [("COUNT", "1"), ("KEY_0", "diff.noprefix"), ("VALUE_0", "true")] {
            shop.set_env(&format!("GIT_CONFIG_{name}"), value);
        }
    }
    if has(Named) {
        shell(&shop, "mv .git ../shop.git; git --git-dir ../shop.git config core.bare true");
        if has(Submodule) {
            shell(
                &shop,
                "echo 'gitdir: ../../shop.git/modules/library' > library/.git; git config -f ../shop.git/modules/library/config core.worktree $PWD/library",
            );
        }
        shop.set_env("GIT_DIR", "../shop.git");
        shop.set_env("GIT_WORK_TREE", ".");
    }
    (shop, tests)
}

/// Returns the files of the review, and what the landing left in the checkout.
fn story(shapes: &[Shape]) -> (Vec<String>, Vec<String>) {
    println!("{shapes:?}");
    let (shop, tests) = build(shapes);
    let row = format!(
        "[[runtime]]\nid = 'sh'\nenabled = true\nlaunch = {{ program = 'sh', args = ['-c', '{SHELL}', 'sh', '{{goal}}'] }}"
    );
    shop.write(".anvil/runtimes.toml", row);
    configure(&shop, &format!("commands.test = '{tests}'"));
    let start = if shapes.contains(&Bare) { ".." } else { "." };
    let anvil = |args: &[&str]| shop.ok(&[args, &["--project", start]].concat());
    let line = format!(
        "cd app; {}; echo more >> plan; git commit -qam Mine; echo new > new",
        replace("list", "1", "first")
    );
    let work = work_of(anvil(&["run", "sh", &line]));
    assert_eq!(work.answer["review"]["tests"]["status"], "passed", "{:#}", work.answer);
    shop.commit(&[("app/list", &lines(&[(15, "user")]))]);
    for command in ["discard", "restore", "integrate"] {
        anvil(&["worktrees", command, &work.name]);
    }
    assert_eq!(shop.git(&["status", "--porcelain", "--branch"]).lines().count(), 1);
    let stored = |object: &str| shop.git(&["cat-file", "-p", object]);
    assert_eq!(stored("HEAD").contains("SSH SIGNATURE"), shapes.contains(&Signed));
    assert_eq!(stored("HEAD:app/plan").contains("GITCRYPT"), shapes.contains(&Crypt));
    assert_eq!(stored("HEAD:app/new") == "arj", shapes.contains(&Filter));
    let landed = ["list", "plan", "new"].map(|name| shop.read(format!("app/{name}")));
    (files(&work.answer), landed.into())
}

pub(super) fn seed() -> u64 {
    std::env::var("ANVIL_TEST_SEED").map_or(1, |seed| seed.parse().unwrap())
}

/// Tosses a coin.
pub(super) fn draw(state: &mut u64) -> bool {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    *state >> 63 == 1
}

/// Tries each layout, and none, with a drawn half of `shapes` and then with the other half.
fn try_combinations(shapes: &[Shape]) {
    let (plain, mut state) = (story(&[]), seed());
    assert_eq!(plain.1, [&lines(&[(1, "first"), (15, "user")]), "old\nmore\n", "new\n"]);
    for layout in LAYOUTS.map(Some).into_iter().chain([None]) {
        let (one, other): (Vec<Shape>, _) = shapes.iter().partition(|_| draw(&mut state));
        for mut half in [one, other] {
            half.extend(layout);
            assert_eq!(story(&half), plain, "{half:?}");
        }
    }
}

#[test]
fn a_session_lands_as_in_a_plain_repository() {
    try_combinations(&NEED_ONLY_GIT);
}

#[test]
#[ignore = "needs git-crypt, git-lfs and ssh-keygen"]
fn so_it_does_with_encryption_large_files_and_signatures() {
    try_combinations(&[&NEED_ONLY_GIT[..], &[Crypt, Lfs, Signed]].concat());
}
