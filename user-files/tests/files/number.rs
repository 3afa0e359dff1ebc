use gatecast_files::number::{DecimalMark, NumberError, parse};

#[test]
fn spellings_with_one_meaning_need_no_setting() {
    for text in ["-1234.5", "-1,234.5", "-1.234,5", "−1\u{a0}234,5", "(1'234.5)", "1234,5-", "-1,2345E3"] {
        assert_eq!(parse(text, None), Ok(Some(-1234.5)), "{text}");
    }
    assert_eq!(parse("0,125", None), Ok(Some(0.125)));
    assert_eq!(parse("1.234.567", None), Ok(Some(1_234_567.0)));
}

#[test]
fn three_digits_after_a_mark_are_ambiguous_until_the_mark_is_known() {
    assert!(matches!(parse("1,234", None), Err(NumberError::Ambiguous { .. })));
    assert_eq!(DecimalMark::shown_by("1.234"), None);
    assert_eq!(parse("1.234", Some(DecimalMark::Comma)), Ok(Some(1234.0)));
    assert_eq!(parse("1.234", Some(DecimalMark::Point)), Ok(Some(1.234)));
    assert!(matches!(parse("12,5", Some(DecimalMark::Point)), Err(NumberError::OtherMark(_))));
}

#[test]
fn gaps_are_none_and_anything_else_is_an_error() {
    for text in ["", "NaN", "n/a", "#N/A", "-"] {
        assert_eq!(parse(text, Some(DecimalMark::Point)), Ok(None), "{text}");
    }
    for text in ["inf", "1e999", "about 5", "#DIV/0!", "1.2.3", ".", "--5", "01.02.2024"] {
        assert!(matches!(parse(text, None), Err(NumberError::NotANumber(_))), "{text}");
    }
}
