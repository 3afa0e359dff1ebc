//! The reports' plots, as SVG. No name that a user typed is drawn in them.

use std::ops::Range;

use plotters::prelude::*;

const SIZE: (u32, u32) = (520, 300);
/// The share of the room between two whole numbers that their bars take.
const BARS_WIDTH: f64 = 0.8;
const MOST_NAMED_TICKS: usize = 6;

pub type Colour = (u8, u8, u8);
pub type Points = Vec<(f64, f64)>;
/// Its title and its range.
type Axis<'a> = (&'a str, Range<f64>);

#[must_use]
pub struct Plot<'a> {
    x: Axis<'a>,
    y: Axis<'a>,
    /// An outline, filled faintly.
    bands: Vec<(Colour, Points)>,
    lines: Vec<(Colour, Points)>,
    /// Side by side, around whole numbers.
    bars: Vec<(Colour, Points)>,
    has_markers: bool,
    /// In place of the numbers 0, 1, 2 and so on, along the bottom.
    tick_names: Vec<String>,
}

impl<'a> Plot<'a> {
    pub fn of_lines(x: Axis<'a>, y: Axis<'a>, lines: Vec<(Colour, Points)>) -> Self {
        Self { x, y, bands: Vec::new(), lines, bars: Vec::new(), has_markers: false, tick_names: Vec::new() }
    }

    pub fn of_bars(x: Axis<'a>, y: Axis<'a>, bars: Vec<(Colour, Points)>) -> Self {
        Self { bars, ..Self::of_lines(x, y, Vec::new()) }
    }

    pub fn with_markers(self) -> Self {
        Self { has_markers: true, ..self }
    }

    pub fn with_band(mut self, colour: Colour, outline: Points) -> Self {
        self.bands.push((colour, outline));
        self
    }

    pub fn with_tick_names(self, tick_names: Vec<String>) -> Self {
        Self { tick_names, ..self }
    }

    pub(super) fn svg(&self) -> String {
        let mut svg = String::new();
        match self.draw(&mut svg) {
            Ok(()) => svg,
            Err(_) => "<p>This plot could not be drawn.</p>".into(),
        }
    }

    fn x_label(&self, value: f64) -> String {
        if self.tick_names.is_empty() {
            return short(value);
        }
        let is_whole = value > -0.5 && (value - value.round()).abs() < 1e-6;
        self.tick_names.get(value.round() as usize).filter(|_| is_whole).cloned().unwrap_or_default()
    }

    fn draw(&self, svg: &mut String) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let rgb = |(red, green, blue): Colour| RGBColor(red, green, blue);
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let is_named = !self.tick_names.is_empty();
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .margin_right(if is_named { 28 } else { 12 })
            .x_label_area_size(40)
            .y_label_area_size(if self.y.1.start < 0.0 || self.y.1.end >= 1000.0 { 62 } else { 46 })
            .build_cartesian_2d(self.x.1.clone(), self.y.1.clone())?;
        chart
            .configure_mesh()
            .x_desc(self.x.0)
            .y_desc(self.y.0)
            .x_labels(if is_named { MOST_NAMED_TICKS.min(self.tick_names.len()) + 1 } else { 13 })
            .y_labels(8)
            .x_label_formatter(&|value| self.x_label(*value))
            .y_label_formatter(&|value| short(*value))
            .max_light_lines(0)
            .bold_line_style(RGBColor(232, 235, 238))
            .axis_style(RGBColor(150, 156, 164))
            .label_style(("sans-serif", 15, &RGBColor(70, 76, 84)))
            .draw()?;
        for (colour, outline) in &self.bands {
            chart.draw_series([Polygon::new(outline.clone(), rgb(*colour).mix(0.18))])?;
        }
        for (index, (colour, points)) in self.bars.iter().enumerate() {
            let width = BARS_WIDTH / self.bars.len() as f64;
            let left = index as f64 * width - BARS_WIDTH / 2.0;
            let bar = |(x, y): &(f64, f64)| {
                Rectangle::new([(x + left, 0.0), (x + left + width, *y)], rgb(*colour).filled())
            };
            chart.draw_series(points.iter().map(bar))?;
        }
        for (colour, points) in &self.lines {
            let line = LineSeries::new(points.iter().copied(), rgb(*colour).filled().stroke_width(2));
            chart.draw_series(line.point_size(if self.has_markers { 2 } else { 0 }))?;
        }
        area.present()
    }
}

fn short(value: f64) -> String {
    let (unit, suffix) =
        [(1e6, "M"), (1e3, "k")].into_iter().find(|(unit, _)| value.abs() >= *unit).unwrap_or((1.0, ""));
    format!("{}{suffix}", (value / unit * 100.0).round() / 100.0 + 0.0)
}
