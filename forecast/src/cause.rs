//! What can hold a plant back.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// A notice of an outage.
    Outage,
    /// A notice of an export limit.
    Limit,
    /// A stop that telemetry shows and no notice explains.
    Stop,
    /// The same for an export limit.
    Curtailment,
    /// Turbines stop in a storm.
    CutOut,
    Snow,
    Ice,
    /// A standing rule that does not depend on the price.
    Rule,
    /// One that does.
    Price,
    /// A grid connection that is shared with other sites.
    Connection,
}

impl Cause {
    pub(crate) fn is_weather(self) -> bool {
        matches!(self, Self::CutOut | Self::Snow | Self::Ice)
    }

    /// Whether nothing says when it will end.
    pub(crate) fn is_unplanned(self) -> bool {
        self.is_weather() || matches!(self, Self::Stop | Self::Curtailment)
    }

    /// Whether it strikes many sites at once.
    pub(crate) fn is_widespread(self) -> bool {
        self.is_weather() || self == Self::Price
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Outage => "outage",
            Self::Limit => "limit",
            Self::Stop => "stop",
            Self::Curtailment => "curtailment",
            Self::CutOut => "cut_out",
            Self::Snow => "snow",
            Self::Ice => "ice",
            Self::Rule => "rule",
            Self::Price => "price",
            Self::Connection => "connection",
        }
    }
}
