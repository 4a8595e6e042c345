//! Raw API calls as one user, through one `kubectl proxy` on loopback: a process a call would be too slow.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::Value;

use crate::harness::{Actor, PATIENCE, Running};

pub struct Proxy {
    address: String,
    _process: Running,
}

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub warnings: Vec<String>,
    pub body: Value,
}

impl Proxy {
    pub fn of(actor: &Actor) -> Self {
        let mut process = actor.kubectl("proxy --address=127.0.0.1 --port=0").start();
        process.await_output("Starting to serve on ");
        let address = process.stdout().split_whitespace().last().unwrap().to_owned();
        Self { address, _process: process }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &Value::Null)
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, body)
    }

    /// A strategic merge patch.
    pub fn patch(&self, path: &str, body: &Value) -> Reply {
        self.send("PATCH", path, body)
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, &Value::Null)
    }

    /// HTTP/1.0, so that the reply is neither chunked nor kept open.
    fn send(&self, method: &str, path: &str, body: &Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let media = if method == "PATCH" { "strategic-merge-patch+json" } else { "json" };
        let head = format!("Host: 127.0.0.1\r\nContent-Type: application/{media}\r\nContent-Length: {}", body.len());
        let (mut stream, mut text) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(format!("{method} {path} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Reply {
            code: head.split(' ').nth(1).unwrap().parse().unwrap(),
            warnings: head
                .lines()
                .filter_map(|line| line.strip_prefix("Warning: "))
                .map(|line| line.replace('\\', ""))
                .collect(),
            body: serde_json::from_str(body).unwrap_or_else(|_| panic!("not JSON: {text}")),
        }
    }
}

impl Reply {
    pub fn succeeded(&self) -> bool {
        self.code < 300
    }

    /// Empty if the call succeeded.
    pub fn message(&self) -> &str {
        self.body["message"].as_str().filter(|_| !self.succeeded()).unwrap_or_default()
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.succeeded(), "{}: {}", self.code, self.message());
        self.body
    }

    #[track_caller]
    pub fn fails(self, reason: &str) {
        assert!(
            self.message().contains(reason),
            "should have failed with {reason:?}, but got {} {:?}",
            self.code,
            self.message()
        );
    }
}
