//! The parts of the manual that come from the declarations. `GATECAST_UPDATE_DOCS=1` rewrites them.

use std::fmt::Write as _;

use gatecast_jobs::{steps, tables};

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
