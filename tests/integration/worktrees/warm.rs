//! The user's build folders arrive in a worktree as copies of its own.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::shapes::shell;
use super::spares::spare_beside;
use super::*;
use crate::support::text;

fn with_modules(warm: &str) -> Scratch {
    let ignored = (".gitignore", "node_modules/\nbuild/\n.venv/\n");
    let shop = project(&[ignored, ("packages/own/index.js", "own\n")]);
    for name in ["same", "edited", "removed", "touched"] {
        shop.write(format!("node_modules/{name}/index.js"), "one\n");
    }
    configure(&shop, &format!("worktree.warm = {warm}"));
    shop
}

#[test]
fn no_write_to_a_warm_folder_reaches_the_checkout_or_another_worktree() {
    let shop = with_modules("['node_modules', 'packages/*/build']");
    shop.write("packages/own/build/out", "built\n");
    shell(
        &shop,
        r#"top=$PWD; cd node_modules; ln -s ../packages/own near; ln -s "$top/packages/own" far
        ln -s "$top" ~/alias; ln -s ~/alias/node_modules/same round; ln -s ../.. above; ln -s ../.git git
        mkdir .bin; echo "echo more >> $top/packages/own/index.js" > .bin/tool; mkfifo pipe"#,
    );
    let line = "cd node_modules; test ! -e above -a ! -e git; sh .bin/tool
        for it in near far round same; do echo more >> $it/index.js; done; echo more >> ../packages/own/build/out";
    let cold = work(&shop, line);
    spare_beside(&shop, &cold).unwrap();
    for it in [&work(&shop, line), &cold] {
        assert_eq!(files(&it.answer), ["modified packages/own/index.js"]);
        assert_eq!(shop.read(it.path.join("packages/own/index.js")), "own\nmore\nmore\nmore\n");
        assert_eq!(shop.read(it.path.join("node_modules/same/index.js")), "one\nmore\nmore\n");
        assert_eq!(shop.read(it.path.join("packages/own/build/out")), "built\nmore\n");
    }
    let own = ["packages/own/index.js", "node_modules/same/index.js", "packages/own/build/out"];
    assert_eq!(own.map(|path| shop.read(path)), ["own\n", "one\n", "built\n"]);
}

#[test]
fn the_copy_in_the_spare_is_brought_up_to_date() {
    let shop = with_modules("['node_modules']");
    let ahead = spare_beside(&shop, &work(&shop, "true")).unwrap().join("warm/node_modules");
    let same = fs::File::open(ahead.join("same/index.js")).unwrap();
    let quietly = "quietly() { cp -p $1 ~/then; echo two > $1; touch -r ~/then $1; }";
    let user = "cd node_modules; quietly edited/index.js; rm -r removed; echo new > new";
    let stranger = format!("cd '{}'; quietly touched/index.js; touch stray", ahead.display());
    shell(&shop, &format!("{quietly}; {user}; {stranger}"));
    let modules = work(&shop, "true").path.join("node_modules");
    shell(&shop, &format!("diff -r node_modules '{}'", modules.display()));
    let arrived = modules.join("same/index.js").metadata().unwrap();
    assert_eq!(arrived.ino(), same.metadata().unwrap().ino());
}

#[test]
fn a_warm_folder_is_in_no_review_and_a_discard_neither_keeps_nor_mourns_it() {
    let shop = with_modules("['node_modules']");
    let busy = work(&shop, "cd node_modules; echo two > same/index.js; touch $(seq 30)");
    assert_eq!(shop.ok(&["worktrees", "discard", &busy.name])["warnings"], json!([]));
    assert!(!shop.store_dir().join("set-aside").join(&busy.name).exists());
    shop.ok(&["worktrees", "restore", &busy.name]);
    assert_eq!(shop.read(busy.path.join("node_modules/same/index.js")), "one\n");

    let careless = work(&shop, "rm .gitignore; touch node_modules/mine");
    assert_eq!(files(&careless.answer), ["deleted .gitignore", "added node_modules/mine"]);
}

#[test]
fn a_folder_that_cannot_be_warm_is_named_with_the_reason() {
    let shop = with_modules("['packages', 'notes', '.venv', 'build', 'absent']");
    for file in ["notes/today", ".venv/pyvenv.cfg", "build/CMakeCache.txt"] {
        shop.write(file, "");
    }
    let work = work(&shop, "test ! -e notes -a ! -e .venv -a ! -e build");
    let bound = "it names your checkout, so its tools would write there";
    let reasons = [
        (".venv", bound),
        ("build", bound),
        ("notes", "git does not ignore it"),
        ("packages", "git tracks files there"),
    ];
    let notice = |(name, why)| format!("It starts without your {name}, which `warm` names: {why}.");
    assert_eq!(shop.observations(&work.name), reasons.map(notice));
    assert_eq!(work.answer["ok"], true);
    configure(&shop, "worktree.warm = ['../home']");
    shop.fails(&["run", "sh", "true"], "INVALID_COPY_GLOB");
}

fn main_saying(word: &str) -> String {
    format!(r#"fn main() {{ println!("{word} {{}}", outer::WORD) }}"#)
}

fn crate_with_dependencies() -> Scratch {
    let package =
        |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    let shop = project(&[
        (".gitignore", "target/\nCargo.lock\n"),
        ("src/main.rs", &main_saying("committed")),
    ]);
    // A dependency from git is kept as one from a registry is, and needs no network.
    let library = shop.top.join("library");
    let members = [
        ("outer/Cargo.toml", package("outer") + "[dependencies]\ninner.path = '../inner'"),
        ("outer/src/lib.rs", "pub use inner::WORD;".into()),
        ("inner/Cargo.toml", package("inner")),
        ("inner/src/lib.rs", r#"include!(concat!(env!("OUT_DIR"), "/word.rs"));"#.into()),
        ("inner/build.rs", r#"fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/word.rs", "pub const WORD: u8 = 7;").unwrap() }"#.into()),
    ];
    members.iter().for_each(|(path, text)| drop(shop.write(library.join(path), text)));
    shell(&shop, "cd ../library; git init -q; git add -A; git commit -qm Start");
    let dependency = format!("[dependencies]\nouter.git = 'file://{}'", library.display());
    shop.commit(&[("Cargo.toml", &(package("shop") + &dependency))]);
    configure(&shop, "worktree.warm = ['target']");
    shop
}

/// Returns the crates that `cargo run` has compiled, and what the program printed.
fn cargo_run(shop: &Scratch, folder: &Path) -> String {
    let cargo = Path::new(env!("CARGO"));
    let mut run = shop.command(cargo);
    let run = run.arg("run").env("RUSTC", cargo.with_file_name("rustc")).current_dir(folder);
    let output = run.output().unwrap();
    let said = text(&output.stderr);
    let compiled = said.lines().filter_map(|it| it.trim().strip_prefix("Compiling "));
    let names = Vec::from_iter(compiled.filter_map(|it| it.split(' ').next())).join(" ");
    assert!(output.status.success(), "{said}");
    format!("{names}: {}", text(&output.stdout).trim())
}

#[test]
#[ignore = "needs bubblewrap"]
fn under_bubblewrap_cargo_keeps_the_dependencies_and_sees_no_token() {
    let shop = crate_with_dependencies();
    assert_eq!(cargo_run(&shop, &shop.repo), "inner outer shop: committed 7");
    shop.commit(&[("Cargo.lock", &shop.read("Cargo.lock"))]);
    shop.write(shop.home.join(".cargo/credentials.toml"), "");
    let tools = Path::new(env!("CARGO")).parent().unwrap();
    let script = format!(
        "PATH={}:$PATH cargo run --offline 2>&1 | grep -o 'Compiling [a-z]*\\|^committed.*\\|^error.*'
        cd $CARGO_HOME; touch new git/new; ls credentials.toml 2> /dev/null; true",
        tools.display()
    );
    let keys =
        format!("sandbox = {{ backend = 'bubblewrap', read = [{:?}] }}", tools.parent().unwrap());
    shop.script_runtime("builder", &script, &keys);
    let name = shop.start("builder", "build").0;
    shop.wait(&name);
    assert_eq!(shop.observations(&name), ["Compiling shop", "committed 7"]);
    assert!(["new", "git/new"].iter().all(|it| !shop.home.join(".cargo").join(it).exists()));
}

#[test]
fn cargo_keeps_the_dependencies_and_takes_nothing_of_the_users_for_fresh() {
    let shop = crate_with_dependencies();
    let run_in = |folder: &Path| cargo_run(&shop, folder);
    shop.write("src/main.rs", main_saying("draft"));
    assert_eq!(run_in(&shop.repo), "inner outer shop: draft 7");
    let cold = work(&shop, "true");
    assert_eq!(run_in(&cold.path), "shop: committed 7");

    // All of this is built later than the spare's sources were written.
    spare_beside(&shop, &cold).unwrap();
    fs::remove_dir_all(shop.repo.join("target")).unwrap();
    assert_eq!(run_in(&shop.repo), "inner outer shop: draft 7");
    assert_eq!(run_in(&work(&shop, "true").path), "shop: committed 7");
}

#[test]
#[ignore = "needs root, a loop device and mkfs.btrfs"]
fn where_the_disk_can_share_blocks_a_warm_folder_takes_no_room() {
    struct Mounted<'a>(&'a Scratch);
    impl Drop for Mounted<'_> {
        fn drop(&mut self) {
            let _ = self.0.command("umount").args(["--lazy", "../disk"]).status();
        }
    }
    let shop = with_modules("['build']");
    shell(
        &shop,
        "cd ..; truncate -s 512M image; mkfs.btrfs -q image; mkdir disk; mount -o loop image disk",
    );
    let _mounted = Mounted(&shop);
    shell(
        &shop,
        "cp -a . ../disk/shop; cd ../disk/shop; mkdir build; head -c 64M /dev/urandom > build/big",
    );
    let free = || {
        shell(&shop, "sync -f ../disk");
        let disk = rustix::fs::statvfs(shop.top.join("disk")).unwrap();
        disk.f_bavail * disk.f_frsize
    };
    let before = free();
    let work =
        work_of(shop.ok(&["run", "sh", "echo more >> build/big", "--project", "../disk/shop"]));
    let copies = [work.path.clone(), spare_beside(&shop, &work).unwrap().join("warm")];
    let size = |top: &Path| top.join("build/big").metadata().unwrap().len();
    assert_eq!(copies.map(|it| size(&it)), [(64 << 20) + 5, 64 << 20]);
    assert_eq!(size(&shop.top.join("disk/shop")), 64 << 20);
    assert!(before.saturating_sub(free()) < 32 << 20);
}
