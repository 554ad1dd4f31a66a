//! A real S3 server, SeaweedFS, on the loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::json;
use tokio::net::TcpSocket;

use super::{Sandbox, put, tool, wait_until};

pub const S3_KEY_ID: &str = "test-key-id";
pub const S3_SECRET: &str = "test-secret-of-the-bucket";

const PARTS: [&str; 4] = ["master", "volume", "filer", "s3"];

/// It has the bucket `reviews`, and is killed when dropped.
pub struct S3 {
    dir: PathBuf,
    /// For each of [`PARTS`], that of HTTP and that of gRPC.
    ports: [[u16; 2]; 4],
    /// Keep the ports from other tests until the server starts.
    reserved: Vec<TcpSocket>,
    server: Option<Child>,
}

/// A port that is bound and refuses connections, as that of a server which is down.
fn reserve() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket
}

impl S3 {
    /// A server that is down until [`S3::start`]. The sandbox gets its keys, and stores there.
    pub fn down(sandbox: &mut Sandbox) -> Self {
        let reserved: Vec<_> = (0..8).map(|_| reserve()).collect();
        let ports = std::array::from_fn(|part| {
            [0, 1].map(|kind| reserved[2 * part + kind].local_addr().unwrap().port())
        });
        let s3 = Self { dir: sandbox.root.join("weed"), ports, reserved, server: None };
        sandbox.set_env("AWS_ACCESS_KEY_ID", S3_KEY_ID);
        sandbox.set_env("AWS_SECRET_ACCESS_KEY", S3_SECRET);
        sandbox.scripted_config(&format!(
            "storage: {{url: 's3://reviews/team', endpoint: 'http://127.0.0.1:{}'}}",
            s3.ports[3][0]
        ));
        s3
    }

    pub fn start(&mut self, sandbox: &Sandbox) {
        let credentials = [json!({"accessKey": S3_KEY_ID, "secretKey": S3_SECRET})];
        let user = json!({"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]});
        put(&self.dir.join("s3.json"), json!({"identities": [user]}).to_string());
        let mut weed = sandbox.command(tool("conda/bin/weed"));
        weed.current_dir(&self.dir).args([
            "-logtostderr",
            "server",
            "-dir=.",
            "-filer",
            "-s3",
            "-s3.config=s3.json",
        ]);
        weed.args(["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]);
        weed.args([
            "-master.peers=none",
            "-master.volumeSizeLimitMB=16",
            "-volume.max=32",
            "-volume.minFreeSpace=0",
        ]);
        weed.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        for (part, [http, grpc]) in PARTS.iter().zip(self.ports) {
            weed.args([format!("-{part}.port={http}"), format!("-{part}.port.grpc={grpc}")]);
        }
        // A new server holds writes for 15 s before it adds a second volume.
        weed.env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
        let log = std::fs::File::create(self.dir.join("log")).unwrap();
        self.reserved.clear();
        self.server = Some(weed.stdout(Stdio::null()).stderr(log).spawn().unwrap());
        wait_until("SeaweedFS takes a file", || {
            let has_ended = self.server.as_mut().unwrap().try_wait().unwrap().is_some();
            assert!(!has_ended, "{}", std::fs::read_to_string(self.dir.join("log")).unwrap());
            TcpStream::connect(("127.0.0.1", self.ports[3][0])).is_ok()
                && self.file("PUT", "s3://reviews/ready", "yes").is_some()
        });
    }

    /// Acts on an object through the server's own file API, which assize does not use. Gives a success's body.
    pub fn file(&self, method: &str, uri: &str, body: &str) -> Option<String> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.ports[2][0])).ok()?;
        let (path, length) = (uri.strip_prefix("s3://").unwrap(), body.len());
        write!(stream, "{method} /buckets/{path} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{body}").ok()?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).ok()?;
        let (head, body) = answer.split_once("\r\n\r\n")?;
        head[9..].starts_with('2').then(|| body.to_owned())
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill();
            let _ = server.wait();
            // No flag moves these.
            for (part, [_, grpc]) in PARTS.iter().zip(self.ports) {
                let _ = std::fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{grpc}.sock"));
            }
        }
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.stop();
    }
}
