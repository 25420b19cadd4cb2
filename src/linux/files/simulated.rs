//! The trees of `/proc` and `/dev`. They describe the guest and its family, never the emulator or anyone else.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{MemfdFlags, SealFlags, major, minor};

use super::proc_text::{self, Generator, RelativeGenerator};
use super::{Kind, OpenFile, Target};
use crate::fs::{self, Entry, FileType, FileView, Follow, Mode, OFlags, Stat};
use crate::host::linux::calls as host;
use crate::linux::abi::{Errno, Fd, Outcome, require};
use crate::linux::task::Task;

/// Host devices that reach nothing but themselves, or the guest's own terminal.
const DEVICES: [&str; 7] = ["full", "null", "ptmx", "random", "tty", "urandom", "zero"];
const DEVICE_LINKS: [(&str, &str); 4] = [
    ("fd", "/proc/self/fd"),
    ("stderr", "/proc/self/fd/2"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
];
const PSEUDO_TERMINAL_MAJOR: u32 = 136;

pub enum Node {
    Folder(Vec<String>),
    Link(PathBuf),
    /// An entry of `/proc/self/fd`, which looks like a link but leads to the open file itself.
    Descriptor(Arc<OpenFile>),
    Text(Generator),
    /// A file about another process of the family.
    Relative(RelativeGenerator, i32),
    /// The host device at the same path.
    Device,
    /// An entry of `/dev/pts`, with a descriptor for either end. Only terminals that the process holds are there.
    Terminal(Arc<OpenFile>),
}

/// The number of the pseudo-terminal of which `file` is an end, and whether it is the master.
fn terminal_number(file: &OpenFile) -> Option<(u32, bool)> {
    let status =
        rustix::fs::fstat(file).ok().filter(|status| FileType::from_raw_mode(status.st_mode).is_char_device())?;
    if major(status.st_rdev) == PSEUDO_TERMINAL_MAJOR {
        return Some((minor(status.st_rdev), false));
    }
    let mut number = [0; host::MAX_OPERAND];
    host::ioctl(file.as_fd(), linux_raw_sys::ioctl::TIOCGPTN, 0, &mut number).ok()?;
    Some((u32::from_le_bytes(*number.first_chunk()?), true))
}

impl Task {
    fn node(&self, path: &[&str]) -> Option<Node> {
        let folder = |fixed: &[&str], more: &mut dyn Iterator<Item = String>| {
            Some(Node::Folder(fixed.iter().map(|&name| name.to_owned()).chain(more).collect()))
        };
        let (pid, descriptors) = (self.process.pid().to_string(), || self.process.descriptors.all().into_iter());
        let terminals = || descriptors().filter_map(|(_, file)| Some((terminal_number(&file)?.0.to_string(), file)));
        match *path {
            ["dev"] => {
                folder(&DEVICES, &mut DEVICE_LINKS.iter().map(|link| link.0).chain(["pts", "shm"]).map(Into::into))
            }
            ["dev", "pts"] => folder(
                &[],
                &mut terminals().map(|(name, _)| name).collect::<std::collections::BTreeSet<_>>().into_iter(),
            ),
            ["dev", "pts", number] => {
                terminals().find(|(name, _)| name == number).map(|(_, file)| Node::Terminal(file))
            }
            ["dev", name] if DEVICES.contains(&name) => Some(Node::Device),
            ["dev", name] => DEVICE_LINKS.iter().find(|link| link.0 == name).map(|link| Node::Link(link.1.into())),
            ["proc"] => {
                let family = &self.process.family;
                let pids = family.members().into_iter().map(|member| family.to_guest(member).to_string());
                folder(&["self", "thread-self", "mounts"], &mut proc_text::system_names(&[]).chain(pids))
            }
            ["proc", "self"] => Some(Node::Link(pid.into())),
            ["proc", "thread-self"] => Some(Node::Link(format!("{pid}/task/{}", self.tid).into())),
            ["proc", "mounts"] => Some(Node::Link("self/mounts".into())),
            ["proc", process, ref rest @ ..] if process == pid => self.process_node(rest),
            ["proc", process, ref rest @ ..] if let Ok(pid) = process.parse() => self.relative_node(pid, rest),
            ["proc", ref rest @ ..] => proc_text::system_file(rest).map(Node::Text).or_else(|| {
                proc_text::system_names(rest).next()?;
                folder(&[], &mut proc_text::system_names(rest))
            }),
            _ => None,
        }
    }

    fn process_node(&self, path: &[&str]) -> Option<Node> {
        let threads = || self.process.signals.lock().threads.keys().map(i32::to_string).collect::<Vec<_>>();
        Some(match *path {
            [] => {
                let files = proc_text::PROCESS_FILES.iter().map(|file| file.0);
                Node::Folder(files.chain(["cwd", "exe", "fd", "root", "task"]).map(Into::into).collect())
            }
            ["cwd"] => Node::Link(self.current_folder().ok()?),
            ["exe"] => Node::Link(self.space.executable.clone()),
            ["root"] => Node::Link("/".into()),
            ["fd"] => Node::Folder(self.process.descriptors.all().iter().map(|(fd, _)| fd.0.to_string()).collect()),
            ["fd", number] => Node::Descriptor(self.file(Fd(number.parse().ok()?)).ok()?),
            ["task"] => Node::Folder(threads()),
            ["task", tid, ref rest @ ..] if threads().iter().any(|known| known == tid) => self.process_node(rest)?,
            [name] => Node::Text(proc_text::PROCESS_FILES.iter().find(|file| file.0 == name)?.1),
            _ => return None,
        })
    }

    fn relative_node(&self, pid: i32, path: &[&str]) -> Option<Node> {
        self.process.family.member(pid).ok()?;
        let mut files = proc_text::RELATIVE_FILES.iter();
        match *path {
            [] => Some(Node::Folder(files.map(|file| file.0.into()).collect())),
            [name] => files.find(|file| file.0 == name).map(|file| Node::Relative(file.1, pid)),
            _ => None,
        }
    }

    pub fn node_at(&self, path: &Path) -> Option<Node> {
        self.node(&path.iter().skip(1).map(|name| name.to_str()).collect::<Option<Vec<_>>>()?)
    }

    /// Walks a path that starts in a simulated tree, until it ends or meets a link.
    pub(super) fn enter_simulated(&self, path: &Path, follow: Follow) -> Result<Target, Errno> {
        let names_a_folder = [&b"/"[..], b"/."].iter().any(|end| path.as_os_str().as_encoded_bytes().ends_with(end));
        let mut reached = PathBuf::from("/");
        let mut names = path.iter().skip(1);
        while let Some(name) = names.next() {
            let continuing = |mut start: PathBuf| {
                start.extend(names.clone().chain(names_a_folder.then_some(".".as_ref())));
                Ok(Target::Path(start))
            };
            let folder = reached.clone();
            if name == ".." {
                return continuing(folder.parent().unwrap_or(&folder).into());
            }
            reached.push(name);
            let is_last = names.clone().next().is_none();
            // The top of a tree is a folder, and listing it takes longer than all the rest.
            if !is_last && folder.parent().is_none() {
                continue;
            }
            let stops = is_last && !names_a_folder;
            match self.node_at(&reached).ok_or(Errno::NOENT)? {
                node @ Node::Folder(_) if is_last => return Ok(Target::Node(reached, node)),
                Node::Folder(_) => {}
                Node::Link(target) if !stops || follow == Follow::Yes => return continuing(folder.join(target)),
                Node::Descriptor(file) if !stops => return continuing(self.path_of(&file).ok_or(Errno::NOTDIR)?),
                Node::Descriptor(file) if follow == Follow::Yes => return Ok(Target::File(file)),
                node if stops => return Ok(Target::Node(reached, node)),
                _ => return Err(Errno::NOTDIR),
            }
        }
        Err(Errno::NOENT)
    }

    /// What `readlink` says of a node.
    pub fn link_text(&self, node: &Node) -> Option<PathBuf> {
        match node {
            Node::Link(target) => Some(target.clone()),
            Node::Descriptor(file) => self.name_of(file),
            _ => None,
        }
    }

    /// The file's guest path, or a description such as `pipe:[7]`.
    pub fn name_of(&self, file: &OpenFile) -> Option<PathBuf> {
        self.path_of(file).or_else(|| {
            let host = file.host_name()?;
            // The name of a file that is not shared is not the guest's to know.
            let is_public = host.is_relative() || host.starts_with("/dev") || host.parent() == Some(Path::new("/"));
            self.view().guest_path_of_canonical(&host).or(Some(if is_public { host } else { "(unreachable)".into() }))
        })
    }

    pub fn open_node(&self, path: &Path, node: &Node, flags: OFlags) -> Outcome<OpenFile> {
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR);
        require(!flags.contains(OFlags::CREATE | OFlags::EXCL), Errno::EXIST)?;
        require(!flags.contains(OFlags::DIRECTORY) || matches!(node, Node::Folder(_)), Errno::NOTDIR)?;
        let flags = (flags - OFlags::CREATE - OFlags::NOFOLLOW) | OFlags::CLOEXEC;
        let fd = match node {
            Node::Folder(_) if writes => return Err(Errno::ISDIR.into()),
            Node::Folder(_) => return Ok(OpenFile::made_up_folder(path.into())?),
            Node::Link(_) | Node::Descriptor(_) => return Err(Errno::LOOP.into()),
            Node::Text(_) | Node::Relative(..) if writes => return Err(Errno::ACCESS.into()),
            Node::Text(generate) => snapshot(&generate(self))?,
            Node::Relative(generate, pid) => snapshot(&generate(self, *pid).ok_or(Errno::SRCH)?)?,
            Node::Device => rustix::fs::open(path, flags, Mode::empty())?,
            Node::Terminal(end) if terminal_number(end).is_some_and(|(_, is_master)| is_master) => {
                host::open_terminal_peer(end.as_fd(), flags.bits())?
            }
            Node::Terminal(end) => rustix::fs::open(fs::descriptor_path(end), flags, Mode::empty())?,
        };
        let kind = if path.ends_with("random") || path.ends_with("urandom") { Kind::Random } else { Kind::Simulated };
        Ok(OpenFile::new(fd, kind, Some(path.into()), true))
    }

    /// Opens an open file anew, as `/proc/self/fd` does.
    pub fn reopen(&self, file: &OpenFile, flags: OFlags) -> Outcome<OpenFile> {
        let (path, file_type) = (self.path_of(file), file.file_type()?);
        if let (Kind::MadeUpFolder, Some(path)) = (file.kind(), &path) {
            return Ok(OpenFile::made_up_folder(path.clone())?);
        }
        let changes = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
        let is_writable =
            || rustix::fs::fcntl_getfl(file).is_ok_and(|old| old.intersects(OFlags::WRONLY | OFlags::RDWR));
        require(!changes || !file.read_only || is_writable(), Errno::ACCESS)?;
        require(file_type != FileType::Directory || (path.is_some() && !changes), Errno::ISDIR)?;
        let flags = (flags - OFlags::NOFOLLOW) | OFlags::CLOEXEC;
        let fd = self.blocking(|| rustix::fs::open(fs::descriptor_path(file), flags, Mode::empty()))?;
        let kind = match file.kind() {
            Kind::Host => Kind::Host,
            Kind::Random => Kind::Random,
            _ => Kind::Simulated,
        };
        Ok(OpenFile::new(fd, kind, path, file.read_only))
    }

    pub fn list_node(&self, path: &Path, names: &[String]) -> Vec<Entry> {
        let entry = |name: &str| {
            let child = path.join(name);
            let kind = self.node_at(&child).map_or(FileType::Directory, |node| node.mode().0);
            Entry { name: OsString::from(name), kind, inode: fs::made_up_inode(&child) }
        };
        [".", ".."].into_iter().chain(names.iter().map(String::as_str)).map(entry).collect()
    }
}

impl Node {
    fn mode(&self) -> (FileType, u32) {
        match self {
            Self::Folder(_) => (FileType::Directory, 0o555),
            Self::Link(_) | Self::Descriptor(_) => (FileType::Symlink, 0o777),
            Self::Text(_) | Self::Relative(..) => (FileType::RegularFile, 0o444),
            Self::Device | Self::Terminal(_) => (FileType::CharacterDevice, 0o666),
        }
    }

    pub fn stat(&self, path: &Path) -> Result<Stat, Errno> {
        if matches!(self, Self::Device | Self::Terminal(_)) {
            return rustix::fs::stat(path);
        }
        let ((file_type, permissions), mut status) = (self.mode(), FileView::stat_of_made_up_folder(path)?);
        (status.st_mode, status.st_size, status.st_blocks) = (file_type.as_raw_mode() | permissions, 0, 0);
        Ok(status)
    }
}

/// A file that holds `contents` and cannot be changed.
fn snapshot(contents: &[u8]) -> std::io::Result<OwnedFd> {
    use std::os::unix::fs::FileExt;
    let file = std::fs::File::from(rustix::fs::memfd_create("proc", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.write_all_at(contents, 0)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    Ok(file.into())
}
