//! What the commands share of polars.

use std::collections::BTreeMap;

use polars::prelude::*;

/// For each value of the `N` whole-number `keys`, the sum of each of the `M` `values`. A sum of nothing but nulls is `None`.
pub(crate) fn sums<const N: usize, const M: usize>(
    frame: &DataFrame,
    keys: [&str; N],
    values: [Expr; M],
) -> PolarsResult<BTreeMap<[i64; N], [Option<f64>; M]>> {
    let sum = |(index, value): (usize, Expr)| {
        let value = value.cast(DataType::Float64);
        when(value.clone().count().gt(lit(0)))
            .then(value.sum())
            .otherwise(lit(NULL))
            .alias(format!("sum {index}"))
    };
    let summed = Vec::from_iter(values.into_iter().enumerate().map(sum));
    let groups = frame.clone().lazy().group_by(keys.map(col)).agg(summed).collect()?;
    let (keys, values) = groups.columns().split_at(N);
    let keys = keys.iter().map(|column| column.i64()).collect::<PolarsResult<Vec<_>>>()?;
    let values = values.iter().map(|column| column.f64()).collect::<PolarsResult<Vec<_>>>()?;
    let row = |row| {
        (
            std::array::from_fn(|at| keys[at].get(row).unwrap_or_default()),
            std::array::from_fn(|at| values[at].get(row)),
        )
    };
    Ok((0..groups.height()).map(row).collect())
}

/// Reads no pattern, and no partition, into a path.
pub(crate) fn literal_path() -> ScanArgsParquet {
    ScanArgsParquet {
        glob: false,
        hive_options: polars::io::HiveOptions::new_disabled(),
        ..ScanArgsParquet::default()
    }
}
