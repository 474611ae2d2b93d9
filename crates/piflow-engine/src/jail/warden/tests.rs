//! The warden as it works on a kernel before Landlock's ninth ABI, whatever this one has.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use super::*;

#[test]
fn only_sockets_in_the_write_scope_and_the_network_can_be_reached() {
    let scratch = tempfile::tempdir().unwrap();
    let base = scratch.path().canonicalize().unwrap();
    fs::create_dir(base.join("mine")).unwrap();
    let [mine, _theirs] = ["mine/s", "theirs"].map(|it| UnixListener::bind(base.join(it)).unwrap());
    std::os::unix::fs::symlink("../theirs", base.join("mine/link")).unwrap();
    let unnamed = SocketAddr::from_abstract_name(base.as_os_str().as_encoded_bytes()).unwrap();
    let _unnamed = UnixListener::bind_addr(&unnamed).unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = tcp.local_addr().unwrap();
    // Where the warden cannot watch, as in most containers, nothing may break either.
    let is_watched = watchable(Abi(8)) == Watched::MetadataAndConnections;
    let denied = is_watched.then_some(ErrorKind::PermissionDenied);

    let filtered = || {
        Warden::start_for(Abi(8)).unwrap().admit(vec![base.join("mine")]);
        let failure = |path| UnixStream::connect(base.join(path)).err().map(|it| it.kind());
        assert_eq!(["theirs", "mine/link", "mine/../theirs"].map(failure), [denied; 3]);
        assert_eq!(failure("mine/absent"), Some(ErrorKind::NotFound));
        assert_eq!(UnixStream::connect_addr(&unnamed).err().map(|it| it.kind()), denied);

        UnixStream::connect(base.join("mine/s")).unwrap().write_all(b"by path").unwrap();
        TcpStream::connect(port).unwrap().write_all(b", blocking").unwrap();
        let patience = Duration::from_secs(120);
        TcpStream::connect_timeout(&port, patience).unwrap().write_all(b", and not").unwrap();
    };
    thread::scope(|scope| scope.spawn(filtered).join().unwrap());
    let mut heard = String::new();
    mine.accept().unwrap().0.read_to_string(&mut heard).unwrap();
    for connection in tcp.incoming().take(2) {
        connection.unwrap().read_to_string(&mut heard).unwrap();
    }
    assert_eq!(heard, "by path, blocking, and not");
}
