//! The supervisor's decisions on sockets.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::supervisor::{Response, Supervisor};
use super::sys;
use super::target::Target;
use crate::sandbox::view::Access;
use crate::sandbox::{Denial, Grant, Level};

/// Parts of the paths of sockets that libc and others try, and do without.
const ROUTINE: &[&str] =
    &["/dev/log", "/nscd/", "/run/systemd/", "/sss/", "X11-unix", "/bus", "dbus"];
const DNS_PORT: u16 = 53;
/// Loopback answers at once, unless the server's backlog is full.
const CONNECT_LIMIT: Duration = Duration::from_secs(2);

enum Address {
    Internet(SocketAddr),
    Path(PathBuf),
    /// With a leading `@`.
    Abstract(PathBuf),
    Other,
}

impl Address {
    /// From the argument at `index`, whose length is in the next.
    fn read(target: &Target, index: usize) -> io::Result<Self> {
        let length = (target.int(index + 1) as usize).min(size_of::<libc::sockaddr_storage>());
        let bytes = target.read(target.arguments[index], length)?;
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let internet = |ip: Option<IpAddr>| -> io::Result<Self> {
            let (ip, port) = ip.zip(rest.first_chunk()).ok_or(Errno::INVAL)?;
            Ok(Self::Internet(SocketAddr::new(ip.to_canonical(), u16::from_be_bytes(*port))))
        };
        let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
        match (u16::from_ne_bytes(*family).into(), rest) {
            (libc::AF_INET, _) => internet(field::<4>(rest, 2).map(IpAddr::from)),
            (libc::AF_INET6, _) => internet(field::<16>(rest, 6).map(IpAddr::from)),
            (libc::AF_UNIX, [0, name @ ..]) => Ok(Self::Abstract(path(&[b"@", name].concat()))),
            (libc::AF_UNIX, [_, ..]) => {
                Ok(Self::Path(path(rest.split(|&it| it == 0).next().unwrap_or(rest))))
            }
            _ => Ok(Self::Other),
        }
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

impl Supervisor {
    pub(super) fn connect(&self, target: &Target, index: usize) -> io::Result<Response> {
        match Address::read(target, index)? {
            Address::Internet(_) if self.view.allows(&Grant::Network) => Ok(Response::Proceed),
            Address::Internet(address) => self.connect_without_network(target, address),
            Address::Path(path) => {
                let found = target.resolve(libc::AT_FDCWD, &path, true)?;
                let is_private = found.path.starts_with(self.view.places.temp())
                    || matches!(self.view.access(&found.path), Access::Replaced(_));
                match found.metadata {
                    Some(_) if is_private => Ok(Response::Proceed),
                    None if !found.path.exists() => Err(Errno::NOENT.into()),
                    _ => self.connect_to_socket(found.path),
                }
            }
            Address::Abstract(name) if !self.has_own_network() => self.connect_to_socket(name),
            Address::Abstract(_) | Address::Other => Ok(Response::Proceed),
        }
    }

    pub(super) fn send_to(&self, target: &Target) -> io::Result<Response> {
        match target.arguments[4] {
            _ if target.int(3) & libc::MSG_FASTOPEN != 0 => Err(Errno::OPNOTSUPP.into()),
            0 => Ok(Response::Proceed),
            _ => self.connect(target, 4),
        }
    }

    pub(super) fn bind(&self, target: &Target) -> io::Result<Response> {
        let made = match Address::read(target, 1)? {
            Address::Path(path) => {
                let found = target.resolve(libc::AT_FDCWD, &path, false)?;
                if found.metadata.is_some() {
                    return Err(Errno::ADDRINUSE.into());
                }
                self.make(target, &found)?;
                Some(found.path)
            }
            Address::Abstract(name) => {
                let taken = fs::read("/proc/net/unix")?;
                let entry = [name.as_os_str().as_bytes(), b"\n"].concat();
                bstr::ByteSlice::find(&taken[..], entry).is_none().then_some(name)
            }
            Address::Internet(address) => {
                self.shared.bound.lock().unwrap().insert(address.port());
                // If the port is taken outside, the server is still of use inside.
                let serves = self.view.serves && self.has_own_network() && address.port() != 0;
                if serves && is_tcp(target) && self.listen_outside(target, address.port()).is_ok() {
                    return Ok(Response::Done);
                }
                None
            }
            Address::Other => None,
        };
        self.shared.made.lock().unwrap().extend(made);
        Ok(Response::Proceed)
    }

    /// Only stopped on the machine's own network.
    pub(super) fn listen(&self, target: &Target) -> io::Result<Response> {
        if !is_tcp(target) {
            return Ok(Response::Proceed);
        }
        if !self.view.allows(&Grant::Network) {
            if !self.view.allows(&Grant::OwnServers) {
                return Err(self.deny(own_servers()));
            }
            // Containers forbid this, and then the server is as reachable as it asked to be.
            drop(keep_to_loopback(target));
        }
        self.shared.listeners.lock().unwrap().insert(fs::metadata(socket(target))?.ino());
        Ok(Response::Proceed)
    }

    fn has_own_network(&self) -> bool {
        self.view.level == Level::Namespaces && !self.view.allows(&Grant::Network)
    }

    fn connect_to_socket(&self, path: PathBuf) -> io::Result<Response> {
        let grant = Grant::Socket(path.clone());
        if self.view.is_own(&path) {
            return Err(self.deny(Denial::of_own_folder()));
        }
        if self.view.allows(&grant) || self.shared.made.lock().unwrap().contains(&path) {
            return Ok(Response::Proceed);
        }
        let text = path.to_string_lossy();
        let denial = Denial::new(format!("connecting to {text}"), grant);
        if !ROUTINE.iter().any(|part| text.contains(part)) {
            return Err(self.deny(denial));
        }
        self.findings.lock().unwrap().deny_quietly(&text, denial);
        Err(Errno::ACCESS.into())
    }

    fn connect_without_network(
        &self,
        target: &Target,
        mut address: SocketAddr,
    ) -> io::Result<Response> {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let port = address.port();
        // Name look-ups and the like show in the output if they matter.
        if !is_tcp(target) {
            return Ok(Response::Proceed);
        }
        if !address.ip().is_loopback() || port == DNS_PORT {
            self.deny(Denial::new(format!("connecting to {address}"), Grant::Network));
            return Err(Errno::NETUNREACH.into());
        }
        let is_granted = self.view.allows(&Grant::Port(port));
        if self.has_own_network() {
            let ours = self.shared.listeners.lock().unwrap().clone();
            let is_served = || listening().any(|it| it.0 == port && ours.contains(&it.1));
            let is_granted = is_granted || !ours.is_empty() && is_served();
            let is_own = self.shared.bound.lock().unwrap().contains(&port);
            if is_granted && !(is_own && listening_in(&target.proc("net")).any(|it| it.0 == port)) {
                return self.connect_outside(target, address);
            }
            if !is_own {
                self.findings.lock().unwrap().vacant_ports.insert(port);
            }
            return Ok(Response::Proceed);
        }
        if is_granted {
            return Ok(Response::Proceed);
        }
        let servers: Vec<_> = listening().filter(|it| it.0 == port).map(|it| it.1).collect();
        let ours = self.shared.listeners.lock().unwrap();
        if servers.is_empty() {
            Err(Errno::CONNREFUSED.into())
        } else if !servers.iter().all(|inode| ours.contains(inode)) {
            Err(self.deny(Denial::new(format!("connecting to port {port}"), Grant::Port(port))))
        } else if self.view.allows(&Grant::OwnServers) {
            Ok(Response::Proceed)
        } else {
            Err(self.deny(own_servers()))
        }
    }

    /// The command's socket belongs to its own network, so it gets one of ours in its place.
    fn connect_outside(&self, target: &Target, address: SocketAddr) -> io::Result<Response> {
        let flags = socket_flags(target)?;
        let stream = TcpStream::connect_timeout(&address, CONNECT_LIMIT)?;
        stream.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
        // Options set before connecting are lost, and this is the one that clients set.
        stream.set_nodelay(true)?;
        self.replace_descriptor(target.int(0), &stream, flags)?;
        Ok(Response::Done)
    }

    /// The same for a server. It listens already, so that it cannot be used to connect.
    fn listen_outside(&self, target: &Target, port: u16) -> io::Result<()> {
        let family = target.read(target.arguments[1], size_of::<libc::sa_family_t>())?;
        let loopback: IpAddr = match family == (libc::AF_INET6 as u16).to_ne_bytes() {
            true => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
            false => Ipv4Addr::LOCALHOST.into(),
        };
        let (listener, flags) = (TcpListener::bind((loopback, port))?, socket_flags(target)?);
        listener.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
        self.shared.listeners.lock().unwrap().insert(rustix::fs::fstat(&listener)?.st_ino);
        self.replace_descriptor(target.int(0), &listener, flags)
    }
}

fn socket_flags(target: &Target) -> io::Result<i32> {
    let flags = target.field(format_args!("fdinfo/{}", target.int(0)), "flags")?;
    i32::from_str_radix(&flags, 8).map_err(io::Error::other)
}

fn own_servers() -> Denial {
    Denial::new("running a server on loopback", Grant::OwnServers)
}

/// The socket that is the call's first argument.
fn socket(target: &Target) -> PathBuf {
    target.proc(format_args!("fd/{}", target.int(0)))
}

/// In doubt it is TCP, which is what gets checked.
fn is_tcp(target: &Target) -> bool {
    let mut name = [0; 32];
    let known = rustix::fs::getxattr(socket(target), "system.sockprotoname", &mut name).is_ok();
    !known || name.starts_with(b"TCP") || name.starts_with(b"MPTCP")
}

/// Keeps a server that listens on every address from being reached from other machines.
fn keep_to_loopback(target: &Target) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let process = target.field("status", "Tgid")?.parse().ok().and_then(Pid::from_raw);
    let process = pidfd_open(process.ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
    let socket = pidfd_getfd(process, target.int(0), PidfdGetfdFlags::empty())?;
    let (level, option, device) = (libc::SOL_SOCKET, libc::SO_BINDTODEVICE, b"lo");
    // SAFETY: the option's value is a name, here of two bytes.
    let result =
        unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, device.as_ptr().cast(), 2) };
    sys::check(result.into()).map(drop)
}

/// The ports and inodes of this machine's TCP servers.
pub(super) fn listening() -> impl Iterator<Item = (u16, u64)> {
    listening_in(Path::new("/proc/net"))
}

fn listening_in(tables: &Path) -> impl Iterator<Item = (u16, u64)> + use<> {
    const LISTENING: &str = "0A";
    let files = ["tcp", "tcp6"].map(|table| File::open(tables.join(table)));
    files.into_iter().flatten().flat_map(|file| {
        // Servers come first, so the rest of a long table is never read.
        BufReader::new(file).lines().skip(1).map_while(|row| {
            let row = row.ok()?;
            let fields: Vec<_> = row.split_whitespace().collect();
            let port = u16::from_str_radix(fields.get(1)?.rsplit(':').next()?, 16).ok()?;
            let inode = fields.get(9)?.parse().ok()?;
            (fields[3] == LISTENING).then_some((port, inode))
        })
    })
}
