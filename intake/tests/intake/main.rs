#![cfg(test)]

mod ambiguity;
mod clocks;
mod counters;
mod exports;
mod fake_open_meteo;
mod further_files;
mod further_grib;
mod further_open_meteo;
mod grib;
mod grib_models;
mod historians;
mod open_meteo;
mod open_meteo_backfill;
mod open_meteo_runs;
mod other_formats;
mod outages;
mod samples;
mod support;
mod vendor_weather;
