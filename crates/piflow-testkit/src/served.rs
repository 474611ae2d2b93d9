//! A running `piflowctl serve`, and a small HTTP client for it that shares no code with it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

pub const SERVER_TOKEN: &str = "an-invented-server-token";

/// Killed when dropped.
pub struct Served {
    pub child: Child,
    pub address: String,
}

/// One connection, kept alive.
pub struct Client(BufReader<TcpStream>);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Served {
    /// `command` is `piflowctl serve`, without a port. Returns once it listens.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        Self::announced(command, |line| Some((line.strip_prefix("Listening on http://")?, "")))
            .map(|(served, _)| served)
    }

    /// The same for `piflowctl gui`, with the token that it has made.
    pub fn gui(command: &mut Command) -> io::Result<(Self, String)> {
        Self::announced(command.stderr(Stdio::null()), |line| {
            line.strip_prefix("http://")?.split_once("/#token=")
        })
    }

    /// `parse` finds the address and the token in the first line.
    fn announced(
        command: &mut Command,
        parse: fn(&str) -> Option<(&str, &str)>,
    ) -> io::Result<(Self, String)> {
        let child = command.args(["--port", "0"]).stdout(Stdio::piped()).spawn()?;
        let (mut served, mut line) = (Self { child, address: String::new() }, String::new());
        BufReader::new(served.child.stdout.as_mut().expect("it is piped")).read_line(&mut line)?;
        let (address, token) =
            parse(line.trim()).ok_or(io::Error::other("the server did not start"))?;
        served.address = address.into();
        Ok((served, token.into()))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Client {
    pub fn connect(address: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(120)))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// With [`SERVER_TOKEN`]. `route` is like `GET /api/runs`.
    pub fn call(
        &mut self,
        route: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> io::Result<Response> {
        let bearer = format!("Bearer {SERVER_TOKEN}");
        self.send(route, &[headers, &[("Authorization", &bearer)]].concat(), body)
    }

    pub fn send(
        &mut self,
        route: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> io::Result<Response> {
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = body.len();
        let request = format!(
            "{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
        );
        self.0.get_mut().write_all(request.as_bytes())?;

        let status = self.line()?.split(' ').nth(1).and_then(|it| it.parse().ok());
        let mut response =
            Response { status: status.unwrap_or(0), headers: Vec::new(), body: String::new() };
        while let Some((name, value)) = self.line()?.split_once(": ") {
            response.headers.push((name.to_lowercase(), value.into()));
        }
        match response.header("content-length").map(str::parse) {
            _ if route.starts_with("HEAD ") => {}
            Some(length) => response.body = self.text(length.map_err(io::Error::other)?)?,
            None => loop {
                let length = usize::from_str_radix(&self.line()?, 16).map_err(io::Error::other)?;
                response.body += &self.text(length)?;
                self.line()?;
                if length == 0 {
                    break;
                }
            },
        }
        Ok(response)
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        Ok(line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?.into())
    }

    fn text(&mut self, length: usize) -> io::Result<String> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes)?;
        String::from_utf8(bytes).map_err(io::Error::other)
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|it| it.0 == name).map(|it| it.1.as_str())
    }

    /// Asserts the status, and returns the body.
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {}", self.body))
    }
}
