//! The crates' top-level modules form layers: none uses, however indirectly, one that uses it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::support::in_repository;

/// All the code of a file or folder, less its comments and unit tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return entries.filter(|path| !path.ends_with("tests.rs")).map(|path| code(&path)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that starts at `crate::`.
fn root_names(code: &str) -> impl Iterator<Item = &str> {
    code.split("crate::").skip(1).flat_map(|rest| {
        let paths = rest
            .strip_prefix('{')
            .map_or(vec![rest], |group| group.split(';').next().unwrap().split(',').collect());
        paths.into_iter().filter_map(|path| words(path).next())
    })
}

/// The modules that are left once those that use no other have been taken away, again and again.
fn modules_in_circles(source: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let entries = fs::read_dir(source).unwrap().map(|entry| entry.unwrap().path());
    let mut modules: BTreeMap<_, _> =
        entries.map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), code(&path))).collect();
    let root = modules.remove("lib").unwrap();
    let mut homes: BTreeMap<&str, &str> = BTreeMap::new();
    for export in root.split("pub use ").skip(1) {
        let mut names =
            words(export.split(';').next().unwrap()).skip_while(|word| ["self", "crate"].contains(word));
        let module = names.next().unwrap();
        homes.extend(names.map(|name| (name, module)));
    }
    homes.extend(modules.keys().map(|name| (name.as_str(), name.as_str())));
    let used_by = |(module, code): (&String, &String)| {
        let used = root_names(code).filter_map(|name| homes.get(name)).filter(|used| **used != module);
        (module.clone(), used.map(|used| (*used).to_owned()).collect::<BTreeSet<_>>())
    };
    let mut left: BTreeMap<_, _> = modules.iter().map(used_by).collect();
    assert!(left.values().any(|used| !used.is_empty()), "no import was found in {source:?}");
    while let Some(lowest) = left.iter().find(|(_, used)| used.iter().all(|one| !left.contains_key(one))) {
        left.remove(&lowest.0.clone());
    }
    left
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for folder in ["lakehouse-jobs", "forecast", "desk", "analysis"] {
        assert_eq!(modules_in_circles(&in_repository(folder).join("src")), BTreeMap::new(), "in {folder}");
    }
}

#[test]
fn only_the_command_uses_the_crate_that_has_polars() {
    let manifests =
        fs::read_dir(in_repository("")).unwrap().map(|entry| entry.unwrap().path().join("Cargo.toml"));
    for path in manifests.filter(|path| path.exists() && !path.ends_with("analysis/Cargo.toml")) {
        let text = fs::read_to_string(&path).unwrap();
        assert!(!text.contains("polars") && !text.contains("gatecast-analysis"), "{path:?}");
    }
}
