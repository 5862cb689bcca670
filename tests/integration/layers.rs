//! Imports point down.

use std::path::{Path, PathBuf};

const FRONT_ENDS: [&str; 5] = ["tui", "cli", "http", "mcp", "worker"];
const CAPABILITIES: [&str; 5] = ["bridge", "agents", "approvals", "review", "brain"];
const OUTSIDE_WORLD: [&str; 6] = ["store", "git", "process", "sandbox", "proxy", "config"];
const DATA: [&str; 2] = ["model", "redact"];

fn may_import(module: &str) -> Vec<&str> {
    let below: &[&[&str]] = match module {
        _ if FRONT_ENDS.contains(&module) => &[&FRONT_ENDS, &["supervisor"], &DATA],
        "supervisor" => &[&CAPABILITIES, &OUTSIDE_WORLD, &DATA],
        _ if CAPABILITIES.contains(&module) || OUTSIDE_WORLD.contains(&module) => {
            &[&OUTSIDE_WORLD, &DATA]
        }
        "redact" => &[&DATA],
        "model" => &[],
        other => panic!("src/{other} belongs to no layer"),
    };
    [below.concat(), vec![module]].concat()
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

#[test]
fn each_module_imports_only_from_the_layers_below() {
    let import = regex::Regex::new(r"\bcrate::(\w+|\{)|\b(ratatui|clap|crossterm)::").unwrap();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut checked, mut faults) = (0, Vec::new());
    for folder in
        root.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    {
        let module = folder.file_name().unwrap().to_str().unwrap();
        for file in sources(&folder) {
            for found in import.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
                checked += 1;
                let allowed = match found.get(1) {
                    Some(imported) => may_import(module).contains(&imported.as_str()),
                    None => FRONT_ENDS.contains(&module),
                };
                faults.extend((!allowed).then(|| format!("{}: {}", file.display(), &found[0])));
            }
        }
    }
    assert!(checked > 100, "the pattern no longer finds imports");
    assert_eq!(faults, Vec::<String>::new());
}
