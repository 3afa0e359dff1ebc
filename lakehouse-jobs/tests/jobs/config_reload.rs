//! Noticing a changed config in a process that is running.

use gatecast_jobs::Config;
use gatecast_jobs::config::ConfigWatcher;

const MARKET: &str = "[[market]]\nid = 'de'\ntimezone = 'Europe/Berlin'\nperiod_minutes = 15\n";
const SHEET: &str = "id,kind,market,latitude,longitude,capacity_mw\nhill,wind,de,52,13,4\n";

#[test]
fn a_change_counts_once_its_files_have_settled_and_a_bad_one_is_reported_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gatecast.toml");
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let name = |lake: &str, sheet: &str| {
        write("gatecast.toml", &format!("lake.uri = '{lake}'\nfleet.sites_file = '{sheet}'\n{MARKET}"));
    };
    write("sites.csv", SHEET);
    name("lake", "sites.csv");
    let in_use = Config::load(&path).unwrap();
    let mut watcher = ConfigWatcher::new(&path, &in_use);
    let mut poll = || watcher.poll(&in_use).map(|loaded| loaded.map(|config| config.sites().len()));
    assert_eq!([poll(), poll()], [None, None]);

    write("sites.csv", &format!("{SHEET}dale,wind,de,53,13,4\n"));
    assert_eq!([poll(), poll(), poll()], [None, Some(Ok(2)), None]);

    name("elsewhere", "sites.csv");
    assert_eq!(
        [poll(), poll(), poll()],
        [None, Some(Err("a change of lake.uri needs a restart".into())), None]
    );

    // The new sheet is still being written when the config first names it.
    write("renamed.csv", SHEET);
    name("lake", "renamed.csv");
    assert_eq!([poll(), poll()], [None, None]);
    write("renamed.csv", &format!("{SHEET}dale,wind,de,53,13,4\nmoor,wind,de,54,13,4\n"));
    assert_eq!([poll(), poll(), poll()], [None, Some(Ok(3)), None]);
}
