//! The currency and unit that a header states, as in `Price [€/MWh]`, `preis_ct_kwh` or `SpotPriceDKK`.

use crate::error::Cause;

/// Codes that count wherever they stand in a header. Any other counts only as in `XYZ/MWh`.
const CODES: &[&str] = &[
    "AUD", "BGN", "BRL", "CAD", "CHF", "CLP", "CNY", "CZK", "DKK", "EUR", "GBP", "HUF", "INR", "JPY", "KRW",
    "MXN", "NOK", "NZD", "PLN", "RON", "RSD", "SEK", "SGD", "TRY", "UAH", "USD", "ZAR",
];
const DOLLARS: &[&str] = &["AUD", "CAD", "CLP", "MXN", "NZD", "SGD", "USD"];
const WITH_CENTS: &[&str] = &["AUD", "CAD", "EUR", "NZD", "SGD", "USD", "ZAR"];
/// Each unit of energy, and how many of it make a MWh.
const ENERGIES: [(&str, f64); 3] = [("mwh", 1.0), ("kwh", 1e3), ("gwh", 1e-3)];

/// A currency as it was written, and the codes that it may mean.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Money {
    pub written: String,
    codes: Vec<String>,
    /// It is a hundredth of the currency.
    is_minor: bool,
}

impl Money {
    fn named(word: &str) -> Option<Self> {
        let code = [word.to_uppercase()];
        let (codes, is_minor): (&[&str], _) = match word.to_lowercase().as_str() {
            "€" | "euro" | "euros" => (&["EUR"], false),
            "£" => (&["GBP"], false),
            "$" => (DOLLARS, false),
            "kr" => (&["DKK", "NOK", "SEK"], false),
            "zł" => (&["PLN"], false),
            "ct" | "cts" | "cent" | "cents" | "¢" => (WITH_CENTS, true),
            "eurocent" | "eurocents" => (&["EUR"], true),
            "pence" | "gbx" => (&["GBP"], true),
            _ if word == "GBp" => (&["GBP"], true),
            "øre" | "öre" | "ore" => (&["DKK", "NOK", "SEK"], true),
            "rp" | "rappen" => (&["CHF"], true),
            _ if CODES.contains(&code[0].as_str()) => (&[&code[0]], false),
            _ => return None,
        };
        Some(Self { written: word.into(), codes: codes.iter().map(|&code| code.into()).collect(), is_minor })
    }

    /// Also takes the words that mean money only in front of a unit of energy.
    fn before_energy(word: &str, has_slash: bool) -> Option<Self> {
        let is_code = has_slash && word.len() == 3 && word.bytes().all(|letter| letter.is_ascii_uppercase());
        let money = match word {
            "c" | "C" => Self::named("ct"),
            "p" | "P" => Self::named("pence"),
            _ => Self::named(word),
        };
        money.or(is_code.then(|| Self { written: word.into(), codes: vec![word.into()], is_minor: false }))
    }

    pub fn may_be(&self, code: &str) -> bool {
        self.codes.iter().any(|own| own == code)
    }

    /// `None` where it could be several, as `$` can.
    pub fn code(&self) -> Option<&str> {
        self.codes.first().filter(|_| self.codes.len() == 1).map(String::as_str)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct PriceUnit {
    pub money: Option<Money>,
    /// From the file's numbers to whole currency per MWh. `None` if no unit of energy is stated.
    pub scale: Option<f64>,
}

impl PriceUnit {
    pub fn stated_in(text: &str) -> Result<Self, Cause> {
        let unclear = || Cause::PriceUnit(text.to_owned());
        let lower = text.to_ascii_lowercase();
        let anywhere = Vec::from_iter(words(text).into_iter().filter_map(Money::named));
        let Some((at, per_mwh)) =
            ENERGIES.iter().find_map(|(name, count)| Some((lower.rfind(name)?, *count)))
        else {
            // Cents alone are usually per kWh, and a price per MW is for capacity.
            let is_other_unit = |word: &&str| ["mw", "kw", "wh", "therm", "mmbtu"].contains(word);
            if anywhere.iter().any(|money| money.is_minor) || words(&lower).iter().any(is_other_unit) {
                return Err(unclear());
            }
            return Ok(Self { money: anywhere.into_iter().next(), scale: None });
        };
        let has_slash = text[..at].trim_end().ends_with('/');
        let mut before = words(&text[..at]);
        before.pop_if(|word| ["per", "pro", "par"].contains(&word.to_lowercase().as_str()));
        let beside = before.last().and_then(|word| Money::before_energy(word, has_slash));
        let is_minor = beside.iter().chain(&anywhere).any(|money| money.is_minor);
        // Of `EUR ct/kWh`, the first word says more.
        let money = beside.into_iter().chain(anywhere).min_by_key(|money| money.codes.len());
        // Per kWh, a bare number could be cents or not. An unknown word before a slash could be any money.
        let is_bare_price = before.last().is_none_or(|word| word.eq_ignore_ascii_case("price"));
        if money.is_none() && (per_mwh != 1.0 || has_slash && !is_bare_price) {
            return Err(unclear());
        }
        Ok(Self { money, scale: Some(if is_minor { per_mwh / 100.0 } else { per_mwh }) })
    }
}

/// Splits at punctuation and where a capital follows a small letter. A currency's sign is a word.
fn words(text: &str) -> Vec<&str> {
    let (mut words, mut start, mut previous) = (Vec::new(), 0, ' ');
    for (at, letter) in text.char_indices() {
        let next = at + letter.len_utf8();
        if !letter.is_alphabetic() {
            words.push(&text[start..at]);
            words.extend("€£$¢".contains(letter).then(|| &text[at..next]));
            start = next;
        } else if letter.is_uppercase() && previous.is_lowercase() {
            words.push(&text[start..at]);
            start = at;
        }
        previous = letter;
    }
    words.push(&text[start..]);
    words.retain(|word| !word.is_empty());
    words
}
