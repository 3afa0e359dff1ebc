//! A portfolio's actuals, added up from its sites'.

use std::collections::BTreeMap;

use gatecast_lake::{Filter, Lake, LakeError, Region, Span, Text, Time, if_exists};

use crate::config::Subject;
use crate::tables::Actual;

/// By period: the sum so far, how many sites are in it, and the greatest loss of any.
#[derive(Default)]
pub struct Total(BTreeMap<Time, (Actual, usize, Option<f64>)>);

impl Total {
    pub fn read(lake: &Lake, subject: Subject, span: Span) -> Result<Self, LakeError> {
        let region: Region = subject.site_ids().iter().map(|id| (id, span)).collect();
        let mut total = Self::default();
        if let Some(table) = if_exists(lake.table::<Actual>())? {
            table.for_each(&Filter::within(&region), |row| total.add(&row))?;
        }
        Ok(total)
    }

    pub fn add(&mut self, row: &Actual) {
        let sum = self.0.entry(row.delivery_start).and_modify(|(sum, sites, most_lost_mwh)| {
            sum.power_mw += row.power_mw;
            sum.energy_mwh += row.energy_mwh;
            sum.available_mw += row.available_mw;
            sum.curtailed |= row.curtailed;
            sum.stuck = sum.stuck.max(row.stuck);
            sum.coverage = sum.coverage.min(row.coverage);
            sum.is_final = sum.is_final.min(row.is_final);
            sum.availability_measured = sum.availability_measured.min(row.availability_measured);
            // A sum that lacks a site's would look like a low one.
            sum.potential_mw = sum.potential_mw.zip(row.potential_mw).map(|(sum, mw)| sum + mw);
            sum.lost_mwh = sum.lost_mwh.zip(row.lost_mwh).map(|(sum, mwh)| sum + mwh);
            if row.lost_mwh > *most_lost_mwh {
                (sum.lost_cause, *most_lost_mwh) = (row.lost_cause.clone(), row.lost_mwh);
            }
            *sites += 1;
        });
        sum.or_insert_with(|| (row.clone(), 1, row.lost_mwh));
    }

    /// With the subject's id in `site_id`. A period that lacks a site is left out, since it would look like low output.
    pub fn rows(self, subject: Subject) -> Vec<Actual> {
        let whole = self.0.into_values().filter(|(_, sites, _)| *sites == subject.site_ids().len());
        whole.map(|(sum, ..)| Actual { site_id: Text::clone(subject.id()), ..sum }).collect()
    }
}
