use std::io::Write;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::thread;

use smidge_sandbox::{Grant, Level};

use crate::scene::{Scene, appears, offers, python};

tests!([Namespaces, Landlock]:
    a_port_needs_a_grant,
    nothing_else_gets_out,
    a_port_means_loopback_only,
    a_unix_socket_needs_a_grant,
    siblings_reach_each_others_servers,
    ways_round_the_filter_are_closed,
);

/// A server outside the sandbox that greets each client. Returns its port.
fn greeter() -> u16 {
    greeter_at("127.0.0.1")
}

fn greeter_at(address: &str) -> u16 {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || listener.incoming().for_each(|it| drop(it.unwrap().write(b"hello"))));
    port
}

fn client(family: &str, address: &str) -> String {
    python(&format!(
        "import socket; s = socket.socket(socket.{family}); s.settimeout(30); \
         s.connect({address}); print(s.recv(9).decode())"
    ))
}

fn tcp_client(port: impl std::fmt::Display) -> String {
    client("AF_INET", &format!("('localhost', {port})"))
}

async fn a_port_needs_a_grant(scene: Scene) {
    let (port, other) = (greeter(), greeter());
    assert_eq!(scene.needs(&tcp_client(port), &format!("port:{port}")).await, "hello\n");
    scene.shell.allow(Grant::Port(port));
    scene.shell.allow(Grant::OwnServers);
    assert_eq!(scene.ok(&tcp_client(port)).await, "hello\n");
    scene.needs(&tcp_client(other), &format!("port:{other}")).await;
    scene.shell.allow(Grant::Network);
    assert_eq!(scene.ok(&tcp_client(other)).await, "hello\n");
}

async fn a_port_means_loopback_only(scene: Scene) {
    let failed_lookup = scene.run("echo 'Temporary failure in name resolution'; false").await;
    assert_eq!(offers(&failed_lookup), ["network"]);
    // This machine's own address on its network stands for any other.
    let addresses = scene.user("hostname -I || true");
    let Some(address) = addresses.split_whitespace().find(|it| it.contains('.')) else { return };
    let port = greeter_at(address);
    scene.shell.allow(Grant::Port(port));
    scene.needs(&client("AF_INET", &format!("('{address}', {port})")), "network").await;
}

async fn nothing_else_gets_out(scene: Scene) {
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let unix = UnixDatagram::bind(scene.root.join("socket")).unwrap();
    let (udp_at, tcp_at) = (udp.local_addr().unwrap().port(), tcp.local_addr().unwrap().port());
    for code in [
        format!("socket(type=SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_at}))"),
        format!("socket(type=SOCK_DGRAM).sendmsg([b'x'], [], 0, ('127.0.0.1', {udp_at}))"),
        format!("socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', {tcp_at}))"),
        format!("socket().sendmsg([b'x'], [], MSG_FASTOPEN, ('127.0.0.1', {tcp_at}))"),
        format!("socket(AF_INET6).connect(('::ffff:127.0.0.1', {tcp_at}))"),
        "socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', 'socket')".to_owned(),
    ] {
        let ran = scene.run(&python(&format!("from socket import *; {code}"))).await;
        assert!(!ran.output.contains("NameError"), "{ran:?}");
    }
    udp.set_nonblocking(true).unwrap();
    tcp.set_nonblocking(true).unwrap();
    unix.set_nonblocking(true).unwrap();
    assert!(udp.recv(&mut [0]).is_err() && tcp.accept().is_err() && unix.recv(&mut [0]).is_err());
}

async fn a_unix_socket_needs_a_grant(scene: Scene) {
    let serve = |address: std::io::Result<SocketAddr>| {
        let listener = UnixListener::bind_addr(&address.unwrap()).unwrap();
        thread::spawn(move || listener.incoming().for_each(|it| drop(it.unwrap().write(b"hello"))));
    };
    let beside_home = scene.home.with_file_name("agent");
    for path in [scene.home.join("agent"), scene.root.join("agent"), beside_home] {
        serve(SocketAddr::from_pathname(&path));
        let line = client("AF_UNIX", &format!("{path:?}"));
        assert_eq!(scene.needs(&line, &format!("socket:{}", path.display())).await, "hello\n");
    }

    let worker = scene.home.join(".smidge-home/worker");
    serve(SocketAddr::from_pathname(&worker));
    scene.shell.allow(Grant::Socket(worker.clone()));
    scene.never(&client("AF_UNIX", &format!("{worker:?}"))).await;

    let name = format!("smidge-test-{}", std::process::id());
    serve(SocketAddr::from_abstract_name(&name));
    scene.shell.allow(Grant::Network);
    scene.needs(&client("AF_UNIX", &format!("'\\0{name}'")), &format!("socket:@{name}")).await;
}

async fn siblings_reach_each_others_servers(scene: Scene) {
    let server = |family: &str, address: &str, name: &str| {
        python(&format!(
            "import os, socket; s = socket.socket(socket.{family}); s.bind({address}); s.listen()\n\
             open('new', 'w').write(str(s.getsockname()[1])); os.rename('new', '{name}')\n\
             while True: s.accept()[0].send(b'hello')"
        ))
    };
    let tcp = server("AF_INET", "('127.0.0.1', 0)", "port");
    if scene.level == Level::Landlock {
        assert_eq!(offers(&scene.run(&tcp).await), ["own-servers"]);
        scene.shell.allow(Grant::OwnServers);
        let device = "from socket import *; s = create_server(('127.0.0.1', 0)); \
            print(s.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16))";
        assert_eq!(scene.ok(&python(device)).await, "b'lo\\x00'\n");
    }
    for (server, ready) in [(tcp, "port"), (server("AF_UNIX", "'socket'", "ready"), "ready")] {
        scene.run_with(&format!("{server} &"), |command| command.keeps_background = true).await;
        appears(&scene.root.join(ready)).await;
    }
    assert_eq!(scene.ok(&tcp_client(scene.user("cat port"))).await, "hello\n");
    assert_eq!(scene.ok(&client("AF_UNIX", "'socket'")).await, "hello\n");
}

async fn ways_round_the_filter_are_closed(scene: Scene) {
    for (number, errno) in [
        (libc::SYS_io_uring_setup, libc::ENOSYS),
        (libc::SYS_openat2, libc::ENOSYS),
        (libc::SYS_mount, libc::EPERM),
        (libc::SYS_keyctl, libc::EPERM),
    ] {
        let code = format!(
            "from ctypes import *; CDLL(None, use_errno=True).syscall({number}, 0, 0, 0, 0, 0); \
             print(get_errno())"
        );
        assert_eq!(scene.ok(&python(&code)).await, format!("{errno}\n"));
    }
}
