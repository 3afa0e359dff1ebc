//! A scorecard as one self-contained web page.

use super::errors::Errors;
use super::fleet::FleetScores;
use super::scorecard::{Day, DayPoint, HEADINGS, Scorecard, Scores, day_error, figures};
use crate::html::{self, Colour, Plot, Points, escape, figure, key};
use crate::math::share;
use crate::quantiles::QUANTILES;

const FORECAST: Colour = (0, 104, 181);
const WEATHER_ONLY: Colour = (222, 132, 0);
const PERSISTENCE: Colour = (140, 146, 154);
const MEASURED: Colour = (24, 26, 30);
const BUCKETS: [Colour; 6] =
    [FORECAST, WEATHER_ONLY, (0, 150, 110), (196, 96, 156), (86, 180, 233), MEASURED];

/// `title` and `notes` (such as the dates, or a caveat about the weather) are plain text.
pub fn report_html(scorecard: &Scorecard, title: &str, notes: &[&str]) -> String {
    page(scorecard, title, notes, "")
}

/// As [`report_html`], with the portfolios, the days' energy and each day at a gate.
pub fn fleet_report_html(scores: &FleetScores, title: &str, notes: &[&str]) -> String {
    let tables =
        scores.tables().into_iter().map(|(title, rows)| format!("<h2>{title}</h2>{}", html::table(&rows)));
    page(scores.sites(), title, notes, &tables.collect::<String>())
}

fn page(scorecard: &Scorecard, title: &str, notes: &[&str], further: &str) -> String {
    let notes: String = notes.iter().map(|note| format!("<p>{}</p>", escape(note))).collect();
    let body = if scorecard.by_lead_hour.is_empty() {
        format!("<p>{scorecard}</p>")
    } else {
        [
            headlines(scorecard),
            by_lead(scorecard),
            reliability(scorecard),
            by_site(scorecard),
            worst_days(scorecard),
        ]
        .concat()
    };
    html::document(title, &format!("{notes}{body}{further}"))
}

fn headlines(scorecard: &Scorecard) -> String {
    let Some(&(lead, Scores { forecast, weather_only, persistence })) = scorecard.by_lead().first() else {
        return String::new();
    };
    let against = |other: Errors, name: &str| {
        let change = 100.0 * share(forecast.mae() - other.mae(), other.mae());
        let figure = format!("{:.0}% {}", change.abs(), if change > 0.0 { "more" } else { "less" });
        (other.mae() > 0.0).then(|| (figure, format!("error than {name}, {lead} ahead")))
    };
    let held = 100.0 * scorecard.total().forecast.coverage();
    let headlines = [
        Some((
            format!("{:.1}%", forecast.mae()),
            format!("of capacity is the mean absolute error, {lead} ahead"),
        )),
        against(weather_only, "the weather alone"),
        against(persistence, "persistence"),
        Some((format!("{held:.0}%"), "of all outcomes lay from q10 to q90, which should hold 80%".into())),
    ];
    html::tiles(headlines.into_iter().flatten())
}

fn by_lead(scorecard: &Scorecard) -> String {
    let plot = |caption: &str, score: fn(&Errors) -> f64| {
        let line = |errors: fn(&Scores) -> &Errors| -> Points {
            scorecard
                .by_lead_hour
                .iter()
                .map(|(h, scores)| (*h as f64 + 0.5, score(errors(scores))))
                .collect()
        };
        let lines = vec![
            (PERSISTENCE, line(|scores| &scores.persistence)),
            (WEATHER_ONLY, line(|scores| &scores.weather_only)),
            (FORECAST, line(|scores| &scores.forecast)),
        ];
        let points = || lines.iter().flat_map(|(_, points)| points);
        let x = ("hours from issue to delivery", 0.0..points().map(|p| p.0 + 0.5).fold(1.0, f64::max));
        let y = ("% of capacity", 0.0..1.05 * points().map(|p| p.1).fold(1.0, f64::max));
        figure(caption, &Plot::of_lines(x, y, lines).with_markers())
    };
    format!(
        "<h2>Error by lead time</h2><p>In % of capacity; solar in daylight only. MAE is of the median, RMSE and \
         bias of the mean. A bias above zero is a forecast that is too high. Pinball loss scores all seven \
         quantiles; lower is better. Weather only is the forecast before telemetry corrects it, and persistence \
         holds the last measured output.</p>{}{}<div class=\"plots\">{}{}</div>",
        table("lead", scorecard.by_lead().into_iter().chain([("all", scorecard.total())])),
        key([("forecast", FORECAST), ("weather only", WEATHER_ONLY), ("persistence", PERSISTENCE)]),
        plot("Mean absolute error", Errors::mae),
        plot("Root mean square error", Errors::rmse),
    )
}

fn reliability(scorecard: &Scorecard) -> String {
    let buckets = scorecard.by_lead();
    let mut lines = vec![(PERSISTENCE, vec![(0.0, 0.0), (100.0, 100.0)])];
    lines.extend(buckets.iter().zip(BUCKETS).map(|((_, scores), colour)| {
        let observed = QUANTILES.into_iter().zip(scores.forecast.reliability());
        (colour, observed.map(|(level, below)| (100.0 * level, 100.0 * below)).collect())
    }));
    let (x, y) = (("quantile, %", 0.0..100.0), ("outcomes below it, %", 0.0..100.0));
    let quantiles = Plot::of_lines(x, y, lines).with_markers();

    let hours = scorecard.by_lead_hour.iter();
    let held: Points =
        hours.map(|(h, scores)| (*h as f64 + 0.5, 100.0 * scores.forecast.coverage())).collect();
    let end_h = held.last().map_or(1.0, |last| last.0 + 0.5);
    let lines = vec![(PERSISTENCE, vec![(0.0, 80.0), (end_h, 80.0)]), (MEASURED, held)];
    let (x, y) = (("hours from issue to delivery", 0.0..end_h), ("outcomes in the band, %", 0.0..100.0));
    format!(
        "<h2>Reliability</h2><p>Honest quantiles follow the grey line: a tenth of outcomes fall below q10, and \
         q10 to q90 holds 80%.</p>{}<div class=\"plots\">{}{}</div>",
        key(buckets.iter().map(|(name, _)| *name).zip(BUCKETS)),
        figure("Each quantile", &quantiles),
        figure("The q10 to q90 band", &Plot::of_lines(x, y, lines).with_markers()),
    )
}

fn by_site(scorecard: &Scorecard) -> String {
    let (mut scored, unscored): (Vec<_>, Vec<_>) =
        scorecard.by_site.iter().partition(|(_, scores)| scores.forecast.count() > 0);
    scored.sort_by(|a, b| b.1.forecast.mae().total_cmp(&a.1.forecast.mae()));
    let names = Vec::from_iter(unscored.iter().map(|(id, _)| escape(id))).join(", ");
    let unscored = match names.is_empty() {
        true => String::new(),
        false => {
            format!("<p>Not scored, since no period had both a forecast and measured output: {names}.</p>")
        }
    };
    format!(
        "<h2>Error by site</h2><p>Over all leads, the worst first.</p>{}{unscored}",
        table("site", scored.into_iter().map(|(id, s)| (id.as_str(), *s)))
    )
}

fn worst_days(scorecard: &Scorecard) -> String {
    let days = scorecard.worst_days().into_iter();
    let plots: String = days.map(|((site, date), day)| day_plot(&format!("{site}, {date}"), day)).collect();
    format!(
        "<h2>The worst days</h2><p>Each period as forecast an hour before delivery, with the q10 to q90 band.</p>\
         {}<div class=\"plots\">{plots}</div>",
        key([("measured", MEASURED), ("forecast", FORECAST), ("weather only", WEATHER_ONLY)]),
    )
}

fn day_plot(name: &str, day: &Day) -> String {
    let points = Vec::from_iter(day.values());
    // Lines break where periods were not scored.
    let runs = Vec::from_iter(points.chunk_by(|a, b| b.hour - a.hour < 1.5 * a.length_h));
    let line = |run: &[&DayPoint], value: fn(&DayPoint) -> f32| -> Points {
        run.iter().map(|point| (point.hour.into(), value(point).clamp(0.0, 105.0).into())).collect()
    };
    let x = ("hour of the market day", 0.0..day.values().map(|point| point.hour.into()).fold(24.0, f64::max));
    let lines = runs.iter().flat_map(|run| {
        [
            (WEATHER_ONLY, line(run, |point| point.weather_only)),
            (FORECAST, line(run, |point| point.mean)),
            (MEASURED, line(run, |point| point.actual)),
        ]
    });
    let plot =
        runs.iter().fold(Plot::of_lines(x, ("% of capacity", 0.0..105.0), lines.collect()), |plot, run| {
            let upper = line(run, |point| point.band[1]).into_iter().rev();
            plot.with_band(FORECAST, line(run, |point| point.band[0]).into_iter().chain(upper).collect())
        });
    let error = day_error(day, 0.0);
    figure(&format!("{name}: off by {error:.1}% on average"), &plot)
}

fn table<'a>(first_heading: &str, rows: impl Iterator<Item = (&'a str, Scores)>) -> String {
    let headings = HEADINGS.map(|heading| format!("<th>{heading}</th>")).concat();
    let row = |(name, scores): (&str, Scores)| {
        format!(
            "<tr><th>{}</th>{}</tr>",
            escape(name),
            figures(&scores).map(|f| format!("<td>{f}</td>")).concat()
        )
    };
    format!(
        "<div class=\"scroll\"><table><tr><td></td><td></td><th colspan=\"5\">forecast</th>\
         <th colspan=\"2\">weather only</th><th colspan=\"2\">persistence</th></tr>\
         <tr><th>{first_heading}</th>{headings}</tr>{}</table></div>",
        rows.map(row).collect::<String>()
    )
}
