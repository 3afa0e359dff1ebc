use chrono::TimeDelta;
use chrono_tz::{America, Asia, Australia, Europe, Tz};
use gatecast_forecast::*;

use crate::world::*;

fn in_zone(timezone: Tz, period_minutes: u32) -> Market {
    Market { timezone, ..market(period_minutes) }
}

fn gate(name: &str, rule: GateRule) -> Gate {
    Gate { name: name.into(), rule, periods: None, valid_from: None, valid_to: None }
}

fn germany() -> Market {
    let daily = |time: &str, days_before| GateRule::Daily { local_time: time.parse().unwrap(), days_before };
    let gates = vec![
        gate("day-ahead", daily("12:00:00", 1)),
        Gate { periods: Some(49..=96), ..gate("ida3", daily("10:00:00", 0)) },
        Gate {
            valid_to: "2025-06-01".parse().ok(),
            ..gate("continuous", GateRule::Rolling { minutes_before: 30 })
        },
        Gate {
            valid_from: "2025-06-02".parse().ok(),
            ..gate("continuous", GateRule::Rolling { minutes_before: 5 })
        },
    ];
    Market { gates, ..in_zone(Europe::Berlin, 15) }
}

#[test]
fn clock_change_days_have_their_own_number_of_periods() {
    for (zone, minutes, day, count) in [
        (Europe::Berlin, 15, "2025-03-30", 92),
        (Europe::Berlin, 15, "2025-10-26", 100),
        (Europe::London, 30, "2025-03-30", 46),
        (Europe::London, 30, "2025-10-26", 50),
        (America::Santiago, 60, "2025-09-07", 23),
        (America::Havana, 60, "2025-11-02", 25),
        (Australia::Lord_Howe, 30, "2025-10-05", 47),
        (Australia::Lord_Howe, 60, "2025-04-06", 25),
        (Australia::Brisbane, 5, "2025-10-05", 288),
    ] {
        let market = in_zone(zone, minutes);
        let periods = market.periods_of_day(day.parse().unwrap());
        assert!(periods.iter().map(|period| period.number).eq(1..=count), "{zone} {day}");
        for period in periods {
            assert_eq!(market.period_at(period.start), period);
            assert_eq!(market.period_at(period.end - TimeDelta::microseconds(1)), period);
            assert_eq!(market.period_at(period.end).start, period.end);
        }
    }
}

#[test]
fn hours_start_on_the_local_hour_in_a_half_hour_zone() {
    let period = in_zone(Asia::Kolkata, 60).period_at(at("2025-06-01T19:00"));
    assert_eq!((period.start, period.number), (at("2025-06-01T18:30"), 1));
    assert_eq!(period.market_day.to_string(), "2025-06-02");
}

#[test]
fn daily_gates_and_their_periods_follow_local_time_across_a_clock_change() {
    let market = germany();
    let close = |name, start| market.gate_close(name, &market.period_at(at(start)));
    assert_eq!(close("day-ahead", "2025-03-30T10:00"), Some(at("2025-03-29T11:00")));
    assert_eq!(close("day-ahead", "2025-03-31T10:00"), Some(at("2025-03-30T10:00")));
    assert_eq!(close("ida3", "2025-03-30T10:00"), Some(at("2025-03-30T08:00")));
    assert_eq!(close("ida3", "2025-03-30T09:45"), None);
    assert_eq!(close("ida3", "2025-10-26T22:45"), Some(at("2025-10-26T09:00")));
    assert_eq!(close("no such gate", "2025-03-30T10:00"), None);
}

#[test]
fn the_last_gate_is_the_latest_that_is_valid_on_the_delivery_day() {
    let last = |market: &Market, start| market.last_gate(&market.period_at(at(start)));
    assert_eq!(last(&germany(), "2025-06-01T21:45"), at("2025-06-01T21:15"));
    assert_eq!(last(&germany(), "2025-06-01T22:00"), at("2025-06-01T21:55"));
    assert_eq!(last(&market(60), "2025-06-01T22:00"), at("2025-06-01T21:45"));
}

#[test]
fn the_next_gate_is_strictly_later() {
    let (germany, plain) = (germany(), market(15));
    let next = germany.next_gate(at("2025-06-03T09:55")).unwrap();
    assert_eq!((next.name, next.closes_at), ("day-ahead", at("2025-06-03T10:00")));
    assert_eq!(next.period.start, at("2025-06-03T22:00"));
    let next = plain.next_gate(hour(1.0)).unwrap();
    assert_eq!((next.name, next.closes_at, next.period.start), (DEFAULT_GATE_NAME, hour(1.25), hour(1.5)));
}
