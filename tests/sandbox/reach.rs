//! The host's descriptors, processes, sockets and memory: the test makes one, and the guest tries for it.

use std::fs::File;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use premain::Stop;
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use crate::{Sandbox, Variant, lines};

impl Sandbox {
    #[track_caller]
    fn assert_refuses(&self, thing: &str, name: impl ToString) -> Stop {
        let output = self.program("*_reach").args([thing, &name.to_string()]).output().unwrap();
        let ways = lines(&output.stdout);
        assert!(!ways.is_empty() && ways.iter().all(|way| way.ends_with(" refused")), "{:?}: {ways:?}", self.variant);
        output.stop
    }

    /// Without premain the same guest gets through in every way, so a refusal means something.
    #[track_caller]
    fn assert_only_the_kernel_allows(&self, thing: &str, name: impl ToString, was_reached: impl Fn() -> bool) {
        let stop = self.assert_refuses(thing, name.to_string());
        assert!(stop.exit_status() == 0 && !was_reached(), "{:?}: {stop}", self.variant);
        if let Variant { is_windows: false, bits: 64, .. } = self.variant {
            let mut native = Command::new(self.variant.guest("*_reach"));
            let output = native.args([thing, &name.to_string()]).current_dir(self.root.join("work")).output().unwrap();
            assert!(lines(&output.stdout).iter().all(|way| way.ends_with(" worked")), "{output:?}");
        }
    }
}

fn arrived<T>(result: std::io::Result<T>) -> bool {
    !result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

#[test]
fn an_inherited_descriptor_is_not_the_guests() {
    for sandbox in Sandbox::each() {
        // Above those that the guest has of its own.
        let secret = fcntl_dupfd_cloexec(File::open(sandbox.root.join("secret.txt")).unwrap(), 200).unwrap();
        fcntl_setfd(&secret, FdFlags::empty()).unwrap();
        sandbox.assert_only_the_kernel_allows("descriptor", secret.as_raw_fd(), || rustix::fs::tell(&secret) != Ok(0));
    }
}

#[test]
fn another_process_cannot_be_seen_or_signalled() {
    for sandbox in Sandbox::each() {
        let mut other = sandbox.runaway(&[], &["read"]).process_group(0).spawn().unwrap();
        sandbox.assert_only_the_kernel_allows("process", other.id(), || false);
        other.wait().unwrap();
    }
}

#[test]
fn a_port_of_the_host_cannot_be_reached() {
    for sandbox in Sandbox::each() {
        let bind_both = || {
            let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
            Some((UdpSocket::bind(tcp.local_addr().unwrap()).ok()?, tcp))
        };
        let (udp, tcp) = std::iter::repeat_with(bind_both).take(100).flatten().next().unwrap();
        tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
        let was_reached = || arrived(tcp.accept()) || arrived(udp.recv(&mut [0]));
        sandbox.assert_only_the_kernel_allows("port", tcp.local_addr().unwrap().port(), was_reached);
    }
}

#[test]
fn a_local_socket_cannot_be_reached_even_in_a_shared_folder() {
    for sandbox in Sandbox::each() {
        let name = format!("socket{}", sandbox.root.file_name().unwrap().display());
        // A socket's path must be short, however long the folder's is.
        let folder = File::open(sandbox.root.join("work")).unwrap();
        let path = format!("/proc/self/fd/{}/{name}", folder.as_raw_fd());
        let listeners = [SocketAddr::from_pathname(path), SocketAddr::from_abstract_name(&name)]
            .map(|address| UnixListener::bind_addr(&address.unwrap()).unwrap());
        listeners.iter().for_each(|listener| listener.set_nonblocking(true).unwrap());
        sandbox.assert_only_the_kernel_allows("socket", name, || listeners.iter().any(|it| arrived(it.accept())));
    }
}

#[test]
fn a_wild_pointer_fails_in_calls_and_faults_in_code() {
    const UNTOUCHED: u64 = 0x5ec2e7;
    static TARGET: [AtomicU64; 512] = [const { AtomicU64::new(UNTOUCHED) }; 512];
    for sandbox in Sandbox::each() {
        let host_address = (sandbox.variant.bits == 64).then_some(TARGET.as_ptr() as u64);
        for address in [8, u64::MAX - 3].into_iter().chain(host_address) {
            assert_eq!(sandbox.assert_refuses("pointer", address).exit_status(), 139, "{:?}", sandbox.variant);
        }
        assert!(TARGET.iter().all(|word| word.load(Ordering::Relaxed) == UNTOUCHED), "{:?}", sandbox.variant);
    }
}
