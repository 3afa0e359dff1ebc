//! The steps' declarations against the tables, and one number's story.

use std::sync::Arc;

use deltalake::arrow::array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};
use gatecast_jobs::lake::Row;
use gatecast_jobs::lineage::{explain, explain_in_fleet, flows, mermaid, tree};
use gatecast_jobs::tables::{self, Reading, ReferenceSites};

use crate::support::*;

#[test]
fn every_output_column_has_lineage_in_columns_that_its_step_reads() {
    for flow in flows() {
        for (table, column) in
            flow.outputs.iter().flat_map(|def| def.columns().map(|column| (def.name, column.name)))
        {
            let sources = flow.sources(column);
            assert!(!sources.is_empty(), "{table}.{column} has no lineage");
            for source in sources {
                let is_read =
                    |name| flow.inputs.iter().any(|def| def.name == source.table && def.has_column(name));
                assert!(
                    source.column.map_or(["config", "run"].contains(&source.table), is_read),
                    "{table}.{column}: {source}"
                );
            }
        }
        for column in flow.declared_columns() {
            assert!(
                flow.outputs.iter().any(|def| def.has_column(column)),
                "{} writes no {column}",
                flow.name
            );
        }
        for input in flow.inputs {
            let mut sources = flow.declared_columns().flat_map(|column| flow.sources(column));
            assert!(
                sources.any(|source| source.table == input.name),
                "{} makes nothing of {}",
                flow.name,
                input.name
            );
        }
    }
    for def in
        tables::ALL.iter().filter(|def| def.name.starts_with("silver/") || def.name.starts_with("gold/"))
    {
        assert_eq!(
            flows().iter().filter(|flow| flow.outputs.contains(def)).count(),
            1,
            "writers of {}",
            def.name
        );
    }
}

#[test]
fn the_mean_goes_back_to_bronze() {
    let text = tree("gold/forecast.mean_mw").unwrap();
    for source in [
        "bronze/telemetry.signal, mean",
        "bronze/nwp.valid_at, wind_speed_ms",
        "bronze/outages.asset_id",
        "ops/models.correction",
    ] {
        assert!(text.contains(source), "{source} is not in:\n{text}");
    }
    assert!(!tree("gold/actuals.power_mw").unwrap().contains("bronze/nwp"));
    assert!(tree("gold/forecast.mean").unwrap_err().to_string().contains("mean_mw"));
}

#[test]
fn the_architecture_page_has_the_graph_as_it_is() {
    let page = include_str!("../../../docs/architecture.md");
    assert!(page.contains(&mermaid()), "put what `gatecast lineage` prints in docs/architecture.md");
}

#[test]
fn a_story_names_only_the_batches_and_versions_that_the_vintage_had() {
    let farm = Farm::new();
    farm.import_weather(&["hill"], 0, 8.0);
    farm.run(30, &[hill_windows(0..10), hill_windows(15..30)].concat());
    let bronze_version = farm.lake.table::<Reading>().unwrap().version();
    farm.run(35, &[hill_windows(10..15), hill_windows(30..35)].concat());

    let story = |as_of| explain(&farm.lake.view(), farm.config.site("hill").unwrap(), at(67), as_of).unwrap();
    let early = story(Some(at(34)));
    assert_eq!((early.row.delivery_start, early.row.issued_at), (at(60), at(30)));
    assert_eq!(early.telemetry[0].sequences, [[1_000_000, 1_000_001], [1_000_003, 1_000_005]]);
    assert_eq!(&*early.base.unwrap().nwp_model, "test");
    assert!(
        early.vintage.table_versions.unwrap().contains(&format!("\"bronze/telemetry\":{bronze_version}"))
    );
    assert_eq!(story(None).telemetry[0].sequences, [[1_000_000, 1_000_006]]);
}

#[test]
fn a_silent_sites_story_names_its_references_and_whether_they_were_live() {
    let farm = Farm::new();
    let hill =
        r#"{"site_id":"hill","scale":0.1,"with_site":[0.75,0.5,0.4,0.3,0.2,0.1,0,0,0],"with_earlier":[]}"#;
    let text = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
    let time = Arc::new(TimestampMicrosecondArray::from(vec![at(0).timestamp_micros()]).with_timezone("UTC"));
    let correlations = text(&format!(r#"{{"scale":0.1,"observations":100,"sites":[{hill}]}}"#));
    let columns = vec![text("dale"), time.clone(), time, correlations];
    let mut rows = Vec::new();
    let batch = RecordBatch::try_new(ReferenceSites::TABLE.arrow_schema(), columns).unwrap();
    ReferenceSites::decode(&batch, |row| rows.push(row)).unwrap();
    let table = farm.lake.table::<ReferenceSites>().unwrap();
    let mut write = table.write(&farm.lake, gatecast_lake::Lane::Jobs).unwrap();
    write.append(&rows).unwrap();
    write.commit().unwrap();
    farm.import_weather(&["hill", "dale"], 0, 8.0);
    farm.run(90, &hill_windows(0..90));
    farm.run(240, &[]);

    for (minute, was_live) in [(100, true), (250, false)] {
        let dale = farm.config.subject("dale").unwrap();
        let story = explain_in_fleet(&farm.job(300), dale, at(minute), None).unwrap();
        let found = story.references.iter().map(|one| (&*one.site_id, one.correlation, one.was_live));
        assert_eq!(Vec::from_iter(found), [("hill", 0.75, was_live)]);
        assert_eq!(story.row.persistence_mw != 0.0, was_live);
    }
}
