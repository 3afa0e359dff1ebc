//! Since when a portfolio's totals have been of the sites that it has now. An older total may hold a site
//! that a reader of all the present ones may not see.

use gatecast_lake::{Snapshot, Time, Write, digest_mark};

use crate::Config;
use crate::config::Portfolio;

fn marks(portfolio: &Portfolio) -> [String; 2] {
    ["members", "members-since"].map(|kind| format!("gatecast.{kind}.{}", portfolio.id))
}

fn digest(portfolio: &Portfolio) -> i64 {
    let mut ids: Vec<&str> = portfolio.sites.iter().map(|id| &**id).collect();
    ids.sort_unstable();
    digest_mark(&ids.join("\n"))
}

/// The first `produced_at` of today's members in a table of totals; `None` until a run has summed them.
pub fn since(sums: &Snapshot, portfolio: &Portfolio) -> Option<Time> {
    let [members, since] = marks(portfolio);
    sums.mark(&since)
        .filter(|_| sums.mark(&members) == Some(digest(portfolio)))
        .and_then(Time::from_timestamp_micros)
}

/// Marks that all of the portfolio's rows in a table have been made with today's members.
pub(crate) fn note_for_all_rows(portfolio: &Portfolio, write: &mut Write) {
    let [members, since] = marks(portfolio);
    write.mark(members, digest(portfolio));
    write.mark(since, 0);
}

/// Marks, in the commit that holds new totals, each portfolio whose members have changed.
pub(crate) fn note(config: &Config, sums: &Snapshot, write: &mut Write, produced_at: Time) {
    const NEWEST: &str = "gatecast.at.newest-total";
    // A replay may be dated earlier than stored totals, which must not then count as totals of the new members.
    let first = produced_at.timestamp_micros().max(sums.mark(NEWEST).map_or(i64::MIN, |newest| newest + 1));
    write.mark(NEWEST, first);
    for portfolio in config.portfolios().iter().filter(|portfolio| self::since(sums, portfolio).is_none()) {
        let [members, since] = marks(portfolio);
        write.mark(members, digest(portfolio));
        write.mark(since, if sums.mark(&marks(portfolio)[0]).is_some() { first } else { 0 });
    }
}
