//! A Modbus TCP server with one unit for each asset, and one float in holding registers for each signal.

use std::future::{Ready, ready};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_modbus::server::Service;
use tokio_modbus::server::tcp::Server;
use tokio_modbus::{ExceptionCode, Request, Response, SlaveRequest};

/// Doubles, so that the gateway reads exactly what was set.
pub(crate) const REGISTERS_PER_SIGNAL: usize = 4;

#[derive(Debug, Clone)]
pub(crate) struct Registers {
    signals: usize,
    /// By asset, then signal. NaN stands for "no value", as in SunSpec.
    values: Arc<Mutex<Vec<f64>>>,
}

impl Registers {
    pub fn new(assets: usize, signals: usize) -> Self {
        Self { signals, values: Arc::new(Mutex::new(vec![f64::NAN; assets * signals])) }
    }

    pub fn set(&self, point: usize, value: Option<f64>) {
        self.values.lock()[point] = value.unwrap_or(f64::NAN);
    }

    pub async fn serve(self, listener: TcpListener) {
        let accept = |stream: tokio::net::TcpStream, _| {
            ready(stream.set_nodelay(true).map(|()| Some((self.clone(), stream))))
        };
        if let Err(error) = Server::new(listener).serve(&accept, drop).await {
            tracing::error!("the simulated Modbus server stopped: {error}");
        }
    }

    fn read(&self, unit: u8, first: usize, count: usize) -> Result<Vec<u16>, ExceptionCode> {
        let values = self.values.lock();
        let own = usize::from(unit).checked_sub(1).and_then(|asset| values.chunks(self.signals).nth(asset));
        let words = |value: &f64| [48, 32, 16, 0].map(|shift| (value.to_bits() >> shift) as u16);
        let reply: Vec<_> = own
            .ok_or(ExceptionCode::GatewayTargetDevice)?
            .iter()
            .flat_map(words)
            .skip(first)
            .take(count)
            .collect();
        if reply.len() == count { Ok(reply) } else { Err(ExceptionCode::IllegalDataAddress) }
    }
}

impl Service for Registers {
    type Request = SlaveRequest<'static>;
    type Response = Response;
    type Exception = ExceptionCode;
    type Future = Ready<Result<Response, ExceptionCode>>;

    fn call(&self, request: Self::Request) -> Self::Future {
        ready(match request.request {
            Request::ReadHoldingRegisters(first, count) => {
                self.read(request.slave, first.into(), count.into()).map(Response::ReadHoldingRegisters)
            }
            _ => Err(ExceptionCode::IllegalFunction),
        })
    }
}
