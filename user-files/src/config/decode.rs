//! Serde stops at its first error. To find the rest, the offending key is cut out of the parsed
//! document and decoding starts again.

use std::collections::{HashMap, HashSet};

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::{
    Spanned,
    de::{DeTable, DeValue, ValueDeserializer},
};

use super::Problem;

/// Each attempt decodes the whole document, so their number is bounded.
const MAX_ATTEMPTS: usize = 100;

type Node<'a> = Spanned<DeValue<'a>>;

/// Gives a config along with its problems if only optional keys had to be removed to decode it.
pub(super) fn decode<T: DeserializeOwned>(text: &str) -> Result<(T, Vec<Problem>), Vec<Problem>> {
    let parsed = || parse(text).map_err(|error| vec![syntax_problem(text, &error)]);
    // A valid config is spared the copies and the paths that finding its problems needs.
    if let Ok(config) = T::deserialize(ValueDeserializer::from(parsed()?)) {
        return Ok((config, Vec::new()));
    }
    let mut root = parsed()?;
    let outline = Outline::new(text, &root);
    let mut problems = Vec::new();
    let mut cut = HashSet::new();
    let mut has_every_entry = true;
    for _ in 0..MAX_ATTEMPTS {
        let error = match serde_path_to_error::deserialize(ValueDeserializer::from(root.clone())) {
            Ok(config) if has_every_entry => {
                problems.sort_by_key(|problem: &Problem| problem.line);
                return Ok((config, problems));
            }
            Ok(_) => break,
            Err(error) => error,
        };
        let message = error.inner().message();
        let mut path: Vec<Segment> = error.path().iter().cloned().collect();
        // Inside a tagged enum or a flattened struct, serde's error path names the parent and not the key itself.
        if let Some(key) = named(message, "unknown field `") {
            path.push(Segment::Map { key: key.to_owned() });
        }
        let (node, depth) = descend(&mut root, &path);
        has_every_entry &= !(node.get_ref().is_table() || node.get_ref().is_array());
        let node_key = outline.key_of(node).filter(|_| depth > 0).unwrap_or_default();
        let key = match named(message, "missing field `") {
            Some(field) => join(&node_key, field),
            None => node_key.clone(),
        };
        if !cut.contains(&key) {
            problems.push(Problem { line: outline.line_of(&key), message: reword(message), key });
        }
        let Some((last, parents)) = path[..depth].split_last() else { break };
        has_every_entry &= matches!(last, Segment::Map { .. });
        remove(descend(&mut root, parents).0, last);
        cut.insert(node_key);
    }
    problems.sort_by_key(|problem| problem.line);
    Err(problems)
}

fn parse(text: &str) -> Result<Node<'_>, toml::de::Error> {
    DeTable::parse(text).map(|table| Spanned::new(table.span(), DeValue::Table(table.into_inner())))
}

fn syntax_problem(text: &str, error: &toml::de::Error) -> Problem {
    let line = error.span().map(|span| 1 + text.bytes().take(span.start).filter(|&b| b == b'\n').count());
    let source = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
    // Only the key is shown: the value may be a password.
    let start: String = source.split('=').next().unwrap_or_default().chars().take(40).collect();
    let hint = if source.contains('\u{a0}') {
        " (the line holds a no-break space)"
    } else if source.contains(['“', '”', '‘', '’']) {
        " (the line holds curly quotes)"
    } else {
        ""
    };
    let message = format!("not valid TOML at {:?}: {}{hint}", start.trim(), error.message());
    Problem { line, key: String::new(), message }
}

fn named<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.strip_prefix(prefix)?.split('`').next()
}

/// Serde's stock messages, in the words of a config file.
fn reword(message: &str) -> String {
    if message.starts_with("missing field") {
        return "is missing".to_owned();
    }
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        let verb = if message.starts_with("is ") { "" } else { "is not valid: " };
        return format!("{verb}{message}");
    };
    let allowed = match expected {
        "f32" | "f64" => "a number, without quotes",
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" | "u64" | "usize" => "a whole number from 0 up",
        "i8" | "i16" | "i32" | "i64" => "a whole number",
        "a boolean" => "true or false, without quotes",
        "a string" | "path string" => "text in quotes",
        "a sequence" => "a list, or sections in [[double brackets]]",
        other if other.starts_with("struct ") => "a section in [single brackets]",
        other => other.trim_start_matches("one of "),
    }
    .replace('`', "");
    if found.starts_with("unknown field") {
        return format!("is not a known key; allowed: {allowed}");
    }
    let found = match found.split_once(": ").map_or(found, |(_, value)| value) {
        "map" => "a section",
        "sequence" => "a list",
        value => value.trim_start_matches("unknown variant "),
    };
    format!("is {}; allowed: {allowed}", found.replace('`', ""))
}

/// The deepest node on `path`, and how many segments led to it.
fn descend<'n, 'a>(node: &'n mut Node<'a>, path: &[Segment]) -> (&'n mut Node<'a>, usize) {
    let Some((first, rest)) = path.split_first().filter(|(first, _)| child(node, first).is_some()) else {
        return (node, 0);
    };
    match child(node, first) {
        Some(child) => {
            let (found, depth) = descend(child, rest);
            (found, depth + 1)
        }
        None => unreachable!("the child was just seen"),
    }
}

fn child<'n, 'a>(node: &'n mut Node<'a>, segment: &Segment) -> Option<&'n mut Node<'a>> {
    match (node.get_mut(), segment) {
        (DeValue::Table(table), Segment::Map { key }) => table.get_mut(key.as_str()),
        (DeValue::Array(items), Segment::Seq { index }) => items.get_mut(*index),
        _ => None,
    }
}

fn remove(parent: &mut Node<'_>, segment: &Segment) {
    match (parent.get_mut(), segment) {
        (DeValue::Table(table), Segment::Map { key }) => drop(table.remove(key.as_str())),
        (DeValue::Array(items), Segment::Seq { index }) => {
            let kept = items.iter().enumerate().filter(|(at, _)| at != index);
            *items = kept.map(|(_, item)| item.clone()).collect();
        }
        _ => {}
    }
}

fn join(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

/// Where each key is in the text as written, before anything was cut.
#[derive(Default)]
pub(super) struct Outline {
    lines: HashMap<String, usize>,
    /// An array of tables shares its span with its first entry, so the flag tells them apart.
    keys: HashMap<(std::ops::Range<usize>, bool), String>,
}

impl Outline {
    pub(super) fn of_text(text: &str) -> Option<Self> {
        parse(text).ok().map(|root| Self::new(text, &root))
    }

    fn new(text: &str, root: &Node<'_>) -> Self {
        let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let mut outline = Self::default();
        let mut pending = vec![(String::new(), root)];
        while let Some((key, node)) = pending.pop() {
            match node.get_ref() {
                DeValue::Table(table) => {
                    pending.extend(table.iter().map(|(name, value)| (join(&key, name.get_ref()), value)));
                }
                DeValue::Array(items) => {
                    pending.extend(items.iter().enumerate().map(|(at, item)| (format!("{key}[{at}]"), item)));
                }
                _ => {}
            }
            outline.lines.insert(key.clone(), 1 + line_ends.partition_point(|&end| end < node.span().start));
            outline.keys.insert((node.span(), node.get_ref().is_array()), key);
        }
        outline
    }

    fn key_of(&self, node: &Node<'_>) -> Option<String> {
        self.keys.get(&(node.span(), node.get_ref().is_array())).cloned()
    }

    /// The line of a key or, if it is absent, of the nearest section around it.
    pub(super) fn line_of(&self, mut key: &str) -> Option<usize> {
        while !key.is_empty() {
            if let Some(line) = self.lines.get(key) {
                return Some(*line);
            }
            key = &key[..key.rfind(['.', '['])?];
        }
        None
    }
}
