//! What the desk enters, and what it is told.

use gatecast_lake::{Text, Time, table};

table! {
    /// One version of a person's correction to the forecast of a site or portfolio. Of the versions with one override_id, the last known is in force.
    Override in "bronze/overrides", key subject_id, time known_at..known_at, followed false, copied true {
        /// The site or portfolio.
        subject_id: Text,
        /// Which of the two it was when this was entered.
        is_portfolio: bool,
        /// Shared by an override and those that amend or cancel it.
        override_id: Text,
        /// When it begins.
        start_at: Time,
        /// When it ends, excluded.
        end_at: Time,
        /// What the mean is set to. Null if change_mw is given.
        mean_mw: Option<f64>,
        /// What is added to the model's mean. Null if mean_mw is given.
        change_mw: Option<f64>,
        /// Who entered this version.
        author: Text,
        /// Why.
        reason: Text,
        /// This version withdraws the override.
        cancelled: bool,
        /// When it was entered.
        known_at: Time,
    }
}

table! {
    /// One event that an alert rule found, from when it was raised until it cleared.
    AlertEvent in "ops/alerts", key rule_id, time settled_at..settled_at, followed false {
        /// The rule's id in the config.
        rule_id: Text,
        /// Names the event. It is the same in the message that raises it and the one that clears it.
        alert_id: Text,
        /// The rule's kind, such as ramp.
        kind: Text,
        /// The site or portfolio. Null if it is about something else, such as a gateway.
        subject_id: Option<Text>,
        /// Tells apart the events of one rule and subject: up or down, with a gate's name if it has one; or a broken limit's name and what broke it.
        variant: Text,
        /// What was last found at or above the threshold.
        message: Text,
        /// When it was raised.
        raised_at: Time,
        /// When it cleared. Null while it holds.
        cleared_at: Option<Time>,
        /// Found by a run with --now.
        replayed: bool,
        /// When the webhook took the message that raised it, by the true clock. Null until then, and without a webhook.
        raised_sent_at: Option<Time>,
        /// The same for the message that cleared it.
        cleared_sent_at: Option<Time>,
        /// Until then a process is sending it, and no other does.
        sending_until: Option<Time>,
        /// Why the last try to send it failed. Null once it is sent.
        send_error: Option<Text>,
        /// When it had cleared and nothing was left to send. 2200-01-01T00:00:00Z until then.
        settled_at: Time,
    }
}
