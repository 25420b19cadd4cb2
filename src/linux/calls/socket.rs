//! Local sockets, between the processes of one family. There is no network.
//!
//! Every address is turned into an abstract one that starts with the family's random tag, so no socket of the host's
//! can be named. A path also gets a socket file, whose inode is the rest of the name.

use std::ffi::OsStr;
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType,
};

use super::io::{Segment, Segments};
use super::table::Handler;
use crate::fs::{FileType, Follow};
use crate::guest_struct;
use crate::host::linux::calls as host;
use crate::linux::abi::{Errno, Fd, Flags, Outcome, Ptr, Registers, Value, Word, c, require};
use crate::linux::files::OpenFile;
use crate::linux::task::Task;

calls! {
    socket, partial "Only `AF_UNIX`."; socketpair;
    bind, partial "Names are private to the guest's family, and at most 83 bytes long.";
    connect, partial "Reaches only sockets that the family has bound, by the name that it bound.";
    listen; accept; accept4; shutdown; getsockname; getpeername;
    sendto; recvfrom; sendmsg, partial "The only control message is `SCM_RIGHTS`."; recvmsg, partial "As `sendmsg`.";
    getsockopt, partial "Only `SOL_SOCKET`."; setsockopt, partial "Buffer sizes, timeouts and simple flags.";
    socketcall;
}

const UNIX: u16 = libc::AF_UNIX as u16;
const ADDRESS_SIZE: u64 = size_of::<libc::sockaddr_un>() as u64;
/// Linux's `SCM_MAX_FD`.
const MAX_PASSED: usize = 253;

guest_struct! {
    /// `struct msghdr`.
    struct Message {
        address: Ptr, address_size: u32, segments: Ptr<Segment>, segment_count: Word, control: Ptr, control_size: Word,
        flags: u32,
    }
    /// `struct cmsghdr`. The length includes the data that follow.
    struct ControlHeader { length: Word, level: i32, kind: i32 }
}

/// The type and flags of a new socket, and whether its descriptor closes on exec.
fn new_socket(family: i32, kind: Flags, protocol: i32) -> Result<(SocketType, SocketFlags, bool), Errno> {
    require(family == libc::AF_UNIX, Errno::AFNOSUPPORT)?;
    require(protocol == 0 || protocol == libc::AF_UNIX, Errno::PROTONOSUPPORT)?;
    let flags = SocketFlags::from_bits_retain(kind.0 & c::O_NONBLOCK) | SocketFlags::CLOEXEC;
    Ok((SocketType::from_raw(kind.0 & !(c::O_NONBLOCK | c::O_CLOEXEC)), flags, kind.has(c::O_CLOEXEC)))
}

fn socket(task: &mut Task, family: i32, kind: Flags, protocol: i32) -> Outcome {
    let (kind, flags, close_on_exec) = new_socket(family, kind, protocol)?;
    task.install(OpenFile::anonymous(net::socket_with(AddressFamily::UNIX, kind, flags, None)?), close_on_exec)
}

fn socketpair(task: &mut Task, family: i32, kind: Flags, protocol: i32, ends: Ptr<[i32; 2]>) -> Outcome<()> {
    let (kind, flags, close_on_exec) = new_socket(family, kind, protocol)?;
    task.install_pair(net::socketpair(AddressFamily::UNIX, kind, flags, None)?, close_on_exec, ends)
}

/// The name in a `sockaddr_un`: a path, or a zero byte and an abstract name.
fn read_name(task: &Task, address: Ptr, size: u32) -> Outcome<Vec<u8>> {
    require((3..=ADDRESS_SIZE).contains(&size.into()), Errno::INVAL)?;
    require(task.get(address.cast::<u16>())? == UNIX, Errno::INVAL)?;
    let mut name: Vec<u8> = task.memory().read_vec(address.byte_add(2).address(), u64::from(size) - 2)?;
    if name[0] != 0 {
        name.truncate(memchr::memchr(0, &name).unwrap_or(name.len()));
    }
    Ok(name)
}

fn socket_file(task: &Task, name: &[u8]) -> Outcome<Option<std::path::PathBuf>> {
    (name[0] != 0).then(|| Ok(task.current_folder()?.join(OsStr::from_bytes(name)))).transpose()
}

/// The tag, the socket file's inode (or zero), and the guest's own name, for `getsockname` to give back.
fn host_address(task: &Task, name: &[u8]) -> Outcome<SocketAddrUnix> {
    let status = socket_file(task, name)?.map(|path| task.view().stat(&path, Follow::Yes)).transpose()?;
    require(status.is_none_or(|status| status.st_mode & c::S_IFMT == c::S_IFSOCK), Errno::CONNREFUSED)?;
    let inode = status.map_or(0, |status| status.st_ino).to_le_bytes();
    Ok(SocketAddrUnix::new_abstract_name(&[&task.process.family.tag[..], &inode, name].concat())?)
}

fn read_address(task: &Task, address: Ptr, size: u32) -> Outcome<SocketAddrUnix> {
    host_address(task, &read_name(task, address, size)?)
}

fn write_address(task: &Task, host: Option<SocketAddrAny>, address: Ptr, size: Ptr<u32>) -> Outcome<()> {
    if address.is_null() {
        return Ok(());
    }
    let family = host.as_ref().map(|host| host.address_family().as_raw().to_le_bytes());
    let host = host.and_then(|host| SocketAddrUnix::try_from(host).ok());
    let ours = host.as_ref().and_then(|host| host.abstract_name()?.strip_prefix(&task.process.family.tag)?.get(8..));
    let name = ours.unwrap_or_default();
    let terminator = name.first().is_some_and(|&first| first != 0).then_some(0);
    let bytes: Vec<u8> = family.into_iter().flatten().chain(name.iter().copied()).chain(terminator).collect();
    task.put_bytes(address, task.get(size)?.into(), &bytes)?;
    task.put(size, bytes.len() as u32)
}

fn bind(task: &mut Task, fd: Fd, address: Ptr, size: u32) -> Outcome<()> {
    let (socket, name) = (task.file(fd)?, read_name(task, address, size)?);
    let path = socket_file(task, &name)?;
    if let Some(path) = &path {
        let place = task.view().place_to_create(path)?;
        rustix::fs::mknodat(place.folder(), place.name(), FileType::Socket, task.creation_mode(0o777), 0)
            .map_err(|error| if error == Errno::EXIST { Errno::ADDRINUSE } else { error })?;
    }
    let bound = host_address(task, &name).and_then(|address| Ok(net::bind(&*socket, &address)?));
    bound.inspect_err(|_| _ = path.map(|path| task.view().unlink(&path)))
}

fn connect(task: &mut Task, fd: Fd, address: Ptr, size: u32) -> Outcome<()> {
    let (socket, address) = (task.file(fd)?, read_address(task, address, size)?);
    task.transfer(&socket, || net::connect(&*socket, &address))
}

fn listen(task: &mut Task, fd: Fd, backlog: i32) -> Outcome<()> {
    let socket = task.file(fd)?;
    // An inherited internet socket would be given a port.
    require(net::sockopt::socket_domain(&*socket)? == AddressFamily::UNIX, Errno::OPNOTSUPP)?;
    Ok(net::listen(&*socket, backlog)?)
}

fn accept(task: &mut Task, fd: Fd, address: Ptr, size: Ptr<u32>) -> Outcome {
    accept4(task, fd, address, size, Flags::NONE)
}

fn accept4(task: &mut Task, fd: Fd, address: Ptr, size: Ptr<u32>, flags: Flags) -> Outcome {
    let (socket, host_flags) = (task.file(fd)?, SocketFlags::from_bits_retain(flags.0) | SocketFlags::CLOEXEC);
    let (connection, peer) = task.transfer(&socket, || net::acceptfrom_with(&*socket, host_flags))?;
    write_address(task, peer, address, size)?;
    task.install(OpenFile::anonymous(connection), flags.has(c::O_CLOEXEC))
}

fn shutdown(task: &mut Task, fd: Fd, how: u32) -> Outcome<()> {
    let how = [Shutdown::Read, Shutdown::Write, Shutdown::Both].get(how as usize).copied().ok_or(Errno::INVAL)?;
    Ok(net::shutdown(&*task.file(fd)?, how)?)
}

fn getsockname(task: &mut Task, fd: Fd, address: Ptr, size: Ptr<u32>) -> Outcome<()> {
    write_address(task, Some(net::getsockname(&*task.file(fd)?)?), address, size)
}

fn getpeername(task: &mut Task, fd: Fd, address: Ptr, size: Ptr<u32>) -> Outcome<()> {
    write_address(task, net::getpeername(&*task.file(fd)?)?, address, size)
}

fn send(task: &Task, fd: Fd, data: &Segments, to: (Ptr, u32), passed: &[Fd], flags: Flags) -> Outcome {
    let (socket, bytes) = (task.file(fd)?, data.gather(task)?);
    let address = (!to.0.is_null() && to.1 != 0).then(|| read_address(task, to.0, to.1)).transpose()?;
    let files = passed.iter().map(|&fd| task.file(fd)).collect::<Result<Vec<_>, _>>()?;
    let descriptors: Vec<_> = files.iter().map(|file| file.as_fd()).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_PASSED))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    require(descriptors.is_empty() || control.push(SendAncillaryMessage::ScmRights(&descriptors)), Errno::INVAL)?;
    let (data, host_flags) = ([IoSlice::new(&bytes)], SendFlags::from_bits_retain(flags.0) | SendFlags::NOSIGNAL);
    let sent = task.transfer(&socket, || match &address {
        Some(address) => net::sendmsg_addr(&*socket, address, &data, &mut control, host_flags),
        None => net::sendmsg(&*socket, &data, &mut control, host_flags),
    });
    Ok(if flags.has(libc::MSG_NOSIGNAL as u32) { sent } else { task.signal_broken_pipe(sent) }? as u64)
}

fn sendto(task: &mut Task, fd: Fd, buffer: Ptr, len: u64, flags: Flags, address: Ptr, size: u32) -> Outcome {
    send(task, fd, &Segments::single(buffer, len), (address, size), &[], flags)
}

fn sendmsg(task: &mut Task, fd: Fd, message: Ptr<Message>, flags: Flags) -> Outcome {
    let (message, header_size) = (task.get(message)?, ControlHeader::size(task.width()));
    let (mut passed, mut offset) = (Vec::new(), 0);
    require(message.control_size.0 <= crate::memory::PAGE_SIZE, Errno::NOBUFS)?;
    while offset + header_size <= message.control_size.0 {
        let header: ControlHeader = task.get(message.control.byte_add(offset).cast())?;
        require((header_size..=message.control_size.0 - offset).contains(&header.length.0), Errno::INVAL)?;
        require((header.level, header.kind) == (libc::SOL_SOCKET, libc::SCM_RIGHTS), Errno::INVAL)?;
        let numbers = message.control.byte_add(offset + header_size).address();
        passed.extend(task.memory().read_vec(numbers, (header.length.0 - header_size) / 4)?.into_iter().map(Fd));
        offset += header.length.0.next_multiple_of(task.width().bytes());
    }
    let data = Segments::read(task, message.segments, message.segment_count.0)?;
    send(task, fd, &data, (message.address, message.address_size), &passed, flags)
}

/// Returns the host's account of the message, and the descriptors that came with it.
fn receive(task: &Task, fd: Fd, data: &Segments, flags: Flags) -> Outcome<(net::RecvMsg, Vec<OpenFile>)> {
    let (socket, mut bytes) = (task.file(fd)?, data.blank());
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_PASSED))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::from_bits_retain(flags.0) | RecvFlags::CMSG_CLOEXEC;
    let received =
        task.transfer(&socket, || net::recvmsg(&*socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags))?;
    data.scatter(task, &bytes[..received.bytes.min(bytes.len())])?;
    let rights = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    });
    Ok((received, rights.flatten().map(OpenFile::received).collect()))
}

fn recvfrom(task: &mut Task, fd: Fd, buffer: Ptr, len: u64, flags: Flags, address: Ptr, size: Ptr<u32>) -> Outcome {
    let (received, _) = receive(task, fd, &Segments::single(buffer, len), flags)?;
    write_address(task, received.address, address, size)?;
    Ok(received.bytes as u64)
}

fn recvmsg(task: &mut Task, fd: Fd, at: Ptr<Message>, flags: Flags) -> Outcome {
    const CLOSE_ON_EXEC: u32 = libc::MSG_CMSG_CLOEXEC as u32;
    let (message, width) = (task.get(at)?, task.width());
    let (received, files) =
        receive(task, fd, &Segments::read(task, message.segments, message.segment_count.0)?, flags)?;
    write_address(task, received.address, message.address, Message::address_size(at, width))?;
    let header_size = ControlHeader::size(width);
    let room = (message.control_size.0.saturating_sub(header_size) / 4) as usize;
    let truncated = if files.len() > room { libc::MSG_CTRUNC as u32 } else { 0 };
    let mut size = header_size;
    for file in files.into_iter().take(room) {
        task.put(message.control.byte_add(size).cast(), task.install(file, flags.has(CLOSE_ON_EXEC))? as i32)?;
        size += 4;
        task.put(
            message.control.cast(),
            ControlHeader { length: Word(size), level: libc::SOL_SOCKET, kind: libc::SCM_RIGHTS },
        )?;
    }
    let used = if size == header_size { 0 } else { size.next_multiple_of(width.bytes()).min(message.control_size.0) };
    task.put(Message::control_size(at, width), Word(used))?;
    task.put(Message::flags(at, width), received.flags.bits() & !CLOSE_ON_EXEC | truncated)?;
    Ok(received.bytes as u64)
}

/// These two hold a `timeval`, whose size depends on the ABI.
fn is_narrow_timeout(task: &Task, name: i32) -> bool {
    !task.width().is_64() && matches!(name, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO)
}

fn getsockopt(task: &mut Task, fd: Fd, level: i32, name: i32, value: Ptr, size: Ptr<u32>) -> Outcome<()> {
    let (socket, mut bytes) = (task.file(fd)?, [0; 16]);
    net::sockopt::socket_type(&*socket)?;
    require(level == libc::SOL_SOCKET, Errno::OPNOTSUPP)?;
    require(name <= libc::SO_DOMAIN || is_wide_timeout(name), Errno::NOPROTOOPT)?;
    let mut length = host::socket_option(socket.as_fd(), name, &mut bytes)?.min(bytes.len());
    if is_narrow_timeout(task, name) {
        bytes.copy_within(8..12, 4);
        length = 8;
    }
    task.put(size, task.put_bytes(value, task.get(size)?.into(), &bytes[..length])? as u32)
}

fn is_wide_timeout(name: i32) -> bool {
    matches!(name, libc::SO_RCVTIMEO_NEW | libc::SO_SNDTIMEO_NEW)
}

fn setsockopt(task: &mut Task, fd: Fd, level: i32, name: i32, value: Ptr, size: u32) -> Outcome {
    let socket = task.file(fd)?;
    net::sockopt::socket_type(&*socket)?;
    require(level == libc::SOL_SOCKET, Errno::OPNOTSUPP)?;
    require(name <= libc::SO_SNDTIMEO || is_wide_timeout(name), Errno::NOPROTOOPT)?;
    let mut bytes: Vec<u8> = task.memory().read_vec(value.address(), size.min(16).into())?;
    if is_narrow_timeout(task, name) {
        bytes = bytes
            .as_chunks()
            .0
            .iter()
            .take(2)
            .flat_map(|&half| i64::from(i32::from_le_bytes(half)).to_le_bytes())
            .collect();
    }
    Ok(host::set_socket_option(socket.as_fd(), name, &bytes)?)
}

/// i386's older way in: a number that picks the call, and its arguments in memory.
fn socketcall(task: &mut Task, call: u32, arguments: Ptr<u32>) -> Outcome {
    macro_rules! one_of {
        ($($number:literal $count:literal $handler:ident),*) => {
            match call {
                $($number => {
                    let registers = read_arguments(task, arguments, $count)?;
                    Handler::invoke($handler, task, registers)
                })*
                _ => Err(Errno::INVAL.into()),
            }
        };
    }
    one_of!(
        1 3 socket, 2 3 bind, 3 3 connect, 4 2 listen, 5 3 accept, 6 3 getsockname, 7 3 getpeername, 8 4 socketpair,
        9 4 sendto, 10 4 recvfrom, 11 6 sendto, 12 6 recvfrom, 13 2 shutdown, 14 5 setsockopt, 15 5 getsockopt,
        16 3 sendmsg, 17 3 recvmsg, 18 4 accept4
    )
}

fn read_arguments(task: &Task, arguments: Ptr<u32>, count: u64) -> Outcome<Registers> {
    let values: Vec<u32> = task.memory().read_vec(arguments.address(), count)?;
    Ok(Registers::new(std::array::from_fn(|index| values.get(index).map_or(0, |&value| value.into())), task.width()))
}
