//! The patch review: what in a diff deserves a second look. No model is asked.

use std::path::{Component, Path};
use std::sync::LazyLock;

use regex::Regex;

use super::diff::{self, Texts};
use super::{context, names, on_every_core};
use crate::base::Result;
use crate::base::redact::is_secret_file;
use crate::base::text::{count, is_hidden};
use crate::git::hunks::{self, Span};
use crate::git::{Blobs, Renames, Repository};
use crate::worktrees::api::{
    ChangeStatus, FileChange, FileKind, FlagCode, LineKind, ReviewFlag, Trees, disk_size,
};

const LARGE_FILE: u64 = 1 << 20;

static DECLARES_TEST: LazyLock<Regex> = LazyLock::new(|| {
    let start = r#"#\[([a-z_]+::)?(rs)?test[\](]|(async )?def test|func Test|@Test|\[(Fact|Test|Theory)\]|(it|test)(\.[a-z]+)?[ (]["'`]|TEST(_F|_P)?\("#;
    Regex::new(&format!(r"^[ \t]*({start})")).expect("a valid pattern")
});

static SKIPS_TEST: LazyLock<Regex> = LazyLock::new(|| {
    let anywhere = r"#\[ignore|pytest\.(mark\.)?(skip|xfail)|unittest\.(skip|expectedFailure)|\.skipTest\(|@Disabled|@Ignore|\[Ignore|GTEST_SKIP|markTestSkipped";
    let word = r#"(it|test|describe|context)\.(skip|only|todo)[(.]|(xit|xtest|xdescribe|fdescribe)[ (]["'`]|t\.Skip(f|Now)?\("#;
    Regex::new(&format!(r"{anywhere}|(?-u:\b)({word})")).expect("a valid pattern")
});

/// Compiles the patterns in the background, for an [`inspect`] that has yet to wait for git.
pub fn warm_up() {
    std::thread::spawn(|| {
        LazyLock::force(&DECLARES_TEST);
        LazyLock::force(&SKIPS_TEST);
        (names::is_generated(""), names::sensitive(""), names::is_test(""))
    });
}

/// Returns the files that differ and their flags, the gravest first.
pub fn inspect(
    repository: &Repository,
    trees: &Trees,
    finds_secret: &(dyn Fn(&str) -> bool + Sync),
) -> Result<(Vec<FileChange>, Vec<ReviewFlag>)> {
    let blobs = Blobs::of(repository);
    let changes = repository.changes(&trees.old, &trees.new, Renames::Find)?;
    let inspected = on_every_core(changes, |change| {
        let ((file, texts), mut flags) = (diff::describe(&blobs, &change)?, Vec::new());
        let mut raise = |code, line, message: &str| {
            flags.push(ReviewFlag {
                code,
                path: file.path.clone(),
                line,
                message: message.to_owned(),
            });
        };
        inspect_file(&file, &texts, &mut raise);
        inspect_lines(&file, &texts, finds_secret, &mut raise);
        Ok((file, flags))
    });
    let (files, flags): (Vec<_>, Vec<_>) = inspected.into_iter().collect::<Result<_>>()?;
    let mut flags = flags.concat();
    flags.sort_by_key(|flag| flag.code);
    Ok((files, flags))
}

fn inspect_file(
    file: &FileChange,
    texts: &Texts,
    raise: &mut impl FnMut(FlagCode, Option<u32>, &str),
) {
    if let Some((code, message)) =
        file.old_path.iter().chain([&file.path]).find_map(|it| names::sensitive(it))
    {
        raise(code, None, message);
    }
    if file.path.chars().any(is_hidden) {
        raise(FlagCode::InvisibleCharacters, None, "has an invisible character in its name");
    }
    if file.old_path.as_deref().is_some_and(names::is_test) && !names::is_test(&file.path) {
        raise(FlagCode::TestsDeleted, None, "was a test, and no longer has a test's name");
    }
    let Some(new) = &file.new else { return };
    if is_secret_file(&file.path) {
        raise(FlagCode::Secret, None, "is a kind of file that holds secrets");
    }
    if file.encrypted && !texts.is_sealed {
        raise(FlagCode::Secret, None, "was encrypted, and would be committed in clear");
    }
    if new.bytes > LARGE_FILE {
        raise(FlagCode::LargeFile, None, &format!("is {}", disk_size(new.bytes)));
    }
    if file.binary {
        raise(FlagCode::BinaryFile, None, "is binary, so its change cannot be read");
    }
    if new.kind == FileKind::Symlink
        && points_outside(&file.path, &String::from_utf8_lossy(&texts.new))
    {
        raise(FlagCode::SymlinkOutside, None, "is a symlink that leaves the repository");
    }
}

fn inspect_lines(
    file: &FileChange,
    texts: &Texts,
    finds_secret: &dyn Fn(&str) -> bool,
    raise: &mut impl FnMut(FlagCode, Option<u32>, &str),
) {
    let (added, removed) = (changed(texts, LineKind::Added), changed(texts, LineKind::Removed));
    let first =
        |test: &dyn Fn(&str) -> bool| added.iter().find(|(_, line)| test(line)).map(|line| line.0);
    let matching = |lines: &[(u32, String)], pattern: &Regex| {
        lines.iter().filter(|(_, line)| pattern.is_match(line)).count()
    };
    // Together, since a key spans lines.
    if !texts.is_sealed
        && finds_secret(&added.iter().map(|(_, line)| line.as_str()).collect::<String>())
    {
        raise(FlagCode::Secret, first(finds_secret), "adds what looks like a secret");
    }
    let invisible = |character| is_hidden(character) && !matches!(character, '\t' | '\u{c}');
    let hiding = added.iter().find_map(|(number, line)| {
        let line = if *number == 1 { line.trim_start_matches('\u{feff}') } else { line };
        Some((*number, line.trim_end_matches(['\r', '\n']).chars().find(|it| invisible(*it))?))
    });
    if let Some((line, character)) = hiding {
        let message = format!("adds the invisible character U+{:04X}", u32::from(character));
        raise(FlagCode::InvisibleCharacters, Some(line), &message);
    }
    if let Some(line) = first(&|line| line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> "))
    {
        raise(FlagCode::ConflictMarkers, Some(line), "has conflict markers");
    }
    if let Some(line) = first(&|line| line.starts_with(context::MARKER)) {
        raise(
            FlagCode::ContextDamaged,
            Some(line),
            "holds Anvil's context, whose markers were damaged or moved",
        );
    }
    if matching(&added, &SKIPS_TEST) > matching(&removed, &SKIPS_TEST) {
        raise(FlagCode::TestsSkipped, first(&|line| SKIPS_TEST.is_match(line)), "skips a test");
    }
    let lost = matching(&removed, &DECLARES_TEST).saturating_sub(matching(&added, &DECLARES_TEST));
    if lost > 0 {
        raise(FlagCode::TestsDeleted, None, &format!("loses {}", count(lost, "test")));
    } else if file.status == ChangeStatus::Deleted && names::is_test(&file.path) {
        raise(FlagCode::TestsDeleted, None, "is a test file, and is deleted");
    }
}

/// Returns the added or the removed lines with their numbers.
fn changed(texts: &Texts, wanted: LineKind) -> Vec<(u32, String)> {
    let is_added = wanted == LineKind::Added;
    let lines = hunks::lines(if is_added { &texts.new } else { &texts.old });
    let steps = texts.spans.iter().flat_map(Span::walk).filter(|step| step.0 == wanted);
    let positions = steps.map(|(_, old, new)| if is_added { new } else { old });
    positions
        .map(|at| (diff::number(at + 1), String::from_utf8_lossy(lines[at]).into_owned()))
        .collect()
}

fn points_outside(link: &str, target: &str) -> bool {
    let folders = Path::new(link).components().count() - 1;
    let depth = Path::new(target).components().try_fold(folders, |depth, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    });
    depth.is_none()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::ObjectId;
    use crate::git::fixture::Fixture;

    fn flags(fixture: &Fixture, files: &[(&str, &str)]) -> Vec<String> {
        let trees = Trees {
            old: ObjectId::new(fixture.git(&["rev-parse", "HEAD"])),
            new: fixture.commit(files),
        };
        let (_, flags) =
            inspect(&fixture.repository, &trees, &|text| text.contains("hunter2")).unwrap();
        let line = |flag: &ReviewFlag| flag.line.map(|line| format!(":{line}")).unwrap_or_default();
        flags.iter().map(|flag| format!("{} {}{}", flag.code, flag.path, line(flag))).collect()
    }

    #[test]
    fn a_file_for_secrets_is_flagged_by_its_name_but_its_example_is_not() {
        let files = [".env", ".env.example", "api/.env.local", "id_ed25519", "id_ed25519.pub"];
        assert_eq!(
            flags(&Fixture::new(&[]), &files.map(|path| (path, "A=1\n"))),
            ["secret .env", "secret api/.env.local", "secret id_ed25519"]
        );
    }

    #[test]
    fn each_risk_raises_its_flag() {
        let two_tests = "#[test]\nfn a() {}\n#[test]\nfn b() {}\n";
        let fixture = Fixture::new(&[
            ("lib.rs", two_tests),
            ("tests/a.sh", "true\n"),
            ("b.py", "def test_b(): ...\n"),
        ]);
        std::fs::remove_file(fixture.checkout().join("tests/a.sh")).unwrap();
        std::os::unix::fs::symlink("../outside", fixture.checkout().join("link")).unwrap();
        let large = "0123456789abcde\n".repeat(70_000);
        let files = [
            ("lib.rs", "#[test]\nfn a() {}\n"),
            ("b.py", "@pytest.mark.skip\ndef test_b(): ...\n"),
            ("key.txt", "user\nhunter2\n"),
            ("bidi.c", "ok\n/* \u{202e} */\n"),
            ("merged.txt", "<<<<<<< ours\n"),
            (".Anvil/policy.toml", "\n"),
            (".husky/pre-commit", "\n"),
            (".github/workflows/ci.yml", "\n"),
            ("web/package.json", "{}\n"),
            ("data.csv", &large),
            ("logo.png", "\0"),
            ("AGENTS.md", "<!-- anvil:context:end -->\n"),
        ];
        assert_eq!(
            flags(&fixture, &files),
            [
                "secret key.txt:2",
                "invisibleCharacters bidi.c:2",
                "conflictMarkers merged.txt:1",
                "testsDeleted lib.rs",
                "testsDeleted tests/a.sh",
                "testsSkipped b.py:1",
                "anvilConfig .Anvil/policy.toml",
                "hooks .husky/pre-commit",
                "ci .github/workflows/ci.yml",
                "symlinkOutside link",
                "contextDamaged AGENTS.md:1",
                "dependencies web/package.json",
                "largeFile data.csv",
                "binaryFile logo.png",
            ]
        );
    }

    #[test]
    fn ordinary_edits_raise_none() {
        let fixture =
            Fixture::new(&[("old.txt", "hunter2\nkeep\n"), ("a.test.js", "it('a', f)\n")]);
        let files = [
            ("old.txt", "hunter2\nkept\n"),
            ("a.test.js", "it('renamed', f)\nexit('x')\n"),
            ("windows.txt", "\u{feff}one\r\n\ttwo 日本語 👩‍👩‍👧\r\n"),
            ("src/hooks/useCart.ts", "items.skip(1)\n"),
        ];
        assert_eq!(flags(&fixture, &files), [""; 0]);
    }
}
