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

#[test]
fn a_unit_column_is_ignored_only_while_it_holds_units_of_measure() {
    let site = site("");
    let list =
        |a: &str, b: &str| format!("signal;Unit;address;type\npower_kw;{a};40001;u16\nratio;{b};40002;u16\n");
    for (a, b) in [("kW", "1"), ("kW", ""), ("", "")] {
        assert_eq!(readings(&site, list(a, b)), ["power_kw 100", "ratio 101"]);
    }
    for (a, b) in [("1", "2"), ("1", "1"), ("", "0x02"), ("1.0", "2.0"), ("3", "same")] {
        site.write("points.csv", list(a, b));
        assert!(site.run(&["check"], 2).contains("column \"Unit\" holds numbers"), "{a} {b}");
    }
}

#[test]
fn a_column_without_a_name_must_be_empty() {
    let site = site("");
    assert_eq!(readings(&site, "signal,,address,type,\npower_kw,,40001,u16,\n"), ["power_kw 100"]);
    site.write("points.csv", "signal,address,type,\nhours,40002,u16,\npower_kw,40001,u16,0.001\n");
    assert!(site.run(&["check"], 2).contains("column 4 has no name, but line 3 fills it"));
}

#[test]
fn address_step_counts_numbers_and_not_places_in_the_list() {
    let list = "signal,address,type\nt{n},40001,u16\n";
    let stepped = |numbers: &str| site(&format!("numbers = \"{numbers}\"\naddress_step = 10"));
    assert_eq!(readings(&stepped("2, 4-5"), list), ["t2 100", "t4 120", "t5 130"]);
    for (numbers, problem) in [("3, 1", "list the lowest first"), ("1, 4000000000", "runs past the last")] {
        let site = stepped(numbers);
        site.write("points.csv", list);
        assert!(site.run(&["check"], 2).contains(problem));
    }
}

#[test]
fn a_swapped_register_is_shown_both_ways_and_a_point_can_opt_out() {
    let site = site("order = \"DCBA\"");
    let list = "signal,address,type,order\nswapped,40001,u16,\nplain,40001,u16,ABCD\n";
    assert_eq!(readings(&site, list), ["swapped 25600", "plain 100"]);
    assert!(site.run(&["probe"], 0).contains("0064  ABCD 100  *DCBA 25600\n"));
}

#[test]
fn a_device_has_a_problem_when_none_of_its_points_is_usable() {
    let site = site("");
    let list = "signal,address,type,no_value\npower_kw,40001,u16,100\n";
    site.write("points.csv", list);
    assert!(site.run(&["probe"], 0).contains("no point has a usable value (not_available)"));
    site.write("points.csv", format!("{list}hours,40002,u16,\n"));
    assert!(!site.run(&["probe"], 0).contains("no point has"));
    site.write("points.csv", "signal,address,type,scale\npower_kw,40001,u16,1e20\nhours,40002,u16,\n");
    assert!(site.run(&["probe"], 1).contains("a power_kw is not a usable number"));
}
