//! A comparison in sentences and tables, for the terminal and the page alike.

use gatecast_jobs::lake::Time;

use super::bootstrap::LEAST_DAYS;
use super::candidates::Kind;
use super::{Comparison, Difference, Measure, Score};
use crate::numbers::{counted, money_unit, number, number_or_dash};

const STRETCHES_NAMED: usize = 3;

impl Comparison {
    pub(super) fn unit(&self) -> &str {
        money_unit(self.currency.as_deref())
    }

    pub(super) fn has_costs(&self) -> bool {
        self.rows[0].imbalance_cost.is_some()
    }

    fn local(&self, time: Time) -> String {
        time.with_timezone(&self.detail.timezone).format("%Y-%m-%d %H:%M").to_string()
    }

    pub fn title(&self) -> String {
        format!("Forecasts of {} at the {} gate", self.subject_id, self.gate)
    }

    pub fn scope(&self) -> String {
        format!(
            "From {} to {} ({}), on the {} of {} that every source covers.",
            self.local(self.from),
            self.local(self.to),
            self.detail.timezone,
            counted(self.rows[0].periods, "period"),
            counted(self.days, "day"),
        )
    }

    /// The first row is the header.
    pub fn score_table(&self) -> Vec<Vec<String>> {
        let cost = format!("imbalance cost, {}", self.unit());
        let header = [
            "source",
            &cost,
            "imbalance, MWh",
            "MAE, MW",
            "bias, MW",
            "pinball, MW",
            "periods missed",
            "issued, h before gate",
        ];
        let row = |score: &Score| {
            vec![
                score.source.to_string(),
                number_or_dash(score.imbalance_cost, 0),
                number(score.imbalance_mwh, 1),
                number(score.mae_mw, 3),
                number(score.bias_mw, 3),
                number_or_dash(score.pinball_mw, 3),
                number(score.periods_missed as f64, 0),
                number_or_dash(score.age_minutes.map(|minutes| minutes / 60.0), 1),
            ]
        };
        std::iter::once(header.map(String::from).to_vec()).chain(self.rows.iter().map(row)).collect()
    }

    /// Its name, unit and decimals.
    fn described(&self, measure: Measure) -> (&'static str, &str, usize) {
        match measure {
            Measure::ImbalanceCost => ("imbalance cost", self.unit(), 0),
            Measure::ImbalanceMwh => ("imbalance", "MWh", 1),
            Measure::MaeMw => ("MAE", "MW", 3),
            Measure::BiasMw => ("bias", "MW", 3),
            Measure::PinballMw => ("pinball", "MW", 3),
        }
    }

    pub fn difference_table(&self) -> Vec<Vec<String>> {
        let row = |one: &Difference| {
            let (name, unit, decimals) = self.described(one.measure);
            let [low, high] =
                [0, 1].map(|end| number_or_dash(one.interval.map(|interval| interval[end]), decimals));
            let pair = format!("{} less {}", one.source, one.other);
            vec![
                pair,
                format!("{name}, {unit}"),
                number(one.difference, decimals),
                low,
                high,
                if one.is_clear { "yes" } else { "no" }.into(),
            ]
        };
        let header = ["pair", "measure", "difference", "90% from", "to", "clear"].map(String::from).to_vec();
        std::iter::once(header).chain(self.differences.iter().map(row)).collect()
    }

    /// For each pair, what the data says of cost and of accuracy.
    pub fn verdicts(&self) -> Vec<String> {
        let of_pair = |pair: &[Difference]| {
            let telling =
                pair.iter().filter(|one| matches!(one.measure, Measure::ImbalanceCost | Measure::MaeMw));
            Vec::from_iter(telling.map(|one| self.verdict(one))).join(" ")
        };
        let pairs = self.differences.chunk_by(|a, b| (&a.source, &a.other) == (&b.source, &b.other));
        pairs.map(of_pair).chain(self.bidding_verdict()).collect()
    }

    fn verdict(&self, one: &Difference) -> String {
        let (_, unit, decimals) = self.described(one.measure);
        let (topic, size) =
            if one.measure == Measure::ImbalanceCost { ("cost", "cost") } else { ("accuracy", "mean error") };
        let is_lower = one.difference <= 0.0;
        let (lower, higher) = if is_lower { (&one.source, &one.other) } else { (&one.other, &one.source) };
        let amount = format!("{} {unit}", number(one.difference.abs(), decimals));
        let Some([low, high]) =
            one.interval.map(|[low, high]| if is_lower { [-high, -low] } else { [low, high] })
        else {
            return format!(
                "Under {LEAST_DAYS} days cannot tell {lower} and {higher} apart on {topic}; {lower}'s {size} was {amount} lower."
            );
        };
        let interval = format!("90% interval: {} to {}", number(low, decimals), number(high, decimals));
        if one.is_clear {
            format!("{lower} beats {higher} on {topic}: its {size} was {amount} lower ({interval}).")
        } else {
            format!(
                "The data cannot tell {lower} and {higher} apart on {topic}: {lower}'s {size} was {amount} lower, which may be chance ({interval})."
            )
        }
    }

    fn bidding_verdict(&self) -> Option<String> {
        let bidding = self.bidding.as_ref()?;
        let levels = match (bidding.lowest_percent, bidding.highest_percent) {
            (lowest, highest) if lowest == highest => format!("q{lowest:02}"),
            (lowest, highest) => format!("q{lowest:02} to q{highest:02}"),
        };
        let Difference { difference, interval, is_clear, .. } = bidding.gain;
        let doubt = match interval.map(|ends| ends.map(|end| number(end, 0))) {
            Some([low, high]) if is_clear => format!("90% interval of the gain: {low} to {high}"),
            Some([low, high]) => format!("which may be chance; 90% interval of the gain: {low} to {high}"),
            None => "too few days to tell".into(),
        };
        let without = self.days - bidding.days_with_a_quantile;
        let median = if without > 0 {
            format!(", and the median on {}", counted(without, "day"))
        } else {
            String::new()
        };
        Some(format!(
            "Selling gatecast's cheapest quantile ({levels}{median}) in place of its mean would have {} {} {} ({doubt}).",
            if difference < 0.0 { "lost" } else { "gained" },
            number(difference.abs(), 0),
            self.unit(),
        ))
    }

    /// What each source missed, and what else was left out.
    pub fn remarks(&self) -> Vec<String> {
        let missed = |score: &Score| {
            let stretch = |[from, to]: &[Time; 2]| format!("{} to {}", self.local(*from), self.local(*to));
            let named = Vec::from_iter(score.missed.iter().take(STRETCHES_NAMED).map(stretch)).join(", ");
            let others = score.missed.len().saturating_sub(STRETCHES_NAMED);
            let others =
                if others > 0 { format!(", and {}", counted(others, "more time")) } else { String::new() };
            format!(
                "{} had no forecast by the gate for {}, which no source is judged on: {named}{others}.",
                score.source,
                counted(score.periods_missed, "period")
            )
        };
        // Those two come from Gatecast's rows, and so miss what it does.
        let rows = self.rows.iter().zip(&self.detail.candidates);
        let own = rows.filter(|(score, one)| {
            score.periods_missed > 0 && !matches!(one.kind, Kind::Alone | Kind::WeatherOnly)
        });
        own.map(|(score, _)| missed(score)).chain(self.notes.iter().cloned()).collect()
    }

    /// Adds a remark that the lake cannot know, such as that its data is a sample.
    pub fn remark(&mut self, remark: &str) {
        self.notes.push(remark.into());
    }
}
