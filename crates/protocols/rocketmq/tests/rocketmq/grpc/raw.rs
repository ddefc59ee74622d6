//! A client that sends any bytes as a call.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use data_encoding::HEXLOWER;
use h2::client::{ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use hmac::{Hmac, KeyInit, Mac};
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};
use sha1::Sha1;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::node::{Node, PATIENCE};

const DATE: &str = "20270101T000000Z";

/// A protobuf message.
#[derive(Debug, Clone, Default)]
pub struct Fields(pub Vec<u8>);

impl AsRef<[u8]> for Fields {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Fields {
    pub fn of(number: u32, value: impl AsRef<[u8]>) -> Self {
        Self::default().and(number, value)
    }

    pub fn and(mut self, number: u32, value: impl AsRef<[u8]>) -> Self {
        encode_key(number, WireType::LengthDelimited, &mut self.0);
        encode_varint(value.as_ref().len() as u64, &mut self.0);
        self.0.extend(value.as_ref());
        self
    }

    pub fn and_number(mut self, number: u32, value: u64) -> Self {
        encode_key(number, WireType::Varint, &mut self.0);
        encode_varint(value, &mut self.0);
        self
    }

    /// The field that these numbers lead to. A number comes as its digits.
    pub fn text(&self, path: &[u32]) -> String {
        let [wanted, deeper @ ..] = path else { return String::from_utf8_lossy(&self.0).into() };
        let mut input = &self.0[..];
        while let Ok((number, kind)) = decode_key(&mut input) {
            let value = match (decode_varint(&mut input).unwrap(), kind) {
                (value, WireType::Varint) => value.to_string().into(),
                (length, _) => input.copy_to_bytes(length as usize).to_vec(),
            };
            if number == *wanted {
                return Self(value).text(deeper);
            }
        }
        String::new()
    }

    pub fn framed(&self) -> Vec<u8> {
        [&[0][..], &(self.0.len() as u32).to_be_bytes(), &self.0].concat()
    }
}

pub struct Raw {
    calls: SendRequest<Bytes>,
    /// The connection ends with it.
    connection: Arc<JoinSet<Result<(), h2::Error>>>,
    client_id: &'static str,
    pub secret: Option<&'static str>,
}

/// What a call was answered with.
#[derive(Debug)]
pub struct Answer {
    /// The code and the text of the first message's status, or else of gRPC's.
    pub status: String,
    pub messages: Vec<Fields>,
}

impl Raw {
    pub async fn connect(node: &Node) -> Self {
        let stream = TcpStream::connect(&node.address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (calls, connection) = h2::client::handshake(stream).await.unwrap();
        let connection = Arc::new(JoinSet::from_iter([connection]));
        Self { calls, connection, client_id: "raw", secret: None }
    }

    pub fn as_client(&self, client_id: &'static str) -> Self {
        Self { calls: self.calls.clone(), connection: self.connection.clone(), client_id, ..*self }
    }

    pub async fn call(&self, method: &str, request: &Fields) -> Answer {
        Answer::of(self.begin(method, request.framed(), true).await.0).await
    }

    pub async fn begin(
        &self,
        method: &str,
        bytes: Vec<u8>,
        is_all: bool,
    ) -> (ResponseFuture, SendStream<Bytes>) {
        let url = format!("http://laterq/apache.rocketmq.v2.MessagingService/{method}");
        let mut request = http::Request::post(url)
            .header("x-mq-client-id", self.client_id)
            .header("x-mq-date-time", DATE);
        if let Some(secret) = self.secret {
            let mac = Hmac::<Sha1>::new_from_slice(secret.as_bytes()).unwrap().chain_update(DATE);
            let signature = HEXLOWER.encode(&mac.finalize().into_bytes());
            request =
                request.header("authorization", format!("MQv2-HMAC-SHA1 Signature={signature}"));
        }
        let mut calls = self.calls.clone().ready().await.unwrap();
        let (response, mut stream) = calls.send_request(request.body(()).unwrap(), false).unwrap();
        stream.send_data(bytes.into(), is_all).unwrap();
        (response, stream)
    }
}

impl Answer {
    pub async fn of(response: ResponseFuture) -> Self {
        timeout(PATIENCE, async { Self::read(response.await.unwrap().into_body()).await })
            .await
            .unwrap()
    }

    #[track_caller]
    pub fn expect(self, start: &str) -> Self {
        assert!(self.status.starts_with(start), "{start:?} was expected: {}", self.status);
        self
    }

    async fn read(mut body: RecvStream) -> Self {
        let (mut bytes, mut messages) = (Vec::new(), Vec::new());
        while let Some(chunk) = body.data().await.transpose().unwrap() {
            body.flow_control().release_capacity(chunk.len()).unwrap();
            bytes.extend(chunk);
        }
        let mut input = &bytes[..];
        while input.try_get_u8().is_ok() {
            let length = input.get_u32() as usize;
            messages.push(Fields(input.copy_to_bytes(length).into()));
        }
        let trailers = body.trailers().await.unwrap().unwrap();
        let trailer = |name| trailers.get(name).map_or("", |it| it.to_str().unwrap());
        let status = match messages.first() {
            Some(first) => format!("{} {}", first.text(&[1, 1]), first.text(&[1, 2])),
            None => format!("grpc {} {}", trailer("grpc-status"), trailer("grpc-message")),
        };
        Self { status, messages }
    }
}
