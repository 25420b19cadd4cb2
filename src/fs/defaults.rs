//! What a guest can reach by default, and how the user's options add to it.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::share::{Share, Source};
use super::{FileView, Mount, TEMPORARY_FOLDER};

/// What a Linux guest gets from the host or the sysroot, read only.
const SYSTEM_FOLDERS: [&str; 7] = ["usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"];

/// The parts of `/etc` that libc, the dynamic linkers and the alternatives system read.
const SYSTEM_SETTINGS: [&str; 14] = [
    "alternatives",
    "group",
    "ld-musl-i386.path",
    "ld-musl-x86_64.path",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "locale.alias",
    "localtime",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "protocols",
    "services",
];

/// The choices from which a [`FileView`] is built. All paths are the host's.
#[derive(Clone, Debug, Default)]
pub struct ViewOptions {
    /// These win over every default at the same guest path, and later ones over earlier ones.
    pub mounts: Vec<Mount>,
    /// Shared for reading and writing, unless it is `/`.
    pub current_folder: Option<PathBuf>,
    /// Its folder is shared read only. It need not exist.
    pub program: Option<PathBuf>,
    /// Whether to add what a Linux guest expects: `/usr`, `/lib`, parts of `/etc`, `/proc` and `/dev`.
    pub system_folders: bool,
    /// Where the system folders come from, instead of `/`.
    pub sysroot: Option<PathBuf>,
    /// Further folders of libraries, shared read only.
    pub library_folders: Vec<PathBuf>,
}

/// A path named in the options that cannot be shared.
#[derive(Debug, thiserror::Error)]
#[error("cannot share {}: {source}", path.display())]
pub struct ViewError {
    pub path: PathBuf,
    pub source: io::Error,
}

impl FileView {
    pub fn new(options: &ViewOptions) -> Result<Self, ViewError> {
        let mut view = Self { shares: Vec::new(), temporary: Default::default(), refusals: Default::default() };
        view.add(TEMPORARY_FOLDER.into(), Source::Temporary("tmp"), false);
        if options.system_folders {
            view.add_system(&options.sysroot.as_deref().map_or(Ok("/".into()), canonical)?);
        }
        let current_folder = options.current_folder.as_deref().and_then(|folder| canonical(folder).ok());
        if let Some(folder) = current_folder.filter(|folder| folder.parent().is_some()) {
            view.add(folder.clone(), Source::Host(folder), false);
        }
        for mount in &options.mounts {
            view.add_mount(mount)?;
        }
        for folder in options.library_folders.iter().filter_map(|folder| canonical(folder).ok()) {
            view.add_unless_visible(folder);
        }
        if let Some(program) = &options.program {
            view.add_program(program);
        }
        Ok(view)
    }

    fn add(&mut self, guest: PathBuf, source: Source, read_only: bool) {
        self.shares.retain(|share| share.guest.as_os_str() != guest.as_os_str());
        let position = self.shares.partition_point(|share| share.guest.as_os_str().len() >= guest.as_os_str().len());
        self.shares.insert(position, Share::new(guest, source, read_only));
    }

    fn add_system(&mut self, root: &Path) {
        let settings = SYSTEM_SETTINGS.iter().map(|name| Path::new("etc").join(name));
        for path in SYSTEM_FOLDERS.iter().map(PathBuf::from).chain(settings) {
            self.add(Path::new("/").join(&path), Source::Host(root.join(path)), true);
        }
        self.add("/proc".into(), Source::Simulated, true);
        self.add("/dev".into(), Source::Simulated, true);
        self.add("/dev/shm".into(), Source::Temporary("shm"), false);
    }

    fn add_mount(&mut self, mount: &Mount) -> Result<(), ViewError> {
        let host = canonical(&mount.host)?;
        let spelled = mount.guest.as_deref().map_or_else(|| std::path::absolute(&mount.host), |path| Ok(path.into()));
        let spelled = normal_form(&spelled.map_err(|source| ViewError { path: mount.host.clone(), source })?);
        // A mount at /lib/x belongs at /usr/lib/x where /lib is a link.
        let guest = match spelled.parent().zip(spelled.file_name()) {
            Some((parent, name)) if !parent.starts_with(TEMPORARY_FOLDER) => {
                self.realpath(parent).map_or_else(|_| spelled.clone(), |parent| parent.join(name))
            }
            _ => spelled,
        };
        self.refusals.clear();
        if mount.guest.is_none() && guest != host {
            self.add(host.clone(), Source::Host(host.clone()), mount.read_only);
        }
        self.add(guest, Source::Host(host), mount.read_only);
        Ok(())
    }

    /// Shares the folder that holds the program and, if the program is a link, the folder that holds the link.
    fn add_program(&mut self, program: &Path) {
        let Ok(file) = canonical(program) else { return };
        let link = program.is_symlink().then(|| {
            let spelled = std::path::absolute(program).ok()?;
            Some(canonical(spelled.parent()?).ok()?.join(spelled.file_name()?))
        });
        for file in [Some(file), link.flatten()].into_iter().flatten() {
            // Sharing `/` would expose everything, and sharing `/tmp` would hide the private one.
            let folder = file.parent().filter(|folder| folder.parent().is_some() && *folder != TEMPORARY_FOLDER);
            self.add_unless_visible(folder.unwrap_or(&file).to_owned());
        }
    }

    /// A default never makes read only what another share lets the guest write, nor displaces a mount.
    fn add_unless_visible(&mut self, host: PathBuf) {
        let taken = self.shares.iter().any(|share| share.guest == host);
        if !taken && self.host_path(&host).as_ref() != Some(&host) {
            self.add(host.clone(), Source::Host(host), true);
        }
    }
}

fn canonical(path: &Path) -> Result<PathBuf, ViewError> {
    let checked = path.canonicalize().and_then(|host| match host.starts_with("/proc") {
        true => Err(io::Error::other("it would expose the emulator itself")),
        false => Ok(host),
    });
    checked.map_err(|source| ViewError { path: path.to_owned(), source })
}

/// Removes `.`, `..` and extra slashes from an absolute path.
fn normal_form(path: &Path) -> PathBuf {
    let mut normal = PathBuf::from("/");
    for component in path.components() {
        match component {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => _ = normal.pop(),
            _ => {}
        }
    }
    normal
}
