//! What a schedule takes from the forecast: its mean, a level from 1% to 99%, or the cheapest level.

use std::sync::LazyLock;

use gatecast_files::config::UnknownWord;
use gatecast_files::sheet::fold;
use gatecast_forecast::quantile_at;

use crate::tables::Forecast;

/// `q01` to `q99`.
static NAMES: LazyLock<Vec<String>> =
    LazyLock::new(|| (1..=99).map(|percent| format!("q{percent:02}")).collect());

/// The forecast's mean, or one of its percentiles.
#[derive(Clone, Copy, Debug)]
pub struct Quantile {
    /// `mean`, `cheapest`, or `q01` to `q99`.
    pub name: &'static str,
    /// `None` is the mean.
    percent: Option<u8>,
}

impl std::str::FromStr for Quantile {
    type Err = UnknownWord;

    /// Takes `mean`, `cheapest`, `q07`, `q7`, `7` or `7%`. A name may be in any case, and end in `_mw`.
    fn from_str(text: &str) -> Result<Self, UnknownWord> {
        let folded = fold(text);
        let name = folded.strip_suffix("mw").unwrap_or(&folded);
        if name == "mean" {
            return Ok(Self { name: "mean", percent: None });
        }
        if name == Self::CHEAPEST.name {
            return Ok(Self::CHEAPEST);
        }
        // Folding drops punctuation, which would turn q2.5 into q25.
        let is_one_number = text.split(|c: char| !c.is_numeric()).filter(|run| !run.is_empty()).count() == 1;
        let digits = name.strip_prefix('q').unwrap_or_else(|| text.trim().trim_end_matches('%'));
        digits.parse().ok().filter(|_| is_one_number).and_then(Self::percentile).ok_or_else(|| UnknownWord {
            found: text.to_owned(),
            allowed: vec!["mean", "cheapest", "or a whole percentage from q01 to q99"],
        })
    }
}

impl Quantile {
    /// An export puts the level that prices favour in its place.
    const CHEAPEST: Self = Self { name: "cheapest", percent: Some(50) };
    pub(super) const MEDIAN: Self = Self { name: "q50", percent: Some(50) };

    pub(super) fn percentile(percent: u8) -> Option<Self> {
        let name = NAMES.get(usize::from(percent).checked_sub(1)?)?;
        Some(Self { name, percent: Some(percent) })
    }

    pub(super) fn is_cheapest(self) -> bool {
        self.name == Self::CHEAPEST.name
    }

    /// To 0.1 MW, as schedules are.
    pub(super) fn scheduled_mw(self, row: &Forecast) -> f64 {
        let published = [row.q05_mw, row.q10_mw, row.q25_mw, row.q50_mw, row.q75_mw, row.q90_mw, row.q95_mw];
        // A published level is exported as it stands.
        let most_mw = row.available_mw.max(row.q95_mw);
        let at = |percent| quantile_at(&published, most_mw, f64::from(percent) / 100.0);
        to_tenth(self.percent.map_or(row.mean_mw, at))
    }
}

/// As schedules are. Adding zero turns -0 into 0.
pub(super) fn to_tenth(mw: f64) -> f64 {
    (mw * 10.0).round() / 10.0 + 0.0
}
