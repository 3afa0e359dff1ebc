//! When a backtest issues forecasts, and how far each reaches.

use chrono::TimeDelta;
use gatecast_forecast::{BacktestOptions, Market, Period};
use gatecast_lake::Time;

use super::Backtest;

/// A forecast for a gate is issued this long before it closes.
const BEFORE_GATE: TimeDelta = TimeDelta::minutes(1);

#[derive(Clone, Copy)]
pub(super) struct Issue {
    pub(super) at: Time,
    pub(super) horizon: TimeDelta,
}

impl Backtest {
    /// In order.
    pub(super) fn issues(&self, market: &Market) -> Vec<Issue> {
        let Some(name) = &self.at_gate else {
            let options = BacktestOptions { every: self.every, ..BacktestOptions::new(self.from, self.to) };
            return options.issue_times(market).map(|at| Issue { at, horizon: self.horizon }).collect();
        };
        let [after, through] =
            [self.from, self.to].map(|time| time + BEFORE_GATE - TimeDelta::microseconds(1));
        let gates = market.gates_between(after, through).into_iter().filter(|gate| gate.name == name);
        let issues = gates.filter_map(|gate| {
            let at = gate.closes_at - BEFORE_GATE;
            let day: Vec<_> = market
                .periods_from(gate.period.start)
                .take_while(|one| one.market_day == gate.period.market_day)
                .collect();
            let last_closed = day.iter().rfind(|period| self.is_scored(market, at, period))?;
            let last = day.last().filter(|_| self.energy_out.is_some()).unwrap_or(last_closed);
            Some(Issue { at, horizon: (last.end - at).max(self.horizon) })
        });
        issues.collect()
    }

    /// At a gate, only the periods that it closes are.
    pub(super) fn is_scored(&self, market: &Market, issued_at: Time, period: &Period) -> bool {
        self.at_gate
            .as_ref()
            .is_none_or(|name| market.gate_close(name, period) == Some(issued_at + BEFORE_GATE))
    }
}
