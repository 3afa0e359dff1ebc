//! Topics of the form `spBv1.0/GROUP/KIND/NODE[/DEVICE]`.

use std::fmt;
use std::str::FromStr;

use crate::mqtt::topic_text;

pub(super) const NAMESPACE: &str = "spBv1.0";
/// What no id may hold.
pub(super) const RESERVED: &[char] = &['/', '+', '#'];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeId {
    pub(super) group: String,
    pub(super) node: String,
}

impl NodeId {
    /// Matches all of the node's messages. Its devices share its sequence, so those that are not read count too.
    pub(super) fn filter(&self) -> String {
        format!("{NAMESPACE}/{}/+/{}/#", self.group, self.node)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.group, self.node)
    }
}

impl FromStr for NodeId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let part = |text: &str| topic_text(text.to_owned(), RESERVED).ok();
        let id = text
            .split_once('/')
            .and_then(|(group, node)| Some(Self { group: part(group)?, node: part(node)? }));
        id.ok_or("write it as GROUP/NODE")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Birth,
    Data,
    Death,
}

#[derive(Debug)]
pub(super) struct Topic<'a> {
    pub node: NodeId,
    /// Empty in a message about the node itself.
    pub device: &'a str,
    pub kind: Kind,
}

impl<'a> Topic<'a> {
    /// `None` for commands, STATE and whatever else no node publishes.
    pub fn parse(topic: &'a str) -> Option<Self> {
        let mut levels = topic.strip_prefix(NAMESPACE)?.strip_prefix('/')?.splitn(4, '/');
        let (group, kind, node) = (levels.next()?, levels.next()?, levels.next()?);
        let device = levels.next().unwrap_or_default();
        let kind = match kind.strip_prefix(if device.is_empty() { 'N' } else { 'D' })? {
            "BIRTH" => Kind::Birth,
            "DATA" => Kind::Data,
            "DEATH" => Kind::Death,
            _ => return None,
        };
        Some(Self { node: NodeId { group: group.to_owned(), node: node.to_owned() }, device, kind })
    }
}
