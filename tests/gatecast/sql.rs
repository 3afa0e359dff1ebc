//! `gatecast sql`.

use gatecast_jobs::tables::{self, Actual, Audit};

use crate::exports::{hill, printed};
use crate::support::{Folder, Ran, assert_has, assert_near, code_blocks, records};
use crate::traded_fleet::autumn;

fn sql(folder: &Folder, query: &str) -> Ran {
    folder.try_run_with(&["sql", "--verbose", "--format", "csv", query])
}

/// Eight days of prices, each in a file of its own, with the day of the month as the price.
fn priced() -> Folder {
    let folder = hill();
    for day in 10..18 {
        let hours = (0..24).map(|hour| format!("2026-06-{day}T{hour:02}:00Z,{day}\n"));
        folder.write("prices.csv", format!("delivery_start,day_ahead_price\n{}", hours.collect::<String>()));
        folder.run("import prices prices.csv");
    }
    folder
}

#[test]
fn it_sums_as_the_table_does_and_reads_every_table_and_every_recipe_of_the_manual() {
    let folder = &autumn().folder;
    let ran = sql(
        folder,
        "SELECT site_id, sum(energy_mwh) AS mwh, count(*) AS n FROM gold_actuals WHERE market_day = DATE '2025-10-26' GROUP BY 1 ORDER BY 1",
    );
    let day = folder
        .rows::<Actual>()
        .into_iter()
        .filter(|row| &*row.site_id == "east" && row.market_day.to_string() == "2025-10-26");
    let east = &records(&ran.stdout)[0];
    assert_eq!((&*east["n"], ran.stderr.lines().count()), ("50", 1), "{ran:#?}");
    assert_near(east["mwh"].parse().unwrap(), day.map(|row| row.energy_mwh).sum(), 1e-9);

    for def in tables::ALL {
        let ran = sql(folder, &format!("SELECT * FROM {} LIMIT 1", def.name.replace('/', "_")));
        assert_eq!(
            ran.stdout.lines().next(),
            Some(&*Vec::from_iter(def.columns().map(|column| column.name)).join(",")),
            "{ran:#?}"
        );
    }
    for recipe in code_blocks("docs/sql.md", "sql") {
        let ran = sql(folder, &recipe.replace("2026-06", "2025-10").replace("hill", "east"));
        assert!(ran.code == 0 && ran.stdout.lines().count() > 1, "{recipe}: {ran:#?}");
    }
}

#[test]
fn a_condition_on_time_leaves_files_unread_and_never_a_row() {
    let folder = priced();
    for (from_and_where, rows, files) in [
        ("bronze_prices WHERE delivery_start >= '2026-06-12' AND delivery_start < '2026-06-12 23:59'", 24, 1),
        ("bronze_prices WHERE TIMESTAMP '2026-06-17 22:00' <= delivery_start", 2, 1),
        ("bronze_prices WHERE delivery_start BETWEEN '2026-06-13T01:00+02:00' AND '2026-06-13T00:00Z'", 2, 2),
        (
            "bronze_prices WHERE delivery_start IN ('2026-06-10 05:00', '2026-06-15') OR delivery_start > '2026-06-17 22:30'",
            3,
            3,
        ),
        ("bronze_prices WHERE delivery_start > TIMESTAMP '2026-06-18 00:00' - INTERVAL '2 hours'", 1, 1),
        ("bronze_prices WHERE CAST(delivery_start AS DATE) = '2026-06-17'", 24, 1),
        ("Bronze.Prices p WHERE p.market_id = 'elsewhere' OR p.delivery_end < DATE '2026-06-11'", 23, 1),
        ("(SELECT line FROM bronze_prices UNION ALL SELECT line FROM bronze_prices) t", 384, 8),
        ("bronze_prices WHERE NOT delivery_start >= '2026-06-11'", 24, 8),
        ("bronze_prices WHERE delivery_start < '2026-06-11' OR day_ahead_price = 17", 48, 8),
        (
            "bronze_prices a JOIN bronze_prices b ON a.line = b.line WHERE a.delivery_start = '2026-06-10 03:00'",
            8,
            8,
        ),
        (
            "(SELECT delivery_end AS delivery_start FROM bronze_prices) t WHERE delivery_start = '2026-06-18'",
            1,
            8,
        ),
        (
            "bronze_prices WHERE delivery_start < '2026-06-10' OR delivery_start > now() + INTERVAL '36500 days'",
            0,
            1,
        ),
    ] {
        let ran = sql(&folder, &format!("SELECT count(*) AS n FROM {from_and_where}"));
        assert_eq!(ran.stdout, format!("n\n{rows}\n"), "{from_and_where}: {ran:#?}");
        assert_has(&ran.stderr, &[&format!("{files} of 8 files")]);
    }
}

#[test]
fn a_day_of_a_merged_file_is_read_without_the_rest() {
    let folder = hill();
    let first: chrono::NaiveDateTime = "2025-01-01T00:00:00".parse().unwrap();
    // One turbine after the other, as a historian exports them.
    for turbine in ["T1", "T2"] {
        let start = |index: i64| (first + chrono::TimeDelta::minutes(10 * index)).and_utc().to_rfc3339();
        let rows = (0..365 * 144).map(|i| format!("{turbine},{},{},{}\n", start(i), start(i + 1), i / 144));
        let rows: String = rows.collect();
        folder.write("output.csv", format!("asset_id,interval_start,interval_end,power_kw\n{rows}"));
        folder.run("import telemetry output.csv");
    }
    folder.run("run --now 2026-01-01T00:00Z");
    folder.run("maintain");
    let day = "interval_start >= '2025-01-11' AND interval_start < '2025-01-12'";
    let ran =
        sql(&folder, &format!("SELECT count(*) AS n, sum(mean) AS kw FROM bronze_telemetry WHERE {day}"));
    let [row] = &records(&ran.stdout)[..] else { panic!("{ran:#?}") };
    assert_eq!((&*row["n"], row["kw"].parse()), ("288", Ok(2880.0)));
    assert_has(&ran.stderr, &["32768 rows, from 1 of 1 files"]);
}

#[test]
fn only_one_select_over_the_lakes_tables_is_run_and_each_is_audited() {
    let folder = priced();
    let (long, deep) =
        (format!("SELECT '{}'", "x".repeat(70_000)), format!("SELECT 1{}", "+1".repeat(20_000)));
    let (nested, unions) =
        (format!("SELECT {}1{}", "(".repeat(999), ")".repeat(999)), vec!["SELECT 1"; 3000].join(" UNION "));
    let refused = [
        ("SELECT * FROM read_csv('prices.csv')", "no files"),
        ("SELECT 1 FROM bronze_prices WHERE line IN (SELECT 1 FROM read_parquet('a.parquet'))", "no files"),
        ("SELECT * FROM 'prices.csv'", "there is no table"),
        ("DELETE FROM bronze_prices", "only one SELECT"),
        ("WITH a AS (SELECT 1) DELETE FROM bronze_prices", "only one SELECT"),
        ("SELECT * INTO copy FROM bronze_prices", "only one SELECT"),
        ("SELECT 1; SELECT 2", "only one SELECT"),
        ("SELECT * FROM prices", "allowed: bronze_telemetry"),
        ("SELECT price FROM bronze_prices", "no column \"price\""),
        ("SELEC 1", "cannot be read"),
        ("SELECT date_trunc('day', delivery_start) FROM bronze_prices", "use market_day"),
        ("SELECT 1 FROM bronze_prices WHERE delivery_start > 'yesterday'", "is not a time"),
        ("SELECT market_id * 2 FROM bronze_prices", "cannot be run"),
        ("WITH bronze_prices AS (SELECT 1) SELECT * FROM bronze_prices", "name of a table"),
        ("SELECT a.line FROM bronze_prices a, bronze_prices b, bronze_prices c", "over 5 million rows"),
        // polars would answer these wrongly.
        (
            "SELECT 1 FROM bronze_prices a LEFT JOIN bronze_prices b ON a.line = b.line AND b.line < 0",
            "only an inner join",
        ),
        ("SELECT avg(line) OVER (ORDER BY delivery_start) FROM bronze_prices", "sum divided by count"),
        ("SELECT sum(sum(line)) OVER (ORDER BY line) FROM bronze_prices GROUP BY line", "in a subquery"),
        ("SELECT rank() OVER (ORDER BY line) FROM bronze_prices GROUP BY line", "OVER and GROUP BY"),
        ("SELECT market_id, sum(line) FROM bronze_prices", "needs a GROUP BY"),
        ("SELECT sum(1) FROM bronze_prices", "use count(*)"),
        ("SELECT sum(line), avg(line) FROM bronze_prices", "its own with AS"),
        (
            "SELECT 1 FROM bronze_prices WHERE delivery_start + INTERVAL '1 hour' > '2026-06-11'",
            "as TIMESTAMP",
        ),
        (&long, "64 KiB"),
        (&deep, "over 200 levels"),
        (&nested, "cannot be read"),
        (&unions, "over 200 others"),
    ];
    for (query, cause) in refused {
        let ran = sql(&folder, query);
        assert!(
            ran.code == 2 && ran.stdout.is_empty() && ran.stderr.contains(cause),
            "{query:.80}: {:.300}",
            ran.stderr
        );
    }
    let query = "SELECT '=1+1' AS \"a\"\"b\", max(delivery_end) AS last, min(imbalance_price) AS none FROM bronze_prices";
    assert_eq!(sql(&folder, query).stdout, "\"a\"\"b\",last,none\n'=1+1,2026-06-18T00:00:00Z,\n");
    let json: serde_json::Value =
        serde_json::from_str(&folder.try_run_with(&["sql", "--format", "json", query]).stdout).unwrap();
    assert_eq!(json, serde_json::json!([{"a\"b": "=1+1", "last": "2026-06-18T00:00:00Z", "none": null}]));

    let audit = Vec::from_iter(folder.rows::<Audit>().into_iter().filter(|row| &*row.action == "sql"));
    let count = |outcome: &str| audit.iter().filter(|row| *row.outcome == *outcome).count();
    assert_eq!(["started", "refused", "ok"].map(count), [refused.len() + 2, refused.len(), 2]);
    assert!(audit.iter().any(|row| *row.object == *query
        && row.detail.as_ref().is_some_and(|detail| detail.contains("bronze/prices version 8"))));
}

#[test]
fn a_damaged_file_is_named_and_is_not_taken_for_an_empty_one() {
    let folder = hill();
    folder.write(
        "output.csv",
        "asset_id,interval_start,interval_end,power_kw\nT1,2026-06-01T10:00Z,2026-06-01T10:10Z,900\n",
    );
    folder.run("import telemetry output.csv");
    let files =
        folder.path().join("lake/bronze/telemetry").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let file = files.into_iter().find(|path| path.is_file()).unwrap();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[40] ^= 1;
    std::fs::write(&file, bytes).unwrap();
    let said = printed(1, sql(&folder, "SELECT sum(mean) FROM bronze_telemetry"));
    assert_has(&said, &[file.file_name().unwrap().to_str().unwrap(), "repair"]);
}
