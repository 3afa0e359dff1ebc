//! Splits a date and time into its parts, whatever its punctuation.

use chrono::{NaiveDate, NaiveTime};

use super::{DAY, HOUR, MINUTE, PLAUSIBLE};
use crate::DateOrder;

/// A reading of a clock, and its offset from UTC if one was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Written {
    pub wall: i64,
    pub offset: Option<i32>,
}

impl Written {
    /// Unix seconds, taking a time with no offset as UTC.
    pub fn as_utc(self) -> i64 {
        self.wall - i64::from(self.offset.unwrap_or(0))
    }

    /// Unix seconds or milliseconds, compact digits, or a spreadsheet's day count.
    pub fn from_number(number: f64) -> Option<Self> {
        const SPREADSHEET_DAY_OF_1970: f64 = 25_569.0;
        let (seconds, offset) = match number {
            2e4..8e4 => ((number - SPREADSHEET_DAY_OF_1970) * DAY as f64, None),
            3e8..1.98e9 => (number, Some(0)),
            3e11..5e12 => (number / 1e3, Some(0)),
            _ => return Spelled::compact(&number.to_string())?.read(None),
        };
        Some(Self { wall: seconds.round() as i64, offset }).filter(|time| PLAUSIBLE.contains(&time.wall))
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Spelled {
    /// The date's three numbers as written, or in `order` if the spelling shows it.
    date: [u32; 3],
    order: Option<DateOrder>,
    short_year: bool,
    second_of_day: i64,
    offset: Option<i32>,
}

impl Spelled {
    pub fn parse(text: &str) -> Option<Self> {
        let mut rest = Scanner(text.as_bytes());
        let (mut numbers, mut month) = ([(0, 0); 3], None);
        let mut count = 0;
        while count + usize::from(month.is_some()) < 3 {
            rest.skip(b" -/.,");
            if let Some(number) = rest.number() {
                if number.1 > 4 {
                    return Self::compact(text);
                }
                numbers[count] = number;
                count += 1;
            } else {
                let word = rest.word()?;
                match position_in(&MONTHS, word) {
                    Some(index) if month.is_none() => month = Some(index + 1),
                    _ => drop(position_in(&FILLERS, word)?),
                }
            }
        }
        let [(first, first_digits), (second, second_digits), (third, third_digits)] = numbers;
        let (date, order) = match month {
            Some(month) if first_digits == 4 => ([first, month, second], Some(DateOrder::Ymd)),
            Some(month) if second_digits >= 2 => ([first, month, second], Some(DateOrder::Dmy)),
            Some(_) => return None,
            None => ([first, second, third], (first_digits == 4).then_some(DateOrder::Ymd)),
        };
        let (second_of_day, offset) = rest.clock()?;
        Some(Self { date, order, short_year: third_digits <= 2, second_of_day, offset })
    }

    /// `20240301`, then optionally `T` and `hh`, `hhmm` or `hhmmss`.
    fn compact(text: &str) -> Option<Self> {
        let (date, rest) = text.split_at_checked(8)?;
        let date: u32 = date.parse().ok()?;
        let (second_of_day, offset) = Scanner(rest.as_bytes()).clock()?;
        let date = [date / 10_000, date / 100 % 100, date % 100];
        Some(Self { date, order: Some(DateOrder::Ymd), short_year: false, second_of_day, offset })
    }

    pub fn needs_order(&self) -> bool {
        self.order.is_none()
    }

    /// Such a year could be at either end.
    pub fn has_short_year(&self) -> bool {
        self.short_year
    }

    /// The only order in which a date with a four-digit year exists.
    pub fn shown_order(&self) -> Option<DateOrder> {
        match (self.read(Some(DateOrder::Dmy)), self.read(Some(DateOrder::Mdy))) {
            _ if self.order.is_some() || self.short_year => None,
            (Some(_), None) => Some(DateOrder::Dmy),
            (None, Some(_)) => Some(DateOrder::Mdy),
            _ => None,
        }
    }

    /// Whether the date has more than one reading.
    pub fn is_ambiguous(&self) -> bool {
        let day_first = self.read(Some(DateOrder::Dmy));
        self.order.is_none() && (self.short_year || day_first != self.read(Some(DateOrder::Mdy)))
    }

    /// Whether it is later than any [`PLAUSIBLE`] time, with day and month in either order, or is all nines.
    pub fn is_far_future(&self) -> bool {
        let mut readings =
            [DateOrder::Dmy, DateOrder::Mdy].into_iter().filter_map(|order| self.wall(Some(order)));
        readings.any(|wall| wall >= PLAUSIBLE.end) || matches!(self.date, [9999, 99, 99] | [99, 99, 9999])
    }

    pub fn read(&self, order: Option<DateOrder>) -> Option<Written> {
        let wall = self.wall(order).filter(|wall| PLAUSIBLE.contains(wall))?;
        Some(Written { wall, offset: self.offset })
    }

    fn wall(&self, order: Option<DateOrder>) -> Option<i64> {
        let (year, month, day) = match (self.order.or(order).unwrap_or(DateOrder::Dmy), self.date) {
            (DateOrder::Ymd, [year, month, day])
            | (DateOrder::Dmy, [day, month, year])
            | (DateOrder::Mdy, [month, day, year]) => (year, month, day),
        };
        let year = match year {
            0..80 => 2000 + year,
            80..100 => 1900 + year,
            _ => year,
        };
        let date = NaiveDate::from_ymd_opt(i32::try_from(year).ok()?, month, day)?;
        Some(date.and_time(NaiveTime::MIN).and_utc().timestamp() + self.second_of_day)
    }
}

/// `Z`, `+01:00`, `-0500`, `UTC+1`, or an abbreviation that has one meaning.
pub(crate) fn offset_seconds(text: &str) -> Option<i32> {
    Scanner(text.as_bytes()).offset().flatten()
}

const MONTHS: [&[&str]; 12] = [
    &["jan"],
    &["feb"],
    &["mar", "mrz", "mär"],
    &["apr"],
    &["may", "mai"],
    &["jun"],
    &["jul"],
    &["aug"],
    &["sep"],
    &["oct", "okt"],
    &["nov"],
    &["dec", "dez"],
];
const FILLERS: [&[&str]; 1] = [&["mon", "tue", "wed", "thu", "fri", "sat", "sun", "st", "nd", "rd", "th"]];
const ZONES: [(&[&str], i32); 8] = [
    (&["z", "utc", "gmt", "wet"], 0),
    (&["cet", "mez", "west"], 1),
    (&["cest", "mesz", "eet"], 2),
    (&["eest"], 3),
    (&["edt"], -4),
    (&["mdt"], -6),
    (&["pdt"], -7),
    (&["jst"], 9),
];

fn position_in(table: &[&[&str]], word: &[u8]) -> Option<u32> {
    let starts =
        |prefix: &&str| word.get(..prefix.len()).is_some_and(|w| w.eq_ignore_ascii_case(prefix.as_bytes()));
    (0..).zip(table).find(|(_, prefixes)| prefixes.iter().any(starts)).map(|(index, _)| index)
}

#[derive(Clone, Copy)]
struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|&&byte| wanted(byte)).count());
        self.0 = rest;
        taken
    }

    fn skip(&mut self, bytes: &[u8]) -> bool {
        !self.take(|byte| bytes.contains(&byte)).is_empty()
    }

    /// A number and how many digits it has.
    fn number(&mut self) -> Option<(u32, usize)> {
        let digits = self.take(|byte| byte.is_ascii_digit());
        let value = digits.iter().take(9).fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        (!digits.is_empty()).then_some((value, digits.len()))
    }

    fn word(&mut self) -> Option<&'a [u8]> {
        Some(self.take(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())).filter(|word| !word.is_empty())
    }

    /// The time of day and offset, which must end the text. Spreadsheets leave midnight out.
    fn clock(mut self) -> Option<(i64, Option<i32>)> {
        self.skip(b" Tt,_.");
        let [mut hour, minute, second] = match self.number() {
            None => [0; 3],
            Some((digits, 6)) => [digits / 10_000, digits / 100 % 100, digits % 100],
            Some((digits, 4)) => [digits / 100, digits % 100, 0],
            Some((hour, 1 | 2)) => {
                let mut part = || {
                    if self.skip(b":.") { self.number().filter(|n| n.1 <= 2).map(|n| n.0) } else { Some(0) }
                };
                [hour, part()?, part()?]
            }
            Some(_) => return None,
        }
        .map(i64::from);
        let rounds_up = self.skip(b".,") && self.take(|byte| byte.is_ascii_digit()).first() >= Some(&b'5');
        // Spreadsheets put a narrow no-break space before AM and PM.
        self.skip(" \u{a0}\u{202f}".as_bytes());
        if let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', rest @ ..] = self.0 {
            hour = Some(hour).filter(|hour| *hour <= 12)? % 12
                + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
            self.0 = rest;
        }
        let second_of_day = hour * HOUR + minute * MINUTE + second;
        if minute > 59 || second > 60 || second_of_day > DAY {
            return None;
        }
        Some((second_of_day + i64::from(rounds_up), self.offset()?))
    }

    /// `None` if anything but an offset is left.
    fn offset(mut self) -> Option<Option<i32>> {
        self.skip(b" ");
        let mut offset = match self.word() {
            None => None,
            Some(word) => {
                let is_word = |name: &&str| word.eq_ignore_ascii_case(name.as_bytes());
                Some(ZONES.iter().find(|(names, _)| names.iter().any(is_word))?.1 * 3600)
            }
        };
        self.skip(b" ");
        if let [sign @ (b'+' | b'-'), rest @ ..] = self.0 {
            self.0 = rest;
            let (hours, minutes) = match self.number()? {
                (digits, 4) => (digits / 100, digits % 100),
                (hours, _) if self.skip(b":") => (hours, self.number()?.0),
                (hours, _) => (hours, 0),
            };
            let seconds = (hours <= 14 && minutes < 60).then(|| (hours * 3600 + minutes * 60) as i32)?;
            offset = Some(if *sign == b'-' { -seconds } else { seconds });
        }
        self.0.is_empty().then_some(offset)
    }
}
