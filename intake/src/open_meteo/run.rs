//! The requests for one run: the sites' weather, and then the points around them.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};

use super::{
    Client, FetchError, RunTimes,
    http::Size,
    reply::{Place, Reply},
    variables::{self, Further},
};
use crate::{SiteLocation, WeatherStep, around, left_out::LeftOut};

const PLACES_PER_REQUEST: usize = 50;

/// What a fetch learns from one run for the next.
#[derive(Default)]
pub(super) struct Findings {
    /// The further variables that are taken, by model and by whether the server is the one for new runs.
    accepted: HashMap<(String, bool), Vec<Further>>,
    /// By model.
    left_out: BTreeMap<String, LeftOut>,
}

impl Findings {
    pub fn notes(self) -> impl Iterator<Item = String> {
        let notes = |(model, left_out): (String, LeftOut)| {
            left_out.lines().map(move |line| format!("{model}: {line}"))
        };
        self.left_out.into_iter().flat_map(notes)
    }
}

pub(super) struct RunFetch<'a> {
    pub client: &'a Client<'a>,
    pub model: &'a str,
    pub run: RunTimes,
}

/// A site's steps, which are empty if the model has nothing of use to it.
type SiteSteps<'a> = (&'a SiteLocation, Vec<WeatherStep>);

impl RunFetch<'_> {
    pub fn steps(
        &self,
        sites: &[&SiteLocation],
        findings: &mut Findings,
        notes: &mut Vec<String>,
    ) -> Result<Vec<WeatherStep>, FetchError> {
        let Self { client, model, run } = *self;
        let further = findings.accepted.entry((model.to_owned(), run.is_live));
        let further = further.or_insert_with(|| Further::all(model, &client.further));
        let left_out = findings.left_out.entry(model.to_owned()).or_default();
        let mut found: Vec<SiteSteps> = Vec::new();
        let (offshore, onshore): (Vec<&SiteLocation>, Vec<&SiteLocation>) =
            sites.iter().partition(|site| site.offshore);
        for batch in onshore.chunks(PLACES_PER_REQUEST).chain(offshore.chunks(PLACES_PER_REQUEST)) {
            for (&site, place) in batch.iter().zip(self.sites_places(batch, further, left_out)?) {
                let steps = match place {
                    Some(place) => place.weather(site, model.into(), run, further, left_out)?,
                    None => Vec::new(),
                };
                if steps.is_empty() && run.is_live {
                    notes.push(format!("{model} has no values for {}", site.id));
                }
                found.push((site, steps));
            }
        }
        self.require_same_run()?;
        // Last, so that a failure or a rate limit here cannot cost the run.
        if let Err(error) = self.add_points_around(&mut found, left_out) {
            left_out.add("the weather around sites", || format!("of run {:?}: {error}", run.init_at));
        }
        Ok(found.into_iter().flat_map(|(_, steps)| steps).collect())
    }

    fn require_same_run(&self) -> Result<(), FetchError> {
        if self.run.is_live && self.client.newest_run(self.model)? != self.run.init_at {
            return Err(FetchError::RunChanged);
        }
        Ok(())
    }

    /// Takes the variables that the server refuses out of `further`.
    fn sites_places(
        &self,
        sites: &[&SiteLocation],
        further: &mut Vec<Further>,
        left_out: &mut LeftOut,
    ) -> Result<Vec<Option<Place>>, FetchError> {
        let points: Vec<_> = sites.iter().map(|site| (site.latitude, site.longitude)).collect();
        let cells = if sites.iter().any(|site| site.offshore) { "sea" } else { "land" };
        match self.places(&points, cells, &variables::names(further)) {
            Err(error) if variables::may_be_at_fault(&error) => {}
            places => return places,
        }
        // If the main variables fail too, the fault is another, and this reports it.
        let main_only = self.places(&points, cells, &variables::names(&[]))?;
        let Some(covered) = main_only.iter().position(Option::is_some) else { return Ok(main_only) };
        let try_out = |some: &[Further]| {
            self.places(&points[covered..=covered], cells, &variables::names(some)).map(drop)
        };
        let retried = variables::accepted(further, &try_out).and_then(|accepted| {
            for refused in
                further.iter().filter(|one| accepted.iter().all(|other| other.name() != one.name()))
            {
                left_out.add(refused.name(), || format!("because the server refuses {:?}", refused.variable));
            }
            *further = accepted;
            self.places(&points, cells, &variables::names(further))
        });
        Ok(retried.unwrap_or_else(|error| {
            left_out.add("further weather", || format!("of run {:?}: {error}", self.run.init_at));
            main_only
        }))
    }

    fn add_points_around(
        &self,
        found: &mut [SiteSteps<'_>],
        left_out: &mut LeftOut,
    ) -> Result<(), FetchError> {
        let mut wanted = Vec::new();
        for (index, (site, _)) in found.iter().enumerate().filter(|(_, (_, steps))| !steps.is_empty()) {
            wanted.extend(
                around::points(site, self.client.further.around_km).into_iter().map(|point| (index, point)),
            );
        }
        for batch in wanted.chunks(PLACES_PER_REQUEST) {
            let points: Vec<_> = batch.iter().map(|(_, point)| (point.latitude, point.longitude)).collect();
            // A search for land or sea could lead back to the site's own cell.
            let places = self.places(&points, "nearest", &variables::names(&[]))?;
            self.require_same_run()?;
            for ((index, point), place) in batch.iter().zip(places) {
                let (site, steps) = &mut found[*index];
                let added = place
                    .ok_or(FetchError::NotCovered)
                    .and_then(|place| place.add_as_extra(&point.name, site, steps));
                if let Err(error) = added {
                    left_out.add(&point.name, || match error {
                        FetchError::NotCovered => {
                            format!("for {}: the model does not cover the point", site.id)
                        }
                        error => format!("for {}: {error}", site.id),
                    });
                }
            }
        }
        Ok(())
    }

    /// The reply for each latitude and longitude, or `None` where the model does not cover it.
    fn places(
        &self,
        points: &[(f64, f64)],
        cells: &str,
        variables: &[&str],
    ) -> Result<Vec<Option<Place>>, FetchError> {
        let Self { client, model, run } = *self;
        let joined = |part: fn(&(f64, f64)) -> f64| {
            points.iter().map(|point| part(point).to_string()).collect::<Vec<_>>().join(",")
        };
        let minute = |time: DateTime<Utc>| time.format("%Y-%m-%dT%H:%M").to_string();
        let mut query = vec![
            ("latitude", joined(|point| point.0)),
            ("longitude", joined(|point| point.1)),
            ("models", model.to_owned()),
            ("hourly", variables.join(",")),
            ("wind_speed_unit", "ms".to_owned()),
            ("timezone", "GMT".to_owned()),
            ("timeformat", "unixtime".to_owned()),
            ("cell_selection", cells.to_owned()),
        ];
        let server = if run.is_live {
            query.extend([("start_hour", minute(run.init_at)), ("end_hour", minute(run.ends_at))]);
            &client.url
        } else {
            query.extend([
                ("run", minute(run.init_at)),
                ("forecast_hours", (client.config.horizon_hours + 1).to_string()),
            ]);
            &client.archive_url
        };
        let size = Size { places: points.len() as u32, variables: variables.len() as u32 };
        match client.http.get::<Reply>(&format!("{server}/v1/forecast"), &query, size) {
            Err(FetchError::NotCovered) if points.len() == 1 => Ok(vec![None]),
            // One place outside a regional model must not cost the others their weather.
            Err(FetchError::NotCovered) => {
                let (left, right) = points.split_at(points.len() / 2);
                let mut places = self.places(left, cells, variables)?;
                places.extend(self.places(right, cells, variables)?);
                Ok(places)
            }
            reply => Ok(reply?.places(points.len())?.into_iter().map(Some).collect()),
        }
    }
}
