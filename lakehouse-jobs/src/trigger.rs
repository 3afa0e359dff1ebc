//! When runs happen.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// Everything that is waiting, in bounded micro-batches.
    #[default]
    AvailableNow,
    /// One micro-batch.
    Once,
    /// A run at each multiple of this since midnight UTC.
    Every(Duration),
    /// A run as soon as telemetry arrives.
    Continuous,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "allowed: available-now, once, continuous, or every=DURATION with whole seconds from 1s to 24h, such as every=5m"
)]
pub struct UnknownTrigger;

impl std::str::FromStr for Trigger {
    type Err = UnknownTrigger;

    fn from_str(text: &str) -> Result<Self, UnknownTrigger> {
        let text = text.trim().to_lowercase();
        match text.replace(['-', '_'], "").as_str() {
            "availablenow" => Ok(Self::AvailableNow),
            "once" => Ok(Self::Once),
            "continuous" => Ok(Self::Continuous),
            _ => (text.strip_prefix("every=").and_then(|period| humantime::parse_duration(period).ok()))
                .filter(|period| period.subsec_nanos() == 0 && (1..=86_400).contains(&period.as_secs()))
                .map(Self::Every)
                .ok_or(UnknownTrigger),
        }
    }
}

impl Trigger {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::AvailableNow => "available-now",
            Self::Once => "once",
            Self::Every(_) => "every",
            Self::Continuous => "continuous",
        }
    }

    pub fn repeats(self) -> bool {
        matches!(self, Self::Every(_) | Self::Continuous)
    }
}
