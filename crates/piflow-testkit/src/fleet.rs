//! A real Temporal server, a real S3 server and workers, all on loopback.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(120);
const BUCKET: &str = "piflow";
const S3_KEY: &str = "an-invented-store-key";
pub const S3_SECRET: &str = "an-invented-store-secret";

/// A process with its output in a file. Killed when dropped.
pub struct Daemon {
    pub child: Child,
    log: PathBuf,
}

/// `temporal server start-dev`, with a database that outlasts it.
pub struct TemporalServer {
    pub address: String,
    port: u16,
    folder: PathBuf,
    settings: Vec<String>,
    daemon: Option<Daemon>,
}

/// SeaweedFS, with one bucket that only a key can use.
pub struct S3Server {
    endpoint: String,
    _daemon: Daemon,
}

impl Daemon {
    /// `command` is `piflowctl worker`. Returns once it takes work.
    pub fn worker(command: &mut Command, log: &Path) -> io::Result<Self> {
        let mut worker = Self::start(command, log)?;
        worker.wait_until(|worker| worker.log().contains("Working on")).map(|()| worker)
    }

    pub fn start(command: &mut Command, log: &Path) -> io::Result<Self> {
        let file = File::create(log)?;
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn();
        let program = command.get_program().display();
        let child =
            child.map_err(|it| io::Error::other(format!("cannot start {program}: {it}")))?;
        Ok(Self { child, log: log.into() })
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    fn wait_until(&mut self, is_ready: impl Fn(&Self) -> bool) -> io::Result<()> {
        let start = Instant::now();
        while !is_ready(self) {
            if self.child.try_wait()?.is_some() || start.elapsed() > PATIENCE {
                return Err(io::Error::other(format!("it did not start:\n{}", self.log())));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(30).collect();
            eprintln!("--- {}", self.log.display());
            last.iter().rev().for_each(|line| eprintln!("{line:.300}"));
        }
    }
}

impl TemporalServer {
    /// `settings` are dynamic configuration values, as `KEY=VALUE`.
    pub fn start(folder: &Path, settings: &[&str]) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let [port] = free_ports()?;
        let mut server = Self {
            address: format!("127.0.0.1:{port}"),
            folder: folder.into(),
            settings: settings.iter().map(ToString::to_string).collect(),
            daemon: None,
            port,
        };
        server.restart().map(|()| server)
    }

    pub fn kill(&mut self) {
        self.daemon = None;
    }

    pub fn restart(&mut self) -> io::Result<()> {
        self.kill();
        let mut command = program("temporal", &self.folder);
        command.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1"]);
        command.args(["--port", &self.port.to_string(), "--db-filename", "temporal.db"]);
        command.env("TEMPORAL_VERSION_CHECK_DISABLED", "1");
        let settings = self.settings.iter().map(String::as_str);
        for setting in settings.chain(["frontend.enableServerVersionCheck=false"]) {
            command.args(["--dynamic-config-value", setting]);
        }
        let mut daemon = Daemon::start(&mut command, &self.folder.join("temporal.log"))?;
        daemon.wait_until(|_| self.ask(&["workflow", "count"]).is_ok())?;
        self.daemon = Some(daemon);
        Ok(())
    }

    /// What a command of Temporal's own client prints.
    pub fn ask(&self, args: &[&str]) -> io::Result<String> {
        let mut command = program("temporal", &self.folder);
        let output = command.args(args).args(["--address", &self.address]).output()?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into()),
            false => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).into_owned())),
        }
    }
}

impl S3Server {
    pub fn start(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let identities = serde_json::json!({"identities": [{
            "name": "piflow",
            "credentials": [{"accessKey": S3_KEY, "secretKey": S3_SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }]});
        fs::write(folder.join("s3.json"), identities.to_string())?;
        let ports: [u16; 8] = free_ports()?;
        let mut command = program("weed", folder);
        command.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]);
        command.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=256"]);
        command.args(["-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=32"]);
        command.args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]);
        for (part, ports) in ["master", "volume", "filer", "s3"].into_iter().zip(ports.chunks(2)) {
            command.arg(format!("-{part}.port={}", ports[0]));
            command.arg(format!("-{part}.port.grpc={}", ports[1]));
        }
        let mut daemon = Daemon::start(&mut command, &folder.join("weed.log"))?;
        // A bucket is a folder of the filer, and a file in it proves that there is room to write.
        let upload =
            format!("PUT /buckets/{BUCKET}/ready HTTP/1.0\r\nContent-Length: 5\r\n\r\nready");
        daemon.wait_until(|_| {
            exchange(ports[4], &upload).is_ok_and(|answer| answer.starts_with("HTTP/1.0 201"))
                && exchange(ports[6], "GET / HTTP/1.0\r\n\r\n").is_ok_and(|it| !it.is_empty())
        })?;
        Ok(Self { endpoint: format!("http://127.0.0.1:{}", ports[6]), _daemon: daemon })
    }

    pub fn url(&self) -> String {
        format!("s3://{BUCKET}/runs")
    }

    /// With these, no client looks for credentials anywhere else.
    pub fn variables(&self) -> Vec<(String, String)> {
        let variables = [
            ("AWS_ENDPOINT", &*self.endpoint),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", S3_KEY),
            ("AWS_SECRET_ACCESS_KEY", S3_SECRET),
        ];
        variables.map(|(name, value)| (name.into(), value.into())).into()
    }
}

/// Without the user's own settings.
fn program(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(name);
    command.current_dir(folder).env_clear().env("HOME", folder);
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

/// Returns the status line.
fn exchange(port: u16, request: &str) -> io::Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(request.as_bytes())?;
    BufReader::new(stream).read_line(&mut answer).map(|_| answer)
}

/// Below the range that the system gives to connections, so that none takes one before its server
/// does, or while that restarts.
fn free_ports<const N: usize>() -> io::Result<[u16; N]> {
    static TRIED: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    let candidates = std::iter::repeat_with(|| {
        let tried = TRIED.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        (12_000 + (std::process::id() % 100 * 200 + tried) % 20_000) as u16
    });
    let free = candidates.take(20_000).filter(|it| TcpListener::bind(("127.0.0.1", *it)).is_ok());
    let ports: Vec<_> = free.take(N).collect();
    ports.try_into().map_err(|_| io::Error::other("no port is free"))
}
