//! A program's public surface, as lines of text that each state one fact. They are found by running the program,
//! so that the same code records a release and checks a later build.

use std::collections::BTreeSet;

use serde_json::Value;

use super::fixture;

/// How the config reader words what a key allows, and the type that this shows.
const CONFIG_TYPES: [(&str, &str); 8] = [
    ("a whole number", "integer"),
    ("a number, without quotes", "number"),
    ("text in quotes", "text"),
    ("a duration", "duration"),
    ("a list", "list"),
    ("an array", "list"),
    ("a section", "section"),
    ("a map", "map"),
];

#[derive(Default)]
pub struct Surface(BTreeSet<String>);

impl Surface {
    pub fn add(&mut self, line: String) {
        self.0.insert(line);
    }

    /// Adds `command`, its arguments and all below it. `help` gives what the program prints for some arguments.
    pub fn add_command(&mut self, command: &str, help: &impl Fn(&str) -> String) {
        self.add(command.into());
        let text = help(&format!("{} -h", command.split_once(' ').map_or("", |(_, below)| below)));
        let (mut heading, mut position, mut last) = ("", 0, String::new());
        for line in text.lines().filter(|line| !line.is_empty()) {
            if !line.starts_with(' ') {
                heading = line;
                continue;
            }
            let term = line.trim().split("  ").next().unwrap();
            match heading {
                "Commands:" if term == "help" => continue,
                "Commands:" => {
                    self.add_command(&format!("{command} {term}"), help);
                    continue;
                }
                "Arguments:" => {
                    position += 1;
                    last = format!("{command} ARGUMENT-{position}");
                    self.add(format!("{last}: {}", if term.ends_with("...") { "values" } else { "value" }));
                }
                _ if term.starts_with('-') => {
                    let kind = if term.contains('<') { "value" } else { "switch" };
                    for flag in term.split([',', ' ']).filter(|word| word.starts_with('-')) {
                        last = format!("{command} {flag}");
                        self.add(format!("{last}: {kind}"));
                    }
                }
                // The help of a long flag is on a line of its own.
                _ => {}
            }
            for note in line.split('[').skip(1).filter_map(|rest| rest.split_once(']')?.0.split_once(": ")) {
                let (label, items) = match note {
                    ("alias" | "aliases", names) => ("alias", names),
                    ("possible values", values) => ("allows", values),
                    ("env", setting) => ("variable", setting.split('=').next().unwrap()),
                    _ => continue,
                };
                items.split(", ").for_each(|item| self.add(format!("{last}: {label} {item}")));
            }
        }
    }

    /// Adds the keys of the section at `path`, such as `site[0].tracker`, and of all sections in it.
    /// `problems` gives what the program says of a config: it lists the known keys, and the type that a key needs.
    pub fn add_config_keys(&mut self, path: &str, problems: &impl Fn(&str) -> String) {
        let key = |name: &str| format!("{path}.{name}").trim_start_matches('.').to_owned();
        let allowed = |key: &str, verdict: &str| {
            let said = problems(&config_with(key, "true"));
            let line = said.lines().find(|line| line.contains(&format!(" {key} {verdict}")))?;
            Some(line.split_once("; allowed: ")?.1.to_owned())
        };
        let Some(names) = allowed(&key("no_such_key"), "is not a known key") else { return };
        for key in names.split(", ").flat_map(|names| names.split(" or ")).map(key) {
            let wanted = allowed(&key, "is ").unwrap_or_default();
            let kind =
                CONFIG_TYPES.iter().find(|(words, _)| wanted.starts_with(words)).map(|(_, kind)| *kind);
            let name = key.replace("[0]", "[]");
            match kind {
                Some(kind) => self.add(format!("{name}: {kind}")),
                None if problems(&config_with(&key, "'text'")).contains("true or false") => {
                    self.add(format!("{name}: boolean"));
                }
                None => self.add(name),
            }
            match kind {
                Some("section") => self.add_config_keys(&key, problems),
                Some("list") => self.add_config_keys(&format!("{key}[0]"), problems),
                _ => {}
            }
        }
    }

    /// Adds each field below `path` with its type. A null shows only that the field is there.
    pub fn add_json(&mut self, path: &str, value: &Value) {
        let kind = match value {
            Value::Null => return self.add(path.into()),
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "number",
            Value::Number(_) => "integer",
            Value::String(text) if chrono::DateTime::parse_from_rfc3339(text).is_ok() => "time",
            Value::String(_) => "text",
            Value::Array(items) => {
                items.iter().for_each(|item| self.add_json(&format!("{path}[]"), item));
                "list"
            }
            Value::Object(fields) => {
                fields.iter().for_each(|(name, field)| self.add_json(&format!("{path}.{name}"), field));
                "object"
            }
        };
        self.add(format!("{path}: {kind}"));
    }

    /// Fails unless every line of `surface/NAME.txt` still holds.
    #[track_caller]
    pub fn assert_keeps(&self, name: &str) {
        let path = fixture(&format!("surface/{name}.txt"));
        if std::env::var_os("GATECAST_RECORD_SURFACE").is_some() {
            let is_covered = |line: &&String| self.has_more_on(line) && !line.contains(": ");
            let lines: Vec<_> = self.0.iter().filter(|line| !is_covered(line)).cloned().collect();
            std::fs::write(&path, lines.join("\n") + "\n").unwrap();
        }
        let released = std::fs::read_to_string(&path).unwrap();
        assert!(!released.trim().is_empty(), "{name} records nothing");
        let lost = self.lacks(&released);
        assert!(
            lost.is_empty(),
            "released, and now removed, renamed or retyped ({name}):\n{}",
            lost.join("\n")
        );
    }

    /// The lines of `released` that do not hold. One that states no type holds with any.
    pub fn lacks<'a>(&self, released: &'a str) -> Vec<&'a str> {
        released.lines().filter(|line| !self.0.contains(*line) && !self.has_more_on(line)).collect()
    }

    fn has_more_on(&self, line: &str) -> bool {
        let start = format!("{line}: ");
        self.0.iter().any(|found| found.starts_with(&start))
    }
}

/// For `a[0].b`, this is `a = [{ b = VALUE }]`.
fn config_with(key: &str, value: &str) -> String {
    let Some((section, rest)) = key.split_once('.') else { return format!("{key} = {value}") };
    let inner = config_with(rest, value);
    match section.strip_suffix("[0]") {
        Some(list) => format!("{list} = [{{ {inner} }}]"),
        None => format!("{section} = {{ {inner} }}"),
    }
}
