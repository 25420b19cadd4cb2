//! The table of a process's descriptors. Guest numbers have nothing to do with the host's.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::RwLock;

use super::OpenFile;
use crate::host::linux::calls::sever;
use crate::linux::abi::{Errno, Fd, Outcome, c, require};
use crate::linux::task::Task;

struct Slot {
    /// A call in progress holds a reference, so closing never pulls a host descriptor from under it.
    file: Arc<OpenFile>,
    close_on_exec: bool,
}

/// Closing a file can take long, so files leave the table before they are dropped.
pub struct Descriptors(RwLock<Vec<Option<Slot>>>);

impl Descriptors {
    pub fn inherit(streams: &[Option<Arc<OwnedFd>>]) -> Result<Self, Errno> {
        let slot = |stream: &Arc<OwnedFd>| {
            let file = OpenFile::received(rustix::io::fcntl_dupfd_cloexec(stream, 0)?);
            Ok(Slot { file: Arc::new(file), close_on_exec: false })
        };
        let slots = streams.iter().map(|stream| stream.as_ref().map(slot).transpose());
        Ok(Self(RwLock::new(slots.collect::<Result<_, Errno>>()?)))
    }

    #[inline]
    fn with<T>(&self, fd: Fd, look: impl FnOnce(&Slot) -> T) -> Result<T, Errno> {
        self.0.read().get(fd.0 as usize).and_then(Option::as_ref).map(look).ok_or(Errno::BADF)
    }

    pub fn closes_on_exec(&self, fd: Fd) -> Result<bool, Errno> {
        self.with(fd, |slot| slot.close_on_exec)
    }

    pub fn set_close_on_exec(&self, fd: Fd, close: bool) -> Result<(), Errno> {
        self.0.write().get_mut(fd.0 as usize).and_then(Option::as_mut).ok_or(Errno::BADF)?.close_on_exec = close;
        Ok(())
    }

    pub fn close(&self, fd: Fd) -> Result<(), Errno> {
        let slot = self.0.write().get_mut(fd.0 as usize).and_then(Option::take);
        slot.map(drop).ok_or(Errno::BADF)
    }

    pub fn all(&self) -> Vec<(Fd, Arc<OpenFile>)> {
        (0..).zip(self.0.read().iter()).filter_map(|(fd, slot)| Some((Fd(fd), slot.as_ref()?.file.clone()))).collect()
    }

    pub fn close_on_exec(&self) {
        self.0.write().iter_mut().for_each(|slot| drop(slot.take_if(|slot| slot.close_on_exec)));
    }

    pub fn close_all(&self) {
        drop(std::mem::take(&mut *self.0.write()));
    }

    /// After `fork`: calls that other threads were making will never end, and would keep their files open for ever.
    pub fn disown_other_threads(&self) {
        for slot in self.0.write().iter_mut().flatten().filter(|slot| Arc::strong_count(&slot.file) > 1) {
            if let Ok(copy) = slot.file.duplicate() {
                sever(std::mem::replace(&mut slot.file, Arc::new(copy)).as_fd());
            }
        }
    }

    fn put(slots: &mut Vec<Option<Slot>>, index: usize, file: OpenFile, close_on_exec: bool) -> Option<Slot> {
        slots.resize_with(slots.len().max(index + 1), || None);
        slots[index].replace(Slot { file: Arc::new(file), close_on_exec })
    }
}

impl Task {
    #[inline]
    pub fn file(&self, fd: Fd) -> Result<Arc<OpenFile>, Errno> {
        self.file_not_to_write(fd).inspect(|file| self.disown(file))
    }

    /// For the calls that neither change a file's bytes nor hand it on.
    #[inline]
    pub fn file_not_to_write(&self, fd: Fd) -> Result<Arc<OpenFile>, Errno> {
        self.process.descriptors.with(fd, |slot| slot.file.clone())
    }

    /// From now on, the file may change by other ways than this process's mappings.
    #[inline]
    pub fn disown(&self, file: &OpenFile) {
        if file.description.is_own.load(SeqCst) {
            self.memory().set_file_is_own(&self.name_of(file).unwrap_or_default(), false);
            file.description.is_own.store(false, SeqCst);
        }
    }

    pub fn descriptor_limit(&self) -> usize {
        /// Bounds the table when the limit is huge.
        const MAX: u64 = 1 << 20;
        self.process.limits.soft(c::RLIMIT_NOFILE).min(MAX) as usize
    }

    /// Gives `file` the lowest free number.
    pub fn install(&self, file: OpenFile, close_on_exec: bool) -> Outcome {
        self.install_from(0, file, close_on_exec)
    }

    pub fn install_from(&self, lowest: usize, file: OpenFile, close_on_exec: bool) -> Outcome {
        let limit = self.descriptor_limit();
        let slots = &mut *self.process.descriptors.0.write();
        let index = (lowest..limit).find(|&index| slots.get(index).is_none_or(Option::is_none)).ok_or(Errno::MFILE)?;
        Descriptors::put(slots, index, file, close_on_exec);
        Ok(index as u64)
    }

    /// Gives `file` this number, closing whatever had it.
    pub fn install_at(&self, fd: Fd, file: OpenFile, close_on_exec: bool) -> Outcome {
        require((fd.0 as usize) < self.descriptor_limit(), Errno::BADF)?;
        let replaced = Descriptors::put(&mut self.process.descriptors.0.write(), fd.0 as usize, file, close_on_exec);
        drop(replaced);
        Ok(fd.0 as u64)
    }

    /// Installs both ends of something and writes their numbers, or does neither.
    pub fn install_pair(
        &self,
        ends: (OwnedFd, OwnedFd),
        close_on_exec: bool,
        to: crate::memory::Ptr<[i32; 2]>,
    ) -> Outcome<()> {
        self.put(to, self.get(to)?)?;
        let first = Fd(self.install(OpenFile::anonymous(ends.0), close_on_exec)? as i32);
        let second = self.install(OpenFile::anonymous(ends.1), close_on_exec);
        self.put(to, [first.0, second.inspect_err(|_| _ = self.process.descriptors.close(first))? as i32])
    }
}
