//! The TCP connection under a session. The library's own has no place to look at a reply between decrypting and
//! decoding it, so this one shows each chunk to the `Guard` first. Security and sessions are still the library's.

use std::sync::{Arc, OnceLock};

use bytes::BytesMut;
use opcua::client::ConnectionSource;
use opcua::client::transport::{
    Connector, RequestRecv, SecureChannelState, Transport, TransportConfiguration, TransportPollResult,
    TransportState,
};
use opcua::core::RequestMessage;
use opcua::core::comms::buffer::SendBuffer;
use opcua::core::comms::tcp_codec::{Message, TcpCodec};
use opcua::core::comms::tcp_types::{HelloMessage, MIN_CHUNK_SIZE};
use opcua::core::comms::url::hostname_port_from_url;
use opcua::core::constants::DEFAULT_OPC_UA_SERVER_PORT;
use opcua::types::{EndpointDescription, Error, SimpleBinaryEncodable, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_util::codec::Decoder;

use super::guard::{BadReply, Guard, MAX_MESSAGE_BYTES};

const READ_BYTES: usize = 8 << 10;

/// Opens guarded connections to one server.
#[derive(Clone)]
pub(super) struct GuardedConnector {
    url: String,
    /// The library passes on only a status code, so the reason for closing is kept here.
    bad_reply: Arc<OnceLock<BadReply>>,
}

impl GuardedConnector {
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), bad_reply: Arc::default() }
    }

    /// The refused reply that caused `error`, if there was one.
    pub fn explain(&self, error: super::Error) -> super::Error {
        self.bad_reply.get().map_or(error, |reply| super::Error::BadReply(*reply))
    }

    fn refuse(&self, reply: BadReply) -> StatusCode {
        self.bad_reply.get_or_init(|| reply);
        StatusCode::BadDecodingError
    }
}

impl ConnectionSource for GuardedConnector {
    type Builder = Self;

    fn get_connector(&self, _: &EndpointDescription) -> Result<Self, Error> {
        Ok(self.clone())
    }
}

impl Connector for GuardedConnector {
    type Transport = GuardedTransport;

    async fn connect(
        &self,
        channel: Arc<SecureChannelState>,
        requests: RequestRecv,
        config: TransportConfiguration,
    ) -> Result<GuardedTransport, Error> {
        let TransportConfiguration { send_buffer_size, recv_buffer_size, max_message_size, max_chunk_count } =
            config;
        let (options, policy) = {
            let channel = channel.secure_channel().read();
            (channel.decoding_options(), channel.security_policy())
        };
        let (host, port) = hostname_port_from_url(&self.url, DEFAULT_OPC_UA_SERVER_PORT)
            .map_err(|status| Error::new(status, "the URL names no host"))?;
        let broken = |error| Error::new(StatusCode::BadCommunicationError, error);
        let (socket, mut writer) =
            TcpStream::connect(format!("{host}:{port}")).await.map_err(broken)?.into_split();
        let mut reader = Reader {
            socket,
            codec: TcpCodec::new(options),
            buffer: BytesMut::new(),
            connector: self.clone(),
        };

        let hello = HelloMessage::new(
            &self.url,
            send_buffer_size,
            recv_buffer_size,
            max_message_size,
            max_chunk_count,
        );
        writer.write_all(&hello.encode_to_vec()).await.map_err(broken)?;
        let limits = match reader.next().await {
            Ok(Message::Acknowledge(limits)) if limits.receive_buffer_size as usize >= MIN_CHUNK_SIZE => {
                limits
            }
            Ok(Message::Error(refusal)) => return Err(Error::new(refusal.error, refusal.reason.to_string())),
            _ => {
                return Err(Error::new(
                    StatusCode::BadConnectionClosed,
                    "no valid OPC UA greeting came back",
                ));
            }
        };
        let mut outbox = SendBuffer::new(
            send_buffer_size,
            max_message_size,
            max_chunk_count,
            policy.legacy_sequence_numbers(),
        );
        outbox.revise(
            limits.receive_buffer_size as usize,
            limits.max_message_size as usize,
            limits.max_chunk_count as usize,
        );
        Ok(GuardedTransport {
            state: TransportState::new(channel, requests, max_chunk_count, recv_buffer_size),
            guard: Guard::default(),
            reader,
            writer,
            outbox,
            is_last_request: false,
            closed: None,
        })
    }

    fn default_endpoint(&self) -> EndpointDescription {
        self.url.as_str().into()
    }
}

struct Reader {
    socket: OwnedReadHalf,
    codec: TcpCodec,
    buffer: BytesMut,
    connector: GuardedConnector,
}

impl Reader {
    async fn next(&mut self) -> Result<Message, StatusCode> {
        loop {
            match self.codec.decode(&mut self.buffer) {
                Ok(Some(message)) => return Ok(message),
                // The codec would wait for as many bytes as a header announces.
                Ok(None) if self.buffer.len() > MAX_MESSAGE_BYTES => {
                    return Err(self.connector.refuse(BadReply::TooLarge));
                }
                Ok(None) => self.buffer.reserve(READ_BYTES),
                Err(_) => return Err(StatusCode::BadDecodingError),
            }
            if !matches!(self.socket.read_buf(&mut self.buffer).await, Ok(1..)) {
                return Err(StatusCode::BadCommunicationError);
            }
        }
    }
}

pub(super) struct GuardedTransport {
    state: TransportState,
    guard: Guard,
    reader: Reader,
    writer: OwnedWriteHalf,
    outbox: SendBuffer,
    is_last_request: bool,
    closed: Option<StatusCode>,
}

impl GuardedTransport {
    /// Sends or receives one thing; an error closes the connection. The library may cancel it at any await.
    async fn step(&mut self) -> Result<TransportPollResult, StatusCode> {
        if self.outbox.should_encode_chunks() {
            self.outbox.encode_next_chunk(&self.state.channel_state.secure_channel().read())?;
        }
        let message = if self.outbox.can_read() {
            tokio::select! {
                message = self.reader.next() => message,
                written = self.outbox.read_into_async(&mut self.writer) => {
                    written.map_err(|_| StatusCode::BadCommunicationError)?;
                    return Ok(TransportPollResult::OutgoingMessageSent);
                }
            }
        } else if self.is_last_request {
            Err(StatusCode::Good)
        } else {
            tokio::select! {
                message = self.reader.next() => message,
                request = self.state.wait_for_outgoing_message(&mut self.outbox) => {
                    let (request, id) = request.ok_or(StatusCode::Good)?;
                    return Ok(self.queue(request, id));
                }
            }
        };
        self.receive(message?).map(|()| TransportPollResult::IncomingMessage)
    }

    fn queue(&mut self, request: RequestMessage, id: u32) -> TransportPollResult {
        self.guard.last_request_id = id;
        self.is_last_request = matches!(request, RequestMessage::CloseSecureChannel(_));
        let queued = self.outbox.write(id, request, &self.state.channel_state.secure_channel().read());
        let Err(error) = queued else { return TransportPollResult::OutgoingMessage };
        let status = error.status();
        self.state.message_send_failed(id, error);
        TransportPollResult::RecoverableError(status)
    }

    fn receive(&mut self, message: Message) -> Result<(), StatusCode> {
        if let Message::Chunk(chunk) = &message {
            let channel = self.state.channel_state.secure_channel().read();
            let plain =
                channel.verify_and_remove_security(chunk.data.clone()).map_err(|error| error.status())?;
            self.guard.check(&plain, &channel).map_err(|reply| self.reader.connector.refuse(reply))?;
        }
        self.state.handle_incoming_message(message).map_err(|error| error.status())
    }
}

impl Transport for GuardedTransport {
    async fn poll(&mut self) -> TransportPollResult {
        let status = match self.closed {
            Some(status) => status,
            None => match self.step().await {
                Ok(done) => return done,
                Err(status) => *self.closed.insert(status),
            },
        };
        TransportPollResult::Closed(self.state.close(status).await)
    }

    fn connected_url(&self) -> &str {
        &self.reader.connector.url
    }
}
