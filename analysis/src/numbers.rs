//! Figures as people read them.

/// With commas between thousands, and no minus on what rounds to zero.
pub(crate) fn number(value: f64, decimals: usize) -> String {
    let text = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let groups = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    let sign = if value < 0.0 && text.contains(|digit| ('1'..='9').contains(&digit)) { "-" } else { "" };
    format!("{sign}{}{fraction}", Vec::from_iter(groups).join(","))
}

pub(crate) fn number_or_dash(value: Option<f64>, decimals: usize) -> String {
    value.map_or_else(|| "-".into(), |value| number(value, decimals))
}

/// Such as `1 day` or `1,200 days`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count as f64, 0), if count == 1 { "" } else { "s" })
}

/// What stands after an amount of money.
pub(crate) fn money_unit(currency: Option<&str>) -> &str {
    currency.unwrap_or("currency units")
}

pub(crate) const NO_CURRENCY: &str =
    "Neither the prices nor the config state a currency: set `currency` in the [[market]].";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_zero_has_no_sign() {
        let found = [(1_234_567.891, 2), (-999.6, 0), (-0.004, 2), (12.0, 1)]
            .map(|(value, decimals)| number(value, decimals));
        assert_eq!(found, ["1,234,567.89", "-1,000", "0.00", "12.0"]);
    }
}
