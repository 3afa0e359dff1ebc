use gatecast_files::config::{self, Problems};
use serde::Deserialize;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    lake: Lake,
    site: Vec<Site>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Lake {
    uri: String,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Site {
    #[serde(deserialize_with = "is_wind")]
    kind: bool,
    latitude: f64,
}

fn is_wind<'de, D: serde::Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    config::deserialize_word(input, &[("wind", true), ("solar", false)])
}

const CLEAN: &str = "[lake]\nuri = 'lake'\n[[site]]\nkind = 'wind'\nlatitude = 95\n";

#[test]
fn windows_text_and_capitals_read_like_a_clean_file() {
    let saved = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n").replace("wind", "Wind"));
    assert_eq!(config::parse::<Config>(&saved, "a").unwrap(), config::parse(CLEAN, "a").unwrap());
}

#[test]
fn every_problem_is_reported_once_with_its_line() {
    let text =
        "[lake]\nuri = 5\n[[site]]\nkind = 'tidal'\nlatitude = '52'\n[[site]]\nkind = 'wind'\nlat = 1\n";
    assert_eq!(
        config::parse::<Config>(text, "a.toml").unwrap_err().to_string(),
        "a.toml, line 2: lake.uri is integer 5; allowed: text in quotes\n\
         a.toml, line 4: site[0].kind is \"tidal\"; allowed: wind, solar\n\
         a.toml, line 5: site[0].latitude is string \"52\"; allowed: a number, without quotes\n\
         a.toml, line 6: site[1].latitude is missing\n\
         a.toml, line 8: site[1].lat is not a known key; allowed: kind or latitude"
    );
}

#[test]
fn a_syntax_error_names_its_line_and_keeps_the_value_secret() {
    let error = config::parse::<Config>("[lake]\npassword = hunter2\n", "a.toml").unwrap_err().to_string();
    assert!(error.starts_with("a.toml, line 2: not valid TOML at \"password\""), "{error}");
    assert!(!error.contains("hunter2"));
}

#[test]
fn validation_problems_get_their_lines_from_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, CLEAN).unwrap();
    let mut problems = Problems::new(&file);
    problems.add("site[0].latitude", "is 95; allowed: -90 to 90");
    problems.add("site[0].tilt_deg", "is missing");
    let lines: Vec<_> = problems.finish().unwrap_err().problems.iter().map(|problem| problem.line).collect();
    assert_eq!(lines, [Some(3), Some(5)]);
}

#[test]
fn an_oversized_config_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(config::MAX_CONFIG_BYTES + 1).unwrap();
    assert!(config::load::<Config>(&file).unwrap_err().to_string().contains("limit of 8 MiB"));
}

#[test]
fn validation_goes_on_past_an_unknown_key_but_not_past_a_lost_entry() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{CLEAN}\ncolour = 1")).unwrap();
    let (_, problems) = config::load_for_validation::<Config>(&file).unwrap();
    assert!(problems.finish().unwrap_err().to_string().contains("colour is not a known key"));
    std::fs::write(&file, CLEAN.replacen("latitude", "lattitude", 1)).unwrap();
    assert!(config::load_for_validation::<Config>(&file).is_err());
}
