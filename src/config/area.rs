//! The part of a monorepo that Anvil was started in, such as `apps/web`.
//!
//! Its settings lie over those of the top, and its commands and globs count from there.

use std::path::{Path, PathBuf};

use super::layers::{FILE_NAMES, FOLDER};
use super::{Config, Project, Source, from_home, parse};

/// A folder with one of these is a project of its own.
const MANIFESTS: &str = "package.json deno.json Cargo.toml go.mod pyproject.toml setup.py pom.xml \
    build.gradle build.gradle.kts Gemfile composer.json mix.exs Package.swift";

/// Returns the nearest such folder from `start` up, as a path from `root`.
pub(super) fn find(root: &Path, start: &Path) -> Option<String> {
    let is_area = |inside: &&Path| {
        let folder = root.join(inside);
        FILE_NAMES.iter().any(|name| folder.join(FOLDER).join(name).is_file())
            || MANIFESTS.split(' ').any(|name| folder.join(name).is_file())
    };
    let below = start.strip_prefix(root).ok()?.ancestors();
    let area = below.take_while(|inside| inside.file_name().is_some()).find(is_area)?;
    area.to_str().map(str::to_owned)
}

impl Project {
    /// Returns where the area has `file_name`: from the root, and in the store for the user's own.
    pub(super) fn area_files(&self, file_name: &str) -> Option<(String, PathBuf)> {
        let area = self.area.as_ref()?;
        let private = self.private_folder().join("folders").join(area).join(file_name);
        Some((format!("{area}/{FOLDER}/{file_name}"), private))
    }

    pub(super) fn is_of_area(&self, source: &Source, file_name: &str) -> bool {
        self.area_files(file_name).is_some_and(|(shared, private)| {
            source.name == shared || source.name == private.display().to_string()
        })
    }

    /// Makes `config`, which was read from `tables`, count from the area where the area set it.
    pub(super) fn localise(&self, mut config: Config, tables: &[Source]) -> Config {
        let Some(area) = &self.area else { return config };
        let own = tables.iter().filter(|it| it.trusted && self.is_of_area(it, "config.toml"));
        let (mut copy, mut warm) = (Vec::new(), Vec::new());
        for layer in own.filter_map(|source| parse::<Config>(&source.name, &source.text).ok()) {
            config.area_lines.extend(layer.commands.into_values().chain(layer.worktree.setup));
            config.area_lines.extend(layer.services.into_values());
            if !layer.worktree.copy.is_empty() {
                copy = layer.worktree.copy;
            }
            if !layer.worktree.warm.is_empty() {
                warm = layer.worktree.warm;
            }
        }
        let copied = config.worktree.copy.iter_mut().zip(&copy);
        for (glob, written) in copied.chain(config.worktree.warm.iter_mut().zip(&warm)) {
            if from_home(written).is_relative() {
                let (mut from, mut rest) = (Path::new(area), glob.as_str());
                while let Some((above, after)) = from.parent().zip(rest.strip_prefix("../")) {
                    (from, rest) = (above, after);
                }
                // A folder's name, such as `[id]`, is no pattern.
                let from = from.to_string_lossy().replace('[', r"\[");
                *glob = Path::new(&from).join(rest).display().to_string();
            }
        }
        // An agent loads its own settings from each folder between the top and where it starts.
        for paths in config.runtimes.iter_mut().map(|row| &mut row.hooks.paths) {
            let folders = Path::new(area).ancestors().filter(|it| it.file_name().is_some());
            let below = folders.flat_map(|folder| paths.iter().map(|path| folder.join(path)));
            let below = Vec::from_iter(below.map(|path| path.display().to_string()));
            paths.extend(below);
        }
        Config { area: Some(area.clone()), ..config }
    }
}

impl Config {
    /// Returns a test or set-up command as it runs from the top of a worktree.
    pub fn located(&self, line: &str) -> String {
        match self.area.as_ref().filter(|_| self.area_lines.contains(line)) {
            Some(area) => entering(area) + line,
            None => line.to_owned(),
        }
    }
}

/// Returns the shell line that goes from the top of a worktree into `area`.
pub fn entering(area: &str) -> String {
    format!("cd './{}' || exit\n", area.replace('\'', r"'\''"))
}
