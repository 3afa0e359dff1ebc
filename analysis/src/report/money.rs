//! A month's revenue and imbalance cost, and the forecast's accuracy at each gate.

use std::collections::HashSet;

use gatecast_forecast::Period;
use gatecast_jobs::config::{Portfolio, Subject};
use gatecast_jobs::lake::{Row, Time};
use gatecast_jobs::settlement::{MarketPrices, Traded, trades_in_force};
use gatecast_jobs::tables::Trade;
use gatecast_jobs::vintages::Publications;
use gatecast_jobs::{Error, Job};
use polars::prelude::*;

use super::costs::{self, AtGate, Settled, Shares, to_cent};
use super::energy::Energy;
use super::{Figure, Month, Section, Status};
use crate::Result;
use crate::frames::sums;
use crate::numbers::{NO_CURRENCY, counted, money_unit};

const SHARE_RULE: &str = "A site's share of a portfolio's imbalance cost is its own forecast error in each period, priced \
    as the portfolio's imbalance was, so a site whose error offsets the others' is credited. What the sites' errors do not \
    explain, such as trades that differ from the forecast, is shared by capacity, and solar plant bears none of it at \
    night. The shares add up to the portfolio's cost.";
const UNSETTLED: &str = "without a measurement, a forecast at the gate or prices";

/// The figures, and the notes that explain them.
pub(super) fn figures(
    job: &Job,
    subject: Subject,
    month: &Month,
    energy: &Energy,
    gate: Option<&str>,
) -> Result<(Vec<Figure>, Vec<String>)> {
    let market = subject.market();
    let mut gates = Vec::from_iter(market.gate_names().into_iter().filter_map(|name| {
        let notice = month
            .periods
            .iter()
            .filter_map(|period| Some(period.start - market.gate_close(name, period)?))
            .max()?;
        Some((std::cmp::Reverse(notice), name))
    }));
    gates.sort();
    let gates = Vec::from_iter(gates.into_iter().map(|(_, name)| name));
    let gate = gate.or(gates.first().copied()).unwrap_or_default();
    let prices = MarketPrices::read(job, market, month.span)?;
    let accounts = Accounts { job, month, gate, publications: Publications::read(job.lake())?, prices };

    let mut figures = vec![accounts.revenue(energy)];
    let mut is_shared = subject.is_portfolio();
    match subject {
        Subject::Portfolio(portfolio) => {
            let (traded, settled, shares) = accounts.of_portfolio(portfolio)?;
            figures.extend(accounts.trading(&traded));
            let cost = accounts.cost(subject, &settled);
            let status = cost.status;
            figures.push(cost);
            figures.push(accounts.net(&figures));
            for (place, id) in portfolio.sites.iter().enumerate() {
                figures.push(
                    accounts
                        .share((Section::Sites, "Share of imbalance cost"), (&shares, place), status)
                        .of(id),
                );
            }
        }
        Subject::Site(site) => {
            let at_gate = accounts.at_gate(&[subject], gate)?;
            let settled =
                costs::settle(&site.id, month, &at_gate, &Traded::default(), &accounts.prices.prices);
            figures.push(accounts.cost(subject, &settled));
            figures.push(accounts.net(&figures));
            for portfolio in job.config().portfolios() {
                let Some(place) = portfolio.sites.iter().position(|id| *id == site.id) else { continue };
                let (_, settled, shares) = accounts.of_portfolio(portfolio)?;
                let label = format!("Its share of the imbalance cost of {}", portfolio.id);
                let status = accounts.cost(Subject::Portfolio(portfolio), &settled).status;
                figures.push(
                    accounts.share((Section::Money, &label), (&shares, place), status).of(&portfolio.id),
                );
                is_shared = true;
            }
        }
    }
    figures.extend(accounts.accuracy(subject, &gates)?);
    let is_priced = figures[0].value.is_some();
    let notes = [
        is_priced.then(|| accounts.prices.whence()),
        (is_priced && accounts.prices.currency.is_none()).then(|| NO_CURRENCY.into()),
        is_shared.then(|| SHARE_RULE.into()),
    ];
    Ok((figures, notes.into_iter().flatten().collect()))
}

struct Accounts<'a> {
    job: &'a Job<'a>,
    month: &'a Month,
    /// Whose forecast counts as sold.
    gate: &'a str,
    publications: Publications,
    prices: MarketPrices,
}

impl Accounts<'_> {
    fn money(&self, section: Section, names: (&'static str, &str), amount: Option<f64>) -> Figure {
        Figure::new(section, names, amount.map(to_cent), money_unit(self.prices.currency.as_deref()))
    }

    fn at_gate(&self, subjects: &[Subject], gate: &str) -> Result<AtGate> {
        AtGate::read(self.job, &self.publications, subjects, gate, self.month)
    }

    fn day_ahead_price(&self, period: &Period) -> Option<f64> {
        self.prices.prices.day_ahead.mean((period.start, period.end), Time::MAX_UTC)
    }

    /// The month's periods, less those in which all of the subject is in the dark.
    fn lit_periods(&self, subject: Subject) -> impl Iterator<Item = &Period> {
        let sites =
            Vec::from_iter(self.job.config().sites_of(subject.site_ids()).map(|site| site.spec.clone()));
        self.month
            .periods
            .iter()
            .filter(move |period| !sites.iter().all(|site| site.is_dark(period.start, period.end)))
    }

    fn revenue(&self, energy: &Energy) -> Figure {
        let exported = || {
            self.month
                .periods
                .iter()
                .filter_map(|period| Some((period, energy.by_period.get(&period.start)?)))
        };
        let amounts =
            Vec::from_iter(exported().filter_map(|(period, mwh)| Some(mwh * self.day_ahead_price(period)?)));
        self.money(
            Section::Money,
            ("revenue", "Revenue at day-ahead prices"),
            amounts.iter().copied().reduce(|a, b| a + b),
        )
        .estimated_if(energy.is_estimated, "Some of the energy is estimated.")
        .lacking(energy.periods_absent, "with no measurement")
        .lacking(exported().count() - amounts.len(), "with no day-ahead price")
    }

    /// Its trades, its settled periods, and its sites' shares of their cost.
    fn of_portfolio(&self, portfolio: &Portfolio) -> Result<(Traded, Vec<Settled>, Shares)> {
        let (job, month) = (self.job, self.month);
        let trades = trades_in_force(job.lake(), [portfolio], month.span, month.now)?;
        let mut stated =
            trades.iter().filter(|trade| trade.price.is_some()).filter_map(|trade| trade.currency.as_ref());
        if let Some(own) = &self.prices.currency
            && let Some(other) = stated.find(|other| *other != own)
        {
            let (market_id, first, second) =
                (portfolio.market.id.clone(), own.to_string(), other.to_string());
            return Err(Error::Currencies { table: Trade::TABLE.name, market_id, first, second }.into());
        }
        let traded = Traded::of(&trades, &portfolio.market, month.span);
        let sites = job.config().sites_of(&portfolio.sites).map(Subject::Site);
        let at_gate =
            self.at_gate(&Vec::from_iter(sites.chain([Subject::Portfolio(portfolio)])), self.gate)?;
        let settled = costs::settle(&portfolio.id, month, &at_gate, &traded, &self.prices.prices);
        let shares = costs::shares(job, portfolio, &settled, &at_gate)?;
        Ok((traded, settled, shares))
    }

    /// What the trades brought in beyond the day-ahead price. `None` if there are none.
    fn trading(&self, traded: &Traded) -> Option<Figure> {
        let periods = Vec::from_iter(
            self.month
                .periods
                .iter()
                .filter_map(|period| Some((traded.in_period(period)?, self.day_ahead_price(period)))),
        );
        let priced = periods
            .iter()
            .filter(|(traded, _)| !traded.has_unpriced || traded.priced_mwh != 0.0 || traded.proceeds != 0.0);
        let amounts =
            priced.filter_map(|(traded, price)| Some(traded.proceeds - traded.priced_mwh * (*price)?));
        let lacking = periods.iter().filter(|(traded, price)| traded.has_unpriced || price.is_none()).count();
        let figure = self.money(
            Section::Money,
            ("trading_result", "Trades, beyond day-ahead prices"),
            amounts.reduce(|a, b| a + b),
        );
        (!periods.is_empty())
            .then(|| figure.lacking(lacking, "with a trade that has no price, or with no day-ahead price"))
    }

    fn unsettled(&self, subject: Subject, settled: &[Settled]) -> usize {
        let starts: HashSet<_> = settled.iter().map(|one| one.period.start).collect();
        self.lit_periods(subject).filter(|period| !starts.contains(&period.start)).count()
    }

    fn cost(&self, subject: Subject, settled: &[Settled]) -> Figure {
        let by_trades = settled.iter().filter(|one| one.is_by_trades).count();
        let by_forecast = format!(
            "As if the forecast's mean at the {} gate had been sold{}.",
            self.gate,
            if by_trades > 0 {
                format!(", but for {} with trades", counted(by_trades, "period"))
            } else {
                String::new()
            }
        );
        let label = if subject.is_portfolio() { "Imbalance cost" } else { "Imbalance cost, if traded alone" };
        self.money(
            Section::Money,
            ("imbalance_cost", label),
            settled.iter().map(Settled::cost).reduce(|a, b| a + b),
        )
        .estimated_if(by_trades < settled.len(), &by_forecast)
        .lacking(self.unsettled(subject, settled), UNSETTLED)
    }

    /// `status` is that of the portfolio's cost.
    fn share(
        &self,
        (section, label): (Section, &str),
        (shares, place): (&Shares, usize),
        status: Status,
    ) -> Figure {
        let note = if status == Status::Complete { "" } else { "As far as the portfolio's cost is known." };
        let by_capacity = format!(
            "In {}, a site had no measurement or no forecast at the gate, so its error is shared by capacity.",
            counted(shares.periods_by_capacity, "period")
        );
        let share = self.money(section, ("imbalance_cost_share", label), shares.costs.get(place).copied());
        Figure { status, ..share }.noting(note).estimated_if(shares.periods_by_capacity > 0, &by_capacity)
    }

    /// `parts` are the revenue, any trading result, and last the cost.
    fn net(&self, parts: &[Figure]) -> Figure {
        let signed = |part: &Figure| {
            if part.name == "imbalance_cost" { part.value.map(|cost| -cost) } else { part.value }
        };
        let mut net =
            self.money(Section::Money, ("net_revenue", "Net revenue"), parts.iter().map(signed).sum());
        if let Some(status) = [Status::Missing, Status::Incomplete, Status::Estimated]
            .into_iter()
            .find(|status| parts.iter().any(|part| part.status == *status))
        {
            net.status = status;
        }
        net.noting("The lines above, with the cost taken off.")
    }

    fn accuracy(&self, subject: Subject, gates: &[&str]) -> Result<Vec<Figure>> {
        let (mut places, mut errors_mw, mut costs) = (Vec::new(), Vec::new(), Vec::new());
        let (mut unscored, mut stale) = (Vec::new(), Vec::new());
        for (place, gate) in (0_i64..).zip(gates) {
            let (at_gate, id) = (self.at_gate(&[subject], gate)?, subject.id());
            for (period, surplus_mwh) in self
                .month
                .periods
                .iter()
                .filter_map(|period| Some((period, at_gate.surplus_mwh(id, period)?)))
            {
                places.push(place);
                errors_mw.push(-surplus_mwh / period.hours());
                costs.push(
                    self.prices
                        .prices
                        .of(period, Time::MAX_UTC)
                        .map(|prices| prices.imbalance_cost(surplus_mwh)),
                );
            }
            let closed = self
                .lit_periods(subject)
                .filter(|period| subject.market().gate_close(gate, period).is_some());
            unscored.push(closed.filter(|period| at_gate.surplus_mwh(id, period).is_none()).count());
            let was_stale = |period: &&Period| {
                let closed_at = subject.market().gate_close(gate, period);
                closed_at.is_some_and(|closed_at| at_gate.was_stale(id, period, closed_at))
            };
            stale.push(self.month.periods.iter().filter(was_stale).count());
        }
        let frame = df! { "gate" => places, "error_mw" => errors_mw, "cost" => costs }?;
        let values = [
            col("error_mw").is_not_null(),
            col("cost").is_null(),
            col("error_mw").abs(),
            col("error_mw"),
            col("cost"),
        ];
        let by_gate = sums(&frame, ["gate"], values)?;
        let of_gate = |((place, gate), unscored): ((i64, &&str), usize)| {
            let [periods, unpriced, absolute_mw, signed_mw, cost] =
                by_gate.get(&[place]).copied().unwrap_or_default();
            let mean = |sum: Option<f64>| Some(sum? / periods?);
            let figures = [
                Figure::new(Section::Gates, ("periods_scored", "Periods"), periods.or(Some(0.0)), "periods"),
                Figure::new(Section::Gates, ("mae", "Mean absolute error"), mean(absolute_mw), "MW"),
                Figure::new(Section::Gates, ("bias", "Bias"), mean(signed_mw), "MW"),
                self.money(Section::Gates, ("imbalance_cost_at_gate", "Cost, had it been sold"), cost)
                    .lacking(unpriced.unwrap_or(0.0) as usize, "with no prices"),
            ];
            let stale = match stale[place as usize] {
                0 => String::new(),
                count => format!("The forecast was stale at this gate for {}.", counted(count, "period")),
            };
            figures.map(|figure| {
                figure
                    .of(gate)
                    .lacking(unscored, "with no measurement, or no forecast at this gate")
                    .noting(&stale)
            })
        };
        Ok((0..).zip(gates).zip(unscored).flat_map(of_gate).collect())
    }
}
