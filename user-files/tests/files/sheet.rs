use gatecast_files::sheet::{MAX_ROW_BYTES, Options, Sheet, SheetError};

/// The line, `asset` cell and text of each row.
fn read(bytes: impl AsRef<[u8]>, encoding: Option<&str>) -> Result<Vec<(u64, String, String)>, SheetError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let options = Options { encoding: encoding.map(Into::into), ..Options::expecting(["asset", "power_kw"]) };
    let mut sheet = Sheet::open(&file, &options)?;
    let asset = sheet.header().find("asset").unwrap();
    let mut rows = Vec::new();
    while let Some(row) = sheet.next_row()? {
        rows.push((row.line, row.cell(asset).to_owned(), row.text()));
    }
    Ok(rows)
}

#[test]
fn files_saved_in_other_ways_give_the_same_cells() {
    for text in [
        "asset,power_kw\nT1,1\n#2,2",
        "\u{feff}ASSET;Power (kW)\r\nT1;1,5\r\n;\r\n#2;2\r\n",
        "sep=\t\rasset\tpower_kw\r-\tkW\rT1\t1\r  \r#2\t2\r",
        "Report, March, final\n\nAsset,Hill farm\nasset, power_kw\nT1, 1\n# a note\nasset,power_kw\n#2, 2\n",
        "# Exported today\n#\n# Asset,Power (kW)\n\"T1\",\"1\"\n#2,2\n",
    ] {
        let assets: Vec<String> = read(text, None).unwrap().into_iter().map(|row| row.1).collect();
        assert_eq!(assets, ["T1", "#2"], "{text:?}");
    }
}

#[test]
fn rows_keep_their_line_and_text_far_into_a_file() {
    let mut text = "Title\r\nasset,power_kw\r\n".to_owned();
    (0..150_000).for_each(|n| text.push_str(&format!("T{n}, {n}\r\n\r\n")));
    let rows = read(text, None).unwrap();
    assert_eq!(rows.len(), 150_000);
    for (n, row) in (0..).zip(rows) {
        assert_eq!(row, (3 + 2 * n, format!("T{n}"), format!("T{n}, {n}")));
    }
}

#[test]
fn other_encodings_are_read_when_named_and_refused_when_not() {
    let latin = b"asset,power_kw\nT1,1\nS\xfcd,2\n";
    assert_eq!(read(latin, Some("windows-1252")).unwrap()[1].1, "Süd");
    assert!(matches!(read(latin, None), Err(SheetError::NotUtf8 { line: 3, .. })));
    assert!(matches!(read(latin, Some("klingon")), Err(SheetError::UnknownEncoding { .. })));
    let utf16: Vec<u8> =
        "\u{feff}asset\tpower_kw\nSüd\t2".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16, None).unwrap()[0].1, "Süd");
}

#[test]
fn an_open_quote_does_not_swallow_the_rest_of_the_file() {
    for rows in [2, MAX_ROW_BYTES] {
        let text = format!("asset,power_kw\nT1,1\n\"T2,2\n{}", "T3,3\n".repeat(rows));
        assert!(matches!(read(text, None), Err(SheetError::EndlessRow { line: 3, .. })));
    }
}

#[test]
fn empty_files_and_workbooks_are_named() {
    assert!(matches!(read("\n\n", None), Err(SheetError::Empty { .. })));
    assert!(matches!(read(b"PK\x03\x04\xff", None), Err(SheetError::Archive { .. })));
}
