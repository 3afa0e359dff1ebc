//! Since when a portfolio's totals have been of the sites that it has now. An older total may hold a site
//! that a reader of all the present ones may not see.

use gatecast_lake::{Row, Snapshot, TableDef, Time, Write, digest_mark};

use crate::Config;
use crate::config::Portfolio;
use crate::tables::{GateError, ImbalanceCost, LatestEnergy, PortfolioActual, PortfolioForecast};

const MEMBERS: &str = "gatecast.members.";
/// In place of the members' digest, once the id has gone to a site.
const NO_MEMBERS: i64 = 0;

fn marks(portfolio: &Portfolio) -> [String; 2] {
    [MEMBERS, "gatecast.members-since."].map(|kind| format!("{kind}{}", portfolio.id))
}

/// The table that marks the members behind the portfolios' rows in `def`.
pub fn marked_in(def: &'static TableDef) -> &'static TableDef {
    let has_own =
        [LatestEnergy::TABLE, PortfolioActual::TABLE, GateError::TABLE, ImbalanceCost::TABLE].contains(&def);
    if has_own { def } else { PortfolioForecast::TABLE }
}

/// Whether the rows of `id`, in a table of both sites and portfolios, may be a portfolio's.
pub fn was_portfolio(table: &Snapshot, id: &str) -> bool {
    table.mark(&format!("{MEMBERS}{id}")).is_some_and(|members| members != NO_MEMBERS)
}

/// Marks that the table has no more rows of the portfolio whose id a site has now.
pub(crate) fn forget(id: &str, write: &mut Write) {
    write.mark(format!("{MEMBERS}{id}"), NO_MEMBERS);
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
    let noted = sums.marks_named(MEMBERS).filter_map(|name| name.strip_prefix(MEMBERS));
    noted.filter(|id| config.site(id).is_some() && was_portfolio(sums, id)).for_each(|id| forget(id, write));
    for portfolio in config.portfolios().iter().filter(|portfolio| self::since(sums, portfolio).is_none()) {
        let [members, since] = marks(portfolio);
        write.mark(members, digest(portfolio));
        write.mark(since, if sums.mark(&marks(portfolio)[0]).is_some() { first } else { 0 });
    }
}
