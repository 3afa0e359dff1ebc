use crate::site::{HEAD, Site, counting_server};

fn site(more_keys: &str) -> Site {
    Site::with_config(&format!(
        "{HEAD}[[modbus]]\nurl = \"{}\"\ntimeout_seconds = 60\n[[modbus.device]]\nunit = 1\nasset = \"a\"\n\
         addressing = \"modicon\"\npoints_file = \"points.csv\"\n{more_keys}",
        counting_server()
    ))
}

fn readings(site: &Site, list: impl AsRef<[u8]>) -> Vec<String> {
    site.write("points.csv", list);
    let reading = |line: &str| line.split_whitespace().skip(1).take(2).collect::<Vec<_>>().join(" ");
    site.run(&["probe"], 0).lines().filter(|line| line.starts_with("  ")).map(reading).collect()
}

#[test]
fn a_list_reads_the_same_however_a_spreadsheet_saved_it() {
    let lists = [
        "signal,address,type,scale\npower_kw,40001,u16,0.5\nhours,40003,i16,\n",
        "\u{feff}Signal;Address;Type;Scale\r\nPower kW;40001;UINT16;0,5\r\n;;;\r\nhours;40003;Int16;1\r\n",
        "Inverter points\n\nsignal\taddress\ttype\tscale\tComment\npower_kw\t40,001\tu16\t5E-01\tAC\nhours\t40003.0\ti16",
    ];
    let site = site("");
    for list in lists {
        assert_eq!(readings(&site, list), ["power_kw 50", "hours 102"], "{list}");
    }
}

#[test]
fn a_windows_code_page_is_read_once_it_is_named() {
    let list = b"signal,address,type\nz\xE4hler,40001,u16\n";
    let unnamed = site("");
    unnamed.write("points.csv", list);
    assert!(unnamed.run(&["check"], 2).contains("set encoding = \"windows-1252\""));
    assert_eq!(readings(&site("encoding = \"windows-1252\""), list), ["zähler 100"]);
}

#[test]
fn a_column_that_might_have_mattered_is_not_ignored() {
    let site = site("");
    site.write("points.csv", "signal,address,type,factor\npower_kw,40001,u16,0.1\n");
    assert!(site.run(&["check"], 2).contains("points.csv, line 1: column \"factor\" is not known"));
}

#[test]
fn a_failed_formula_is_not_taken_for_no_scale() {
    let site = site("");
    let list = |scale: &str| format!("signal,address,type,scale\npower_kw,40001,u16,{scale}\n");
    assert_eq!(readings(&site, list("N/A")), ["power_kw 100"]);
    for scale in ["#N/A", "NaN"] {
        site.write("points.csv", list(scale));
        assert!(site.run(&["check"], 2).contains("points.csv, line 2: scale is"));
    }
}
