//! Lends `node_modules`, with the links of a workspace pointing at the worktree's packages.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::mirror::{Edits, Mirror, Share};
use super::{Borrower, Loan, Manifests, children, name_of, small_text, wrong_code};
use crate::base::Result;

pub(super) const MODULES: &str = "node_modules";

pub(super) fn lend(loan: &mut Loan, borrower: &Borrower<'_>, manifests: &Manifests) -> Result<()> {
    // Node finds a file by its real path, so a symbolic link would lead it back to the checkout.
    let share = if !borrower.level.is_contained() { Share::MostlyCopy } else { Share::Copy };
    let (mut installed, mut wanted) = (Vec::new(), Vec::new());
    let mut folders = manifests.folders(&Manifests::NODE);
    folders.insert(Path::new(""));
    for folder in folders {
        let Some(place) = loan.place(&folder.join(MODULES))? else { continue };
        let source = loan.repository.checkout.join(folder).join(MODULES).canonicalize().ok();
        let leak = packages(&place).chain([place.clone()]).find(|it| leads_back(loan, it));
        match (source, leak) {
            (_, None) if packages(&place).next().is_some() => installed.push(folder),
            (_, None) if installed.iter().any(|outer| folder.starts_with(outer)) => {}
            (Some(source), _) if source.is_dir() => {
                require_linked(&loan.folder.join(folder), &source)?;
                loan.redirect.add(&source, &place);
                wanted.push((source, place));
            }
            (_, Some(link)) => {
                return Err(wrong_code(
                    format_args!("{} is a link into another checkout", link.display()),
                    "Remove the link, and install the packages with `setup` under [worktree].",
                ));
            }
            (_, None) => {}
        }
    }
    for (source, place) in wanted {
        let turned = launchers(&source).map(|(file, text)| (file, Some(loan.redirect.text(&text))));
        let edits: Edits = turned.collect();
        loan.make(&place)?;
        Mirror { share, redirect: &loan.redirect, edits: &edits }.fill(&source, &place)?;
    }
    Ok(())
}

/// Yields each launcher with its text. Those that pnpm writes hold whole paths.
pub(super) fn launchers(modules: &Path) -> impl Iterator<Item = (PathBuf, String)> + use<> {
    let folder = Some(modules.join(".bin")).filter(|it| !it.is_symlink());
    let files = folder.into_iter().flat_map(|it| children(&it)).filter(|it| !it.is_symlink());
    files.filter_map(|file| small_text(&file).map(|text| (file, text)))
}

fn packages(modules: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(modules).filter(|path| !name_of(path).starts_with('.')).flat_map(|path| {
        if name_of(&path).starts_with('@') { children(&path).collect() } else { vec![path] }
    })
}

fn leads_back(loan: &Loan, path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| loan.redirect.path(&real).is_some())
}

/// Some installers copy a `file:` dependency, and the copy is the checkout's code.
pub(super) fn require_linked(package: &Path, modules: &Path) -> Result<()> {
    let manifest = small_text(&package.join("package.json")).unwrap_or_default();
    let manifest: Value = serde_json::from_str(&manifest).unwrap_or_default();
    let lists = ["dependencies", "devDependencies", "optionalDependencies"];
    for (name, version) in lists.iter().filter_map(|list| manifest[list].as_object()).flatten() {
        let folder = version.as_str().and_then(|version| version.strip_prefix("file:"));
        let is_copy = |real: PathBuf| real.iter().any(|step| step == MODULES);
        if folder.is_some_and(|folder| package.join(folder).is_dir())
            && modules.join(name).canonicalize().is_ok_and(is_copy)
        {
            return Err(wrong_code(
                format_args!("{} is a copy of your checkout's", modules.join(name).display()),
                "Install the packages in each worktree, with `setup` under [worktree].",
            ));
        }
    }
    Ok(())
}
