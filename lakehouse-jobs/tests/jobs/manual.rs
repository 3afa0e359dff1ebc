//! The parts of the manual that come from the declarations. `GATECAST_UPDATE_DOCS=1` rewrites them.

use std::fmt::Write as _;

use gatecast_jobs::{steps, tables};

use crate::support::{CONFIG, Farm};

const MARKER: &str = "<!-- The rest is generated from the declarations in lakehouse-jobs/src. -->\n";

fn generated() -> Result<String, std::fmt::Error> {
    let mut text = String::from(
        "\n## Steps\n\nIn the order in which they run.\n\n| Step | Reads | Writes |\n|---|---|---|\n",
    );
    let names = |defs: &[&gatecast_jobs::lake::TableDef]| {
        defs.iter().map(|def| format!("`{}`", def.name)).collect::<Vec<_>>().join(", ")
    };
    for step in steps::in_order() {
        writeln!(text, "| {} | {} | {} |", step.name, names(step.inputs), names(step.outputs))?;
    }
    text += "\n## Quality rules\n\nFailures are counted in `rule_failures` of `ops/runs`.\n\n| Rule | Fails when |\n|---|---|\n";
    for rule in steps::in_order().iter().flat_map(|step| step.rules) {
        writeln!(text, "| `{}` | {} |", rule.name, rule.meaning)?;
    }
    let mut described = Vec::<(&str, Vec<&str>)>::new();
    for def in tables::ALL {
        writeln!(text, "\n## {}\n\n{}\n", def.name, def.comment())?;
        let mut columns = def.columns().map(|column| column.name);
        let (key, rest) = (columns.next().unwrap(), columns.collect::<Vec<_>>());
        if let Some((twin, _)) = described.iter().find(|(_, columns)| *columns == rest) {
            writeln!(text, "`{key}`, and then the columns of `{twin}` from the second on.")?;
            continue;
        }
        described.push((def.name, rest));
        text += "| Column | Type | Meaning |\n|---|---|---|\n";
        for column in def.columns() {
            let nullable = if column.nullable { " or null" } else { "" };
            writeln!(
                text,
                "| `{}` | {}{nullable} | {} |",
                column.name,
                column.type_name(),
                column.comment()
            )?;
        }
    }
    Ok(text)
}

#[test]
fn the_tables_page_matches_the_declarations() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tables.md");
    let page = std::fs::read_to_string(path).unwrap();
    let expected = [page.split_once(MARKER).unwrap().0, MARKER, &generated().unwrap()].concat();
    if std::env::var_os("GATECAST_UPDATE_DOCS").is_some() {
        return std::fs::write(path, expected).unwrap();
    }
    assert!(page == expected, "docs/tables.md is out of date: run this test with GATECAST_UPDATE_DOCS=1");
}

#[test]
fn each_step_runs_after_those_that_write_its_inputs() {
    let order = steps::in_order();
    for (index, step) in order.iter().enumerate() {
        let written_later = |input| order[index..].iter().any(|later| later.outputs.contains(input));
        assert!(!step.inputs.iter().any(written_later), "{}", step.name);
    }
}

#[test]
fn the_lakehouse_page_gives_the_primary_key_of_each_table_that_can_have_a_feed() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/lakehouse.md")).unwrap();
    let mut documented = 0;
    for setting in ["true", "['forecast_latest', 'energy_latest']"] {
        let farm = Farm::with(&CONFIG.replace("[lake]", &format!("[lake]\nchange_data_feed = {setting}")));
        for def in tables::ALL {
            farm.lake.snapshot(def).unwrap();
            let first = farm.folder.path().join(format!("lake/{}/_delta_log/{:020}.json", def.name, 0));
            let first = std::fs::read_to_string(first).unwrap();
            let Some((_, rest)) = first.split_once(r#""gatecast.primaryKey":""#) else { continue };
            let key = Vec::from_iter(rest.split('"').next().unwrap().split(','));
            assert!(key.iter().all(|column| def.has_column(column)) && key.contains(&def.time.0), "{key:?}");
            let row = format!("| `{}` | `{}` |", def.name, key.join("`, `"));
            assert!(page.contains(&row), "{row}");
            documented += 1;
        }
    }
    assert_eq!(documented, 12);
}
