//! One connection or serial port, and the only place that sends a Modbus request.
//!
//! After anything but a clean reply the transport is closed, and reopened for the next request. On TCP that discards
//! a late reply. On RTU, which has no transaction ids, reopening also drains the line; `unit.rs` does the rest.
//!
//! Devices close connections: when idle, after some requests, or after each. A request that finds its connection
//! closed is sent again on a new one.

use std::pin::Pin;
use std::task::{self, Poll};
use std::time::{Duration, Instant};
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_modbus::client::{Client, Context, rtu, tcp};
use tokio_modbus::slave::{Slave, SlaveContext};
use tokio_modbus::{ExceptionCode, ProtocolError, Response};
use tokio_serial::{Parity, SerialPortBuilderExt, StopBits};

use super::plan::Request;
use super::value::Table;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The silence that shows an RTU line to be drained, and the longest to wait for it.
const QUIET: Duration = Duration::from_millis(50);
const LONGEST_DRAIN: Duration = Duration::from_secs(2);
/// How long a device that closed a connection after one reply gets a new one for each request.
const SINGLE_USE_FOR: Duration = Duration::from_secs(600);

#[derive(Debug, Clone)]
pub(crate) enum Endpoint {
    Tcp(String),
    RtuOverTcp(String),
    Serial { port: String, baud: u32, parity: Parity, stop_bits: StopBits },
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Tcp(place) | Self::RtuOverTcp(place) | Self::Serial { port: place, .. }) = self;
        f.write_str(place)
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("cannot open {0}: {1}")]
    Unreachable(String, io::Error),
    #[error("no reply within {0:?}")]
    Timeout(Duration),
    #[error("{0}")]
    Mismatch(String),
    #[error("the connection broke: {0}")]
    Broken(io::Error),
    #[error("exception {}: {}", u8::from(*.0), .0)]
    Exception(ExceptionCode),
    #[error("{0}")]
    SunSpec(String),
}

pub(super) struct Bus {
    endpoint: Endpoint,
    timeout: Duration,
    /// The silence before each request.
    pause: Duration,
    context: Option<Context>,
    /// On the latest connection.
    replies: u64,
    single_use_since: Option<Instant>,
}

impl Bus {
    pub fn new(endpoint: Endpoint, timeout: Duration, pause: Duration) -> Self {
        Self { endpoint, timeout, pause, context: None, replies: 0, single_use_since: None }
    }

    pub fn has_transaction_ids(&self) -> bool {
        matches!(self.endpoint, Endpoint::Tcp(_))
    }

    pub fn close(&mut self) {
        self.context = None;
    }

    /// Gives one word for each register or bit asked for.
    pub async fn read(&mut self, unit: u8, request: Request) -> Result<Vec<u16>, Fault> {
        let is_reused = self.context.is_some() && !matches!(self.endpoint, Endpoint::Serial { .. });
        match self.exchange(unit, request).await {
            Err(Fault::Broken(_)) if is_reused => {
                self.single_use_since = (self.replies == 1).then(Instant::now);
                // The request may have reached the serial line, and nothing would tell its reply from a later one.
                if !self.has_transaction_ids() {
                    tokio::time::sleep(self.timeout).await;
                }
                self.exchange(unit, request).await
            }
            result => result,
        }
    }

    async fn exchange(&mut self, unit: u8, request: Request) -> Result<Vec<u16>, Fault> {
        let mut context = match self.context.take() {
            Some(context) => context,
            None => {
                self.replies = 0;
                self.open().await.map_err(|error| Fault::Unreachable(self.endpoint.to_string(), error))?
            }
        };
        if !self.pause.is_zero() {
            tokio::time::sleep(self.pause).await;
        }
        let Request { table, first, count } = request;
        let call = match table {
            Table::Holding => tokio_modbus::Request::ReadHoldingRegisters(first, count),
            Table::Input => tokio_modbus::Request::ReadInputRegisters(first, count),
            Table::Coil => tokio_modbus::Request::ReadCoils(first, count),
            Table::Discrete => tokio_modbus::Request::ReadDiscreteInputs(first, count),
        };
        context.set_slave(Slave(unit));
        #[expect(
            clippy::disallowed_methods,
            reason = "one of four reads; the read methods do not check a reply's length"
        )]
        let reply = timeout(self.timeout + self.transfer_time(count), context.call(call)).await;

        let count = usize::from(count);
        let result = match reply.map_err(|_| Fault::Timeout(self.timeout))? {
            Ok(Ok(Response::ReadHoldingRegisters(words) | Response::ReadInputRegisters(words)))
                if words.len() == count =>
            {
                Ok(words)
            }
            Ok(Ok(Response::ReadCoils(bits) | Response::ReadDiscreteInputs(bits)))
                if bits.len() == count.next_multiple_of(8) =>
            {
                Ok(bits.into_iter().take(count).map(u16::from).collect())
            }
            Ok(Err(exception)) => Err(Fault::Exception(exception)),
            Ok(Ok(reply)) => return Err(wrong_length(&reply, count)),
            Err(tokio_modbus::Error::Protocol(error)) => return Err(mismatch(&error, unit)),
            Err(tokio_modbus::Error::Transport(error)) => return Err(Fault::Broken(error)),
        };
        self.replies += 1;
        if self.single_use_since.is_none_or(|since| since.elapsed() > SINGLE_USE_FOR) {
            self.context = Some(context);
        }
        result
    }

    /// At 1,200 baud a full reply takes over two seconds, which should not count against the timeout.
    fn transfer_time(&self, registers: u16) -> Duration {
        const BITS_A_CHARACTER: u32 = 11;
        const FRAMING_CHARACTERS: u32 = 13;
        match self.endpoint {
            Endpoint::Serial { baud, .. } => {
                Duration::from_secs(1) * BITS_A_CHARACTER * (FRAMING_CHARACTERS + 2 * u32::from(registers))
                    / baud
            }
            _ => Duration::ZERO,
        }
    }

    async fn open(&mut self) -> io::Result<Context> {
        let connect = async |address: &str| {
            let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
            let stream = stream.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))??;
            stream.set_nodelay(true)?;
            let (reader, writer) = stream.into_split();
            io::Result::Ok(tokio::io::join(reader.chain(Closed), writer))
        };
        Ok(match &self.endpoint {
            Endpoint::Tcp(address) => tcp::attach(connect(address).await?),
            Endpoint::RtuOverTcp(address) => rtu::attach(drained(connect(address).await?).await),
            Endpoint::Serial { port, baud, parity, stop_bits } => {
                let port = tokio_serial::new(port, *baud)
                    .parity(*parity)
                    .stop_bits(*stop_bits)
                    .open_native_async()?;
                rtu::attach(drained(port).await)
            }
        })
    }
}

fn mismatch(error: &ProtocolError, asked: u8) -> Fault {
    Fault::Mismatch(match error {
        ProtocolError::HeaderMismatch { message, .. } => {
            // The library gives the reply's header only as text, which ends with the unit.
            let last_number = message.rsplit(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty());
            match last_number.and_then(|digits| digits.parse::<u8>().ok()).filter(|unit| *unit != asked) {
                Some(answered) => format!("unit {asked} was asked, but unit {answered} answered: check unit"),
                None => "a reply has another transaction id than its request".to_owned(),
            }
        }
        ProtocolError::FunctionCodeMismatch { request, result } => {
            let answered =
                result.as_ref().map_or_else(|exception| exception.function, Response::function_code);
            format!(
                "function {} was asked for, but the reply is to function {}",
                request.value(),
                answered.value()
            )
        }
    })
}

fn wrong_length(reply: &Response, asked: usize) -> Fault {
    let (got, noun) = match reply {
        Response::ReadHoldingRegisters(words) | Response::ReadInputRegisters(words) => {
            (words.len(), "registers")
        }
        Response::ReadCoils(bits) | Response::ReadDiscreteInputs(bits) => (bits.len(), "bits"),
        _ => (0, "values"),
    };
    Fault::Mismatch(format!("a reply has the wrong number of {noun}: {asked} asked for, {got} sent"))
}

/// Follows the end of a TCP stream. The library would report that end as whichever error the system had last.
#[derive(Debug)]
struct Closed;

impl AsyncRead for Closed {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the device closed it without a reply")))
    }
}

async fn drained<T: AsyncRead + Unpin>(mut line: T) -> T {
    let mut discarded = [0; 256];
    let drain = async { while let Ok(Ok(1..)) = timeout(QUIET, line.read(&mut discarded)).await {} };
    let _ = timeout(LONGEST_DRAIN, drain).await;
    line
}
