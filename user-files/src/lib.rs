//! Files that people write: TOML configs, and tables saved as CSV.
//!
//! A file saved another way gives the same result as a clean one. Where it is ambiguous, the error
//! names the file, the line and the cause.

pub mod config;
pub mod number;
pub mod sheet;

/// Makes text from a file or a device safe to print: it cannot move the cursor or start a new line.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
