//! Where a value is in a message: `data.power`, `phases[0]`, `["P.avg"]` or `tags[name=P].value`.

use std::fmt;

use serde_json::Value;

const MAX_STEPS: usize = 32;
/// A key that holds one of these must be quoted. Most have a meaning in JSONPath or JSON Pointer, which this is not.
const SPECIAL: [char; 9] = ['.', '[', ']', '*', '?', '@', '$', '"', '\''];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Key(Box<str>),
    Position(usize),
    /// The last object of an array, or the object itself, whose key has this value.
    Having(Box<(String, String)>),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Path(pub Box<[Step]>);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Absent {
    Missing,
    /// The message is about something else, as on a topic that several assets share.
    NotSelected,
}

impl Path {
    /// The error follows the key in a message.
    pub fn parse(text: &str) -> Result<Self, String> {
        match steps(text) {
            Some(steps) if steps.len() > MAX_STEPS => {
                Err(format!("has more than the limit of {MAX_STEPS} steps"))
            }
            Some(steps) => Ok(Self(steps.into())),
            None => Err(format!(
                "is {text:?}; allowed: forms such as data.power, phases[0], [\"P.avg\"] and tags[name=P].value, or $ \
                 for the whole message"
            )),
        }
    }

    pub fn find<'a>(&self, document: &'a Value) -> Result<&'a Value, Absent> {
        self.0.iter().try_fold(document, |value, step| match step {
            Step::Key(key) => value.get(&**key).ok_or(Absent::Missing),
            Step::Position(position) => value.get(*position).ok_or(Absent::Missing),
            Step::Having(condition) => {
                let (key, wanted) = &**condition;
                let has_it = |item: &&Value| match item.get(key) {
                    Some(Value::String(text)) => text == wanted,
                    Some(Value::Number(number)) => number.as_f64() == wanted.parse().ok(),
                    Some(Value::Bool(flag)) => wanted.parse() == Ok(*flag),
                    _ => false,
                };
                let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                items.iter().rfind(has_it).ok_or(Absent::NotSelected)
            }
        })
    }
}

fn steps(text: &str) -> Option<Vec<Step>> {
    let dotted = match text.strip_prefix('$') {
        Some(rest) => rest.to_owned(),
        None if text.starts_with('[') => text.to_owned(),
        None if text.starts_with('/') => return None,
        None => format!(".{text}"),
    };
    let (mut rest, mut steps) = (dotted.as_str(), Vec::new());
    while !rest.is_empty() {
        let (step, after) = match rest.strip_prefix('.') {
            Some(rest) => {
                let (key, after) = rest.split_at(rest.find(SPECIAL).unwrap_or(rest.len()));
                (Some(Step::Key(key.into())).filter(|_| !key.is_empty())?, after)
            }
            None => bracketed(rest.strip_prefix('[')?)?,
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// Reads a step from after its opening bracket.
fn bracketed(text: &str) -> Option<(Step, &str)> {
    let (first, is_quoted, rest) = word(text, &['=', ']'])?;
    if let Some(rest) = rest.strip_prefix('=') {
        let (wanted, _, rest) = word(rest, &[']'])?;
        let is_plain = is_quoted || !first.contains(SPECIAL);
        let step = Step::Having(Box::new((first.to_owned(), wanted.to_owned())));
        return Some((step, rest.strip_prefix(']').filter(|_| is_plain && !wanted.starts_with('='))?));
    }
    let step = if is_quoted { Step::Key(first.into()) } else { Step::Position(first.parse().ok()?) };
    Some((step, rest.strip_prefix(']')?))
}

/// Gives the word, whether it was quoted, and what follows it.
fn word<'a>(text: &'a str, ends: &[char]) -> Option<(&'a str, bool, &'a str)> {
    let text = text.trim_start();
    if let Some(quote) = text.chars().next().filter(|first| ['"', '\''].contains(first)) {
        let (word, rest) = text[1..].split_once(quote)?;
        return Some((word, true, rest.trim_start()));
    }
    let (word, rest) = text.split_at(text.find(ends)?);
    Some((word.trim_end(), false, rest)).filter(|_| !word.is_empty())
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("$");
        }
        let is_plain = |key: &str| {
            !key.is_empty() && key.trim() == key && !key.starts_with('/') && !key.contains(SPECIAL)
        };
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if is_plain(key) => {
                    write!(f, "{}{key}", if position == 0 { "" } else { "." })?
                }
                Step::Key(key) if key.contains('"') => write!(f, "['{key}']")?,
                Step::Key(key) => write!(f, "[\"{key}\"]")?,
                Step::Position(position) => write!(f, "[{position}]")?,
                Step::Having(condition) => write!(f, "[{}={}]", condition.0, condition.1)?,
            }
        }
        Ok(())
    }
}
