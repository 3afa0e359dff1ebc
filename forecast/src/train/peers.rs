//! Lets a new site start from the sites near it. Their history is pooled with its own in the base model, and counts
//! for less as its own grows.

use chrono::{DateTime, TimeDelta, Utc};

use super::data::{History, TrainingData};
use super::hindcast::Hindcast;
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::planned::rules::Circumstances;

/// A site with more output than this learns from itself alone.
pub const NEW_SITE_HISTORY: TimeDelta = TimeDelta::days(60);
/// How much of a peer's history is read.
pub const PEER_HISTORY: TimeDelta = TimeDelta::days(365);
/// What all the peers together are worth to a site with no history, in hours of its own.
const MOST_WORTH_HOURS: f64 = 2000.0;
/// Their worth is halved once the site has this many hours.
const HALVING_HOURS: f64 = 50.0;

/// Another site of the same kind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Peer<'a> {
    pub site: &'a DetailedSite,
    pub market: &'a Market,
    pub history: History<'a>,
    pub circumstances: Circumstances<'a>,
}

impl<'a> Peer<'a> {
    pub fn new(
        site: &'a DetailedSite,
        market: &'a Market,
        history: History<'a>,
        circumstances: Circumstances<'a>,
    ) -> Self {
        Self { site, market, history, circumstances }
    }
}

pub(super) struct PeerHistory<'a> {
    pub data: TrainingData<'a>,
    pub hindcast: Hindcast<'a>,
}

/// Empty unless the site is new.
pub(super) fn histories<'a>(
    data: &TrainingData,
    peers: &[Peer<'a>],
    now: DateTime<Utc>,
) -> Vec<PeerHistory<'a>> {
    let is_new = data.end - data.start < NEW_SITE_HISTORY.num_seconds();
    let peers = peers.iter().filter(|peer| is_new && peer.site.kind() == data.site.kind());
    let histories = peers.map(|Peer { site, market, history, circumstances }| {
        let recent = history.outputs.partition_point(|output| output.start < now - PEER_HISTORY);
        let history = History { outputs: &history.outputs[recent..], ..*history };
        let (data, hindcast) = Hindcast::with_data(site, market, &history, &[], circumstances, now);
        PeerHistory { data, hindcast }
    });
    histories.collect()
}

pub(super) fn worth_hours(own_hours: f64) -> f64 {
    MOST_WORTH_HOURS / (1.0 + own_hours / HALVING_HOURS)
}
