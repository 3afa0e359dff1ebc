//! A folder with a config in it.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

/// Nothing listens on this broker's port.
pub const HEAD: &str = "[gateway]\nid = \"hill\"\n[broker]\nurl = \"mqtt://127.0.0.1:1\"\n";

pub struct Site(TempDir);

impl Site {
    pub fn with_config(text: &str) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        site.write("gateway.toml", text);
        site
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(crate::release::program(env!("CARGO_BIN_EXE_gatecast-edge")));
        command.current_dir(self.0.path()).env_remove("GATECAST_EDGE_CONFIG").args(arguments);
        command
    }

    /// What a command prints, on both streams, if it exits with `status`.
    pub fn run(&self, arguments: &[&str], status: i32) -> String {
        let output = self.command(arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{text}");
        text
    }
}

/// The URL of a Modbus server in which each register holds 100 more than its address.
pub fn counting_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("tcp://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = [0; 12];
            while stream.read_exact(&mut request).is_ok() {
                let [id @ .., _, unit, function, first_high, first_low, _, count] = request;
                let first = 100 + u16::from_be_bytes([first_high, first_low]);
                let mut reply = [&id[..], &[3 + 2 * count, unit, function, 2 * count]].concat();
                reply.extend((first..first + u16::from(count)).flat_map(u16::to_be_bytes));
                let _ = stream.write_all(&reply);
            }
        }
    });
    url
}
