//! MSCONS, the EDIFACT message for meter values. LOC names the location and PIA its channel, by OBIS code. Each QTY is
//! a value, and the two DTM segments after it are its start and end. Segments are counted in place of lines.

use super::{Channels, Direction, Value};
use crate::{
    BadRow,
    time::{HOUR, Spelled, Written},
};

/// A segment's elements, each with its components.
struct Segment(Vec<Vec<String>>);

impl Segment {
    fn at(&self, element: usize, component: usize) -> &str {
        self.0.get(element).and_then(|element| element.get(component)).map_or("", |text| text.trim())
    }

    fn text(&self) -> String {
        Vec::from_iter(self.0.iter().map(|element| element.join(":"))).join("+")
    }
}

struct Channel<'a> {
    obis: &'a str,
    direction: Direction,
    is_power: bool,
}

pub(super) fn read(text: &str, channels: &mut Channels) -> Result<(), (u64, String)> {
    let segments = segments(text.trim_start());
    if segments.last().is_none_or(|last| last.at(0, 0) != "UNZ") {
        return Err((
            segments.len() as u64,
            "the closing UNZ segment is missing, so the file is cut short".into(),
        ));
    }
    let (mut location, mut channel) = ("", None);
    for (index, segment) in segments.iter().enumerate() {
        let line = index as u64 + 1;
        match (segment.at(0, 0), &channel) {
            ("UNH", _) if segment.at(2, 0) != "MSCONS" => {
                return Err((
                    line,
                    format!("this is an EDIFACT {} message, and not MSCONS", segment.at(2, 0)),
                ));
            }
            // Code 1 withdraws a message that was sent before.
            ("BGM", _) if segment.at(3, 0) == "1" => {
                return Err((
                    line,
                    "this message cancels an earlier one; import the one that replaces it".into(),
                ));
            }
            ("LOC", _) => (location, channel) = (segment.at(2, 0), None),
            ("LIN", _) => channel = None,
            ("PIA", _) => channel = Channel::new(segment.at(2, 0)),
            ("QTY", Some(channel)) => {
                let details =
                    segments[index + 1..].iter().take_while(|next| ["DTM", "STS"].contains(&next.at(0, 0)));
                match channel.read(segment, &Vec::from_iter(details)) {
                    Ok((span, kwh)) => {
                        let Channel { obis, direction, .. } = *channel;
                        channels.add(Value { meter: location, channel: obis, direction, span, kwh, line });
                    }
                    Err(reason) => channels.bad_rows.push(BadRow { line, text: segment.text(), reason }),
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl<'a> Channel<'a> {
    /// `None` for all but a load profile of active power or energy, such as `1-1:2.29.0`.
    fn new(obis: &'a str) -> Option<Self> {
        let mut groups = obis.strip_prefix("1-")?.split_once(':')?.1.split('.');
        let direction = match groups.next()? {
            "1" => Direction::FromGrid,
            "2" => Direction::ToGrid,
            _ => return None,
        };
        let kind = groups.next().filter(|kind| ["5", "9", "29"].contains(kind))?;
        Some(Self { obis, direction, is_power: kind == "5" })
    }

    fn read(&self, quantity: &Segment, details: &[&Segment]) -> Result<([Written; 2], Option<f64>), String> {
        let time = |qualifier| {
            let found =
                details.iter().find(|detail| detail.at(0, 0) == "DTM" && detail.at(1, 0) == qualifier);
            let text = found.ok_or_else(|| format!("no DTM+{qualifier} follows it"))?.at(1, 1);
            Spelled::parse(text)
                .and_then(|time| time.read(None))
                .ok_or_else(|| format!("{text:?} is not a time"))
        };
        let span = [time("163")?, time("164")?];
        let [start, end] = span.map(Written::as_utc);
        let hours = (end - start) as f64 / HOUR as f64;
        let unit_kwh = match quantity.at(1, 2) {
            "" if self.is_power => hours,
            "" | "KWH" => 1.0,
            "MWH" => 1e3,
            "KWT" => hours,
            "MAW" => 1e3 * hours,
            unit => return Err(format!("its unit is {unit:?}; allowed: KWH, MWH, KWT or MAW")),
        };
        // 20 is a value that cannot be used, and 187 a forecast.
        if ["20", "187"].contains(&quantity.at(1, 0)) {
            return Ok((span, None));
        }
        let number =
            quantity.at(1, 1).replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
        let number = number.ok_or_else(|| format!("{:?} is not a number", quantity.at(1, 1)))?;
        Ok((span, Some(number * unit_kwh)))
    }
}

/// An unfinished segment at the end is left out.
fn segments(text: &str) -> Vec<Segment> {
    let mut letters = text.chars().filter(|letter| !matches!(letter, '\r' | '\n'));
    let mut marks = [':', '+', '.', '?', ' ', '\''];
    if text.starts_with("UNA") {
        marks.iter_mut().zip(letters.by_ref().skip(3)).for_each(|(mark, stated)| *mark = stated);
    }
    let [component_end, element_end, _, release, _, segment_end] = marks;
    let (mut segments, mut elements, mut components, mut component) =
        (Vec::new(), Vec::new(), Vec::new(), String::new());
    while let Some(letter) = letters.next() {
        if letter == release {
            component.extend(letters.next());
        } else if [component_end, element_end, segment_end].contains(&letter) {
            components.push(std::mem::take(&mut component));
            elements.extend((letter != component_end).then(|| std::mem::take(&mut components)));
            segments.extend((letter == segment_end).then(|| Segment(std::mem::take(&mut elements))));
        } else {
            component.push(letter);
        }
    }
    segments
}
