//! Modbus devices that misbehave as no library's server does.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::site::{HEAD, Site};

#[derive(Clone, Copy)]
struct Quirks {
    is_rtu: bool,
    replies_per_connection: usize,
    /// Changes each reply. A TCP reply is the transaction, protocol, length, unit, function, count and registers.
    garble: fn(&mut Vec<u8>),
}

const SOUND: Quirks = Quirks { is_rtu: false, replies_per_connection: usize::MAX, garble: |_| {} };

fn crc(frame: &[u8]) -> [u8; 2] {
    let shift = |crc: u16, _| if crc & 1 == 1 { (crc >> 1) ^ 0xA001 } else { crc >> 1 };
    frame.iter().fold(0xFFFF, |crc, byte| (0..8).fold(crc ^ u16::from(*byte), shift)).to_le_bytes()
}

/// The URL of a device in which each register holds 4200 more than its address.
fn serve(quirks: Quirks) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url =
        format!("{}://{}", if quirks.is_rtu { "rtu+tcp" } else { "tcp" }, listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (mut request, header) = if quirks.is_rtu { (vec![0; 8], 0) } else { (vec![0; 12], 6) };
            for _ in 0..quirks.replies_per_connection {
                if stream.read_exact(&mut request).is_err() {
                    break;
                }
                let [unit, function, high, low, _, count] = request[header..][..6].try_into().unwrap();
                let first = 4200 + u16::from_be_bytes([high, low]);
                let mut reply = [&request[..header], &[unit, function, 2 * count]].concat();
                reply.extend((first..first + u16::from(count)).flat_map(u16::to_be_bytes));
                (quirks.garble)(&mut reply);
                if reply.is_empty() {
                    break;
                }
                match quirks.is_rtu {
                    true => reply.extend(crc(&reply)),
                    false => reply[5] = reply.len() as u8 - 6,
                }
                let _ = stream.write_all(&reply);
            }
        }
    });
    url
}

/// Reads five points of unit 3, each in a request of its own.
fn probe(quirks: Quirks, status: i32) -> String {
    let points = (0..5).map(|n| format!("{{ signal = \"r{n}\", address = {}, type = \"u16\" }}", 150 * n));
    let config = format!(
        "{HEAD}[[modbus]]\nurl = \"{}\"\ntimeout_seconds = 3\n[[modbus.device]]\nunit = 3\nasset = \"meter\"\n\
         addressing = \"zero_based\"\ntable = \"holding\"\npoints = [{}]",
        serve(quirks),
        points.collect::<Vec<_>>().join(", ")
    );
    Site::with_config(&config).run(&["probe"], status)
}

#[test]
fn a_device_that_closes_its_connection_after_some_replies_gives_every_value() {
    for (is_rtu, replies_per_connection) in [(false, 1), (false, 2), (true, 1), (true, 3)] {
        let text = probe(Quirks { is_rtu, replies_per_connection, ..SOUND }, 0);
        let values: Vec<_> =
            text.lines().skip(1).take(5).filter_map(|line| line.split_whitespace().nth(2)).collect();
        assert_eq!(values, ["4200", "4350", "4500", "4650", "4800"], "{text}");
    }
}

#[test]
fn a_device_that_hangs_up_without_a_reply_is_said_to() {
    let text = probe(Quirks { replies_per_connection: 1, garble: Vec::clear, ..SOUND }, 1);
    assert!(text.contains("the device closed it without a reply"), "{text}");
}

#[test]
fn a_reply_that_does_not_match_is_refused_with_what_differs() {
    let other_unit = "unit 3 was asked, but unit 1 answered";
    let cases = [
        (Quirks { garble: |reply| reply[6] = 1, ..SOUND }, other_unit),
        (Quirks { is_rtu: true, garble: |reply| reply[0] = 1, ..SOUND }, other_unit),
        (Quirks { garble: |reply| reply[6] = 255, ..SOUND }, "but unit 255 answered"),
        (Quirks { garble: |reply| reply[0] = 9, ..SOUND }, "another transaction id"),
        (
            Quirks { garble: |reply| reply[7] = 4, ..SOUND },
            "function 3 was asked for, but the reply is to function 4",
        ),
        (
            Quirks { garble: |reply| drop(reply.splice(8..9, [4, 0, 0])), ..SOUND },
            "registers: 1 asked for, 2 sent",
        ),
    ];
    for (quirks, expected) in cases {
        let text = probe(quirks, 1);
        assert!(text.contains(expected) && text.contains("0 of 5 points"), "{text}");
    }
}
