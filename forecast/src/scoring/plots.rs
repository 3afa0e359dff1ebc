//! The report's plots, as SVG. No name that a user typed is drawn in them.

use std::ops::Range;

use plotters::prelude::*;

const SIZE: (u32, u32) = (520, 300);

pub(super) type Colour = (u8, u8, u8);
pub(super) type Points = Vec<(f64, f64)>;

pub(super) struct Plot {
    pub x: (&'static str, Range<f64>),
    pub y: (&'static str, Range<f64>),
    /// An outline, filled faintly.
    pub band: Option<(Colour, Points)>,
    pub lines: Vec<(Colour, Points)>,
    pub has_markers: bool,
}

impl Plot {
    pub fn svg(&self) -> String {
        let mut svg = String::new();
        match self.draw(&mut svg) {
            Ok(()) => svg,
            Err(_) => "<p>This plot could not be drawn.</p>".into(),
        }
    }

    fn draw(&self, svg: &mut String) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let rgb = |(red, green, blue): Colour| RGBColor(red, green, blue);
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .x_label_area_size(40)
            .y_label_area_size(46)
            .build_cartesian_2d(self.x.1.clone(), self.y.1.clone())?;
        let short = |value: &f64| format!("{}", (value * 100.0).round() / 100.0);
        chart
            .configure_mesh()
            .x_desc(self.x.0)
            .y_desc(self.y.0)
            .x_labels(13)
            .y_labels(8)
            .x_label_formatter(&short)
            .y_label_formatter(&short)
            .max_light_lines(0)
            .bold_line_style(RGBColor(232, 235, 238))
            .axis_style(RGBColor(150, 156, 164))
            .label_style(("sans-serif", 15, &RGBColor(70, 76, 84)))
            .draw()?;
        if let Some((colour, outline)) = &self.band {
            chart.draw_series([Polygon::new(outline.clone(), rgb(*colour).mix(0.18))])?;
        }
        for (colour, points) in &self.lines {
            let line = LineSeries::new(points.iter().copied(), rgb(*colour).filled().stroke_width(2));
            chart.draw_series(line.point_size(if self.has_markers { 2 } else { 0 }))?;
        }
        area.present()
    }
}
