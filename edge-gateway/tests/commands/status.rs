use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::site::{HEAD, Site, counting_server};

pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn status_shows_an_offline_gateway_s_devices_and_spool() {
    // Longer than a socket's address may be.
    let keys = format!("[gateway]\nwindow_seconds = 1\nstate_dir = \"{}\"", "deep/".repeat(25));
    let site = Site::with_config(&format!(
        "{}[[modbus]]\nurl = \"{}\"\ntimeout_seconds = 60\n[[modbus.device]]\nunit = 1\nasset = \"meter\"\n\
         addressing = \"modicon\"\npoints = [{{ signal = \"power_kw\", address = 40001, type = \"u16\" }}]",
        HEAD.replace("[gateway]", &keys),
        counting_server()
    ));
    assert!(site.run(&["status"], 1).contains("not running. Its spool holds 0 batches"));

    let running = Running(site.command(&["run"]).stderr(Stdio::null()).spawn().unwrap());
    let expected = ["NOT CONNECTED", "last receipt  none since the start", "days of room", "s ago", "1 of 1"];
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let output = site.command(&["status"]).output().unwrap();
        if expected.iter().all(|text| String::from_utf8_lossy(&output.stdout).contains(text)) {
            assert_eq!(output.status.code(), Some(3));
            break;
        }
        assert!(Instant::now() < deadline, "{output:?}");
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(site.run(&["run"], 1).contains("another gateway is running"));
    drop(running);
    assert!(!site.run(&["status"], 1).contains("holds 0 batches"));
}
