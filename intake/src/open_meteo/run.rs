//! The requests for one run: the sites' weather, and then the points around them.

use std::collections::{BTreeMap, HashMap, HashSet};

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    Client, FetchError,
    http::Size,
    plan::{Run, Source},
    reply::{Place, Reply},
    variables::{self, Further},
};
use crate::{SiteLocation, WeatherStep, around, left_out::LeftOut};

const PLACES_PER_REQUEST: usize = 50;

/// What a fetch learns from one run for the next.
#[derive(Default)]
pub(super) struct Findings {
    /// The further variables that are taken, by model and by whether the server is the archive.
    accepted: HashMap<(String, bool), Vec<Further>>,
    /// By model.
    left_out: BTreeMap<String, LeftOut>,
    /// The models and sites of which one does not cover the other.
    outside: HashSet<(String, String)>,
    /// The models of which the archive has lacked a run.
    with_gaps: HashSet<String>,
}

impl Findings {
    pub fn is_outside(&self, model: &str, site: &SiteLocation) -> bool {
        self.outside.contains(&(model.to_owned(), site.id.clone()))
    }

    pub fn notes(self) -> impl Iterator<Item = String> {
        let notes = |(model, left_out): (String, LeftOut)| {
            left_out.lines().map(move |line| format!("{model}: {line}"))
        };
        self.left_out.into_iter().flat_map(notes)
    }
}

pub(super) struct RunFetch<'a> {
    pub client: &'a Client<'a>,
    pub run: Run<'a>,
}

#[derive(Default)]
pub(super) struct Found {
    pub steps: Vec<WeatherStep>,
    /// The sites that the model covers, and for which the run has nothing of use.
    pub empty_site_ids: Vec<String>,
    /// How many sites have no steps because their wind may be an earlier run's.
    pub waiting_sites: usize,
}

type SiteSteps<'a> = (&'a SiteLocation, Vec<WeatherStep>);

impl RunFetch<'_> {
    pub fn steps(&self, sites: &[&SiteLocation], findings: &mut Findings) -> Result<Found, FetchError> {
        let Self { client, run } = *self;
        let (name, is_archive) = (run.model.name, run.source == Source::Archive);
        let further = findings.accepted.entry((name.to_owned(), is_archive));
        let further = further.or_insert_with(|| Further::all(name, &client.further));
        let left_out = findings.left_out.entry(name.to_owned()).or_default();
        // A missing run is charged for every place, so where one is likely, one site goes ahead.
        let ahead = usize::from(is_archive && findings.with_gaps.contains(name)).min(sites.len());
        let (offshore, onshore): (Vec<&SiteLocation>, Vec<&SiteLocation>) =
            sites[ahead..].iter().partition(|site| site.offshore);
        let (mut found, mut by_site) = (Found::default(), Vec::<SiteSteps>::new());
        for batch in [&sites[..ahead], &onshore, &offshore]
            .into_iter()
            .flat_map(|sites| sites.chunks(PLACES_PER_REQUEST))
        {
            let places = self.sites_places(batch, further, left_out);
            if matches!(places, Err(FetchError::NoSuchRun)) {
                findings.with_gaps.insert(name.to_owned());
            }
            for (&site, place) in batch.iter().zip(places?) {
                let steps = match &place {
                    Some(place) => place.weather(site, run, further, left_out)?,
                    None => Some(Vec::new()),
                };
                match steps {
                    Some(steps) if !steps.is_empty() => by_site.push((site, steps)),
                    Some(_) if !place.is_some_and(|place| place.is_covered()) => {
                        findings.outside.insert((name.to_owned(), site.id.clone()));
                    }
                    // The rest of the run is yet to be archived.
                    _ if is_archive && run.is_newest => return Err(FetchError::NoSuchRun),
                    Some(_) => found.empty_site_ids.push(site.id.clone()),
                    None => found.waiting_sites += 1,
                }
            }
        }
        self.require_same_run()?;
        // Last, so that a failure or a rate limit here cannot cost the run.
        if let Err(error) = self.add_points_around(&mut by_site, left_out) {
            left_out.add("the weather around sites", || format!("of run {:?}: {error}", run.init_at));
        }
        Ok(Found { steps: by_site.into_iter().flat_map(|(_, steps)| steps).collect(), ..found })
    }

    fn require_same_run(&self) -> Result<(), FetchError> {
        if self.run.source == Source::Archive {
            return Ok(());
        }
        let published = self.client.published(self.run.model)?;
        let is_same = published.meta.init_at == self.run.init_at && published.arriving_run.is_none();
        if is_same { Ok(()) } else { Err(FetchError::RunChanged) }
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
        match self.places(&points, cells, further) {
            Err(error) if variables::may_be_at_fault(&error) => {}
            places => return places,
        }
        // If the main variables fail too, the fault is another, and this reports it.
        let main_only = self.places(&points, cells, &[])?;
        let Some(covered) = main_only.iter().position(Option::is_some) else { return Ok(main_only) };
        let try_out = |some: &[Further]| self.places(&points[covered..=covered], cells, some).map(drop);
        let retried = variables::accepted(further, &try_out).and_then(|accepted| {
            for refused in
                further.iter().filter(|one| accepted.iter().all(|other| other.name() != one.name()))
            {
                left_out.add(refused.name(), || format!("because the server refuses {:?}", refused.variable));
            }
            *further = accepted;
            self.places(&points, cells, further)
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
        for (index, (site, _)) in found.iter().enumerate() {
            wanted.extend(
                around::points(site, self.client.further.around_km).into_iter().map(|point| (index, point)),
            );
        }
        for batch in wanted.chunks(PLACES_PER_REQUEST) {
            let points: Vec<_> = batch.iter().map(|(_, point)| (point.latitude, point.longitude)).collect();
            // A search for land or sea could lead back to the site's own cell.
            let places = self.places(&points, "nearest", &[])?;
            self.require_same_run()?;
            for ((index, point), place) in batch.iter().zip(places) {
                let (site, steps) = &mut found[*index];
                let added = place
                    .ok_or(FetchError::NotCovered)
                    .and_then(|place| place.add_as_extra(&point.name, site, self.run, steps));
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
        further: &[Further],
    ) -> Result<Vec<Option<Place>>, FetchError> {
        let Self { client, run } = *self;
        let (variables, hours) = (variables::names(run.model, further), run.request_hours());
        let joined = |part: fn(&(f64, f64)) -> f64| {
            points.iter().map(|point| part(point).to_string()).collect::<Vec<_>>().join(",")
        };
        let minute = |time: DateTime<Utc>| time.format("%Y-%m-%dT%H:%M").to_string();
        let mut query = vec![
            ("latitude", joined(|point| point.0)),
            ("longitude", joined(|point| point.1)),
            ("models", run.model.name.to_owned()),
            ("hourly", variables.join(",")),
            ("wind_speed_unit", "ms".to_owned()),
            ("timezone", "GMT".to_owned()),
            ("timeformat", "unixtime".to_owned()),
            ("cell_selection", cells.to_owned()),
        ];
        let server = if run.source == Source::Archive {
            query.extend([("run", minute(run.init_at)), ("forecast_hours", hours.to_string())]);
            &client.archive_url
        } else {
            let end_hour = run.init_at + TimeDelta::hours(i64::from(hours) - 1);
            query.extend([("start_hour", minute(run.init_at)), ("end_hour", minute(end_hour))]);
            &client.url
        };
        let size = Size { places: points.len() as u32, variables: variables.len() as u32, hours };
        match client.http.get::<Reply>(&format!("{server}/v1/forecast"), &query, size) {
            Err(FetchError::NotCovered) if points.len() == 1 => Ok(vec![None]),
            // One place outside a regional model must not cost the others their weather.
            Err(FetchError::NotCovered) => {
                let (left, right) = points.split_at(points.len() / 2);
                let mut places = self.places(left, cells, further)?;
                places.extend(self.places(right, cells, further)?);
                Ok(places)
            }
            reply => Ok(reply?.places(points.len())?.into_iter().map(Some).collect()),
        }
    }
}
