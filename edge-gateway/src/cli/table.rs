//! Plain text for people.

use crate::window::Reading;

/// Left-aligned columns, two spaces apart.
pub(super) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{:width$}  ", printable(cell))).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// A device's text must not move the cursor, or end a comment.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// About seven significant digits, as they will travel.
pub(crate) fn show_reading(reading: Reading) -> String {
    match reading {
        Ok(value) if value != 0.0 && !(1e-4..1e15).contains(&value.abs()) => format!("{value:.3e}"),
        Ok(value) => {
            let decimals = (6.0 - value.abs().log10().floor()).clamp(3.0, 10.0) as usize;
            format!("{:.decimals$}", value + 0.0).trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        Err(quality) => quality.to_string(),
    }
}

pub(super) fn count(number: usize, noun: &str) -> String {
    let plural = match noun {
        _ if number == 1 => "",
        "batch" => "es",
        _ => "s",
    };
    format!("{number} {noun}{plural}")
}

pub(super) fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
