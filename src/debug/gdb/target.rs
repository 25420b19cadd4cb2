//! gdb's requests, one `gdbstub` trait for each kind.

use gdbstub::arch::{Arch, Registers};
use gdbstub::common::{Pid, Signal, Tid};
use gdbstub::target::ext::auxv::{Auxv, AuxvOps};
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::multithread::*;
use gdbstub::target::ext::base::reverse_exec::{ReverseCont, ReverseContOps, ReverseStep, ReverseStepOps};
use gdbstub::target::ext::breakpoints::*;
use gdbstub::target::ext::exec_file::{ExecFile, ExecFileOps};
use gdbstub::target::ext::libraries::{Libraries, LibrariesOps};
use gdbstub::target::ext::monitor_cmd::{ConsoleOutput, MonitorCmd, MonitorCmdOps, outputln};
use gdbstub::target::ext::section_offsets::{Offsets, SectionOffsets, SectionOffsetsOps};
use gdbstub::target::ext::target_description_xml_override::*;
use gdbstub::target::{Target, TargetError, TargetResult};

use super::{Action, Session, description};
use crate::cpu::Cpu;
use crate::debug::{Error, Goal, Trigger};

/// More than this would make every instruction slow to check.
const MAX_WATCHED_BYTES: u64 = 4096;

/// Both widths: the description says which.
pub enum X86 {}

/// The bytes of a `g` packet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packet {
    bytes: Vec<u8>,
    instruction_pointer: u64,
}

impl Arch for X86 {
    type Usize = u64;
    type Registers = Packet;
    type BreakpointKind = usize;
    type RegId = ();
}

impl Registers for Packet {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        self.instruction_pointer
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.bytes.iter().copied().map(Some).for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.bytes = bytes.into();
        Ok(())
    }
}

pub fn tid(thread: u32) -> Tid {
    Tid::new(thread as usize).unwrap_or(Tid::MAX)
}

/// Answers a request for one piece of a longer text.
fn piece(whole: &[u8], offset: u64, length: usize, buffer: &mut [u8]) -> TargetResult<usize, Session> {
    let rest = whole.get(offset as usize..).unwrap_or_default();
    let length = rest.len().min(length).min(buffer.len());
    buffer[..length].copy_from_slice(&rest[..length]);
    Ok(length)
}

impl Session {
    /// gdb may name a thread before it has asked which there are.
    fn cpu(&self, thread: Tid) -> TargetResult<&Cpu, Self> {
        let view = self.console.view();
        view.threads.get(&(thread.get() as u32)).or(view.cpu()).ok_or(TargetError::NonFatal)
    }

    fn add(&mut self, trigger: Trigger) -> TargetResult<bool, Self> {
        self.console.debugger.add_breakpoint(trigger);
        Ok(true)
    }

    fn remove(&mut self, trigger: Trigger) -> TargetResult<bool, Self> {
        let debugger = &mut self.console.debugger;
        let found = debugger.breakpoints().iter().rfind(|breakpoint| breakpoint.trigger == trigger);
        Ok(found.map(|breakpoint| breakpoint.number).is_some_and(|number| debugger.remove_breakpoint(number)))
    }
}

/// The methods with which `gdbstub` asks what a target can do.
macro_rules! supports {
    ($($method:ident: $operations:ty,)*) => {$(
        fn $method(&mut self) -> Option<$operations> {
            Some(self)
        }
    )*};
}

impl Target for Session {
    type Arch = X86;
    type Error = Error;

    fn base_ops(&mut self) -> BaseOps<'_, X86, Error> {
        BaseOps::MultiThread(self)
    }

    supports! {
        support_breakpoints: BreakpointsOps<'_, Self>,
        support_monitor_cmd: MonitorCmdOps<'_, Self>,
        support_exec_file: ExecFileOps<'_, Self>,
        support_target_description_xml_override: TargetDescriptionXmlOverrideOps<'_, Self>,
    }

    // gdb finds a Linux program's base in the auxiliary vector, and its libraries in the dynamic linker's list.
    fn support_auxv(&mut self) -> Option<AuxvOps<'_, Self>> {
        if self.console.debugger.is_windows { None } else { Some(self) }
    }

    fn support_libraries(&mut self) -> Option<LibrariesOps<'_, Self>> {
        if self.console.debugger.is_windows { Some(self) } else { None }
    }

    fn support_section_offsets(&mut self) -> Option<SectionOffsetsOps<'_, Self>> {
        if self.console.debugger.is_windows { Some(self) } else { None }
    }
}

impl MultiThreadBase for Session {
    fn read_registers(&mut self, packet: &mut Packet, thread: Tid) -> TargetResult<(), Self> {
        let cpu = self.cpu(thread)?;
        let bytes =
            self.registers.iter().flat_map(|register| register.get(cpu).to_le_bytes().into_iter().take(register.bytes));
        *packet = Packet { bytes: bytes.collect(), instruction_pointer: cpu.rip };
        Ok(())
    }

    fn write_registers(&mut self, packet: &Packet, thread: Tid) -> TargetResult<(), Self> {
        let (old, mut rest) = (self.cpu(thread)?, packet.bytes.as_slice());
        let mut new = old.clone();
        for register in &self.registers {
            let mut value = [0; 16];
            value[..register.bytes].copy_from_slice(rest.split_off(..register.bytes).ok_or(())?);
            if u128::from_le_bytes(value) != register.get(old) {
                register.set(&mut new, u128::from_le_bytes(value));
            }
        }
        if new == *old {
            return Ok(());
        }
        if self.console.view().thread.map(tid) != Some(thread) {
            return Err(TargetError::NonFatal);
        }
        self.console.debugger.change(Some(&new), None).map_err(|_| TargetError::NonFatal)
    }

    fn read_addrs(&mut self, address: u64, bytes: &mut [u8], _: Tid) -> TargetResult<usize, Self> {
        Some(self.console.view().memory.peek(address, bytes)).filter(|&len| len > 0).ok_or(TargetError::NonFatal)
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8], _: Tid) -> TargetResult<(), Self> {
        // gdb writes nothing at all to learn which packets work.
        if bytes.is_empty() {
            return Ok(());
        }
        self.console.debugger.change(None, Some((address, bytes))).map_err(|_| TargetError::NonFatal)
    }

    fn list_active_threads(&mut self, report: &mut dyn FnMut(Tid)) -> Result<(), Error> {
        self.console.view().threads.keys().for_each(|&thread| report(tid(thread)));
        Ok(())
    }

    supports!(support_resume: MultiThreadResumeOps<'_, Self>,);
}

/// The program has had any signal already, so those that gdb passes on are ignored.
impl MultiThreadResume for Session {
    fn resume(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> Result<(), Error> {
        self.action = Action::Forwards(Goal::End);
        Ok(())
    }

    fn set_resume_action_continue(&mut self, _: Tid, _: Option<Signal>) -> Result<(), Error> {
        Ok(())
    }

    supports! {
        support_single_step: MultiThreadSingleStepOps<'_, Self>,
        support_scheduler_locking: MultiThreadSchedulerLockingOps<'_, Self>,
        support_reverse_step: ReverseStepOps<'_, Tid, Self>,
        support_reverse_cont: ReverseContOps<'_, Tid, Self>,
    }
}

impl MultiThreadSingleStep for Session {
    fn set_resume_action_step(&mut self, thread: Tid, _: Option<Signal>) -> Result<(), Error> {
        self.action = Action::Forwards(Goal::Thread(thread.get() as u32));
        Ok(())
    }
}

/// gdb asks for this whenever it steps off a breakpoint. The order of threads is fixed, so others may still run.
impl MultiThreadSchedulerLocking for Session {
    fn set_resume_action_scheduler_lock(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

impl ReverseStep<Tid> for Session {
    fn reverse_step(&mut self, thread: Tid) -> Result<(), Error> {
        let view = self.console.view();
        let thread = Some(thread.get() as u32).filter(|thread| view.threads.contains_key(thread)).or(view.thread);
        self.action = thread.map_or(Action::Backwards, Action::StepBack);
        Ok(())
    }
}

impl ReverseCont<Tid> for Session {
    fn reverse_cont(&mut self) -> Result<(), Error> {
        self.action = Action::Backwards;
        Ok(())
    }
}

impl Breakpoints for Session {
    supports! {
        support_sw_breakpoint: SwBreakpointOps<'_, Self>,
        support_hw_watchpoint: HwWatchpointOps<'_, Self>,
    }
}

impl SwBreakpoint for Session {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.add(Trigger::Address(address))
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.remove(Trigger::Address(address))
    }
}

impl HwWatchpoint for Session {
    fn add_hw_watchpoint(&mut self, address: u64, len: u64, kind: WatchKind) -> TargetResult<bool, Self> {
        if kind != WatchKind::Write || len > MAX_WATCHED_BYTES {
            return Ok(false);
        }
        self.add(Trigger::Watch { address, len: len as usize })
    }

    fn remove_hw_watchpoint(&mut self, address: u64, len: u64, _: WatchKind) -> TargetResult<bool, Self> {
        self.remove(Trigger::Watch { address, len: len as usize })
    }
}

impl MonitorCmd for Session {
    fn handle_monitor_cmd(&mut self, command: &[u8], mut out: ConsoleOutput<'_>) -> Result<(), Error> {
        let before = self.console.view().time;
        for line in
            self.console.execute(&String::from_utf8_lossy(command)).unwrap_or_else(|error| vec![error.to_string()])
        {
            outputln!(out, "{line}");
        }
        if self.console.view().time != before {
            outputln!(out, "(`maintenance flush register-cache` makes gdb see that the program has moved)");
        }
        Ok(())
    }
}

impl TargetDescriptionXmlOverride for Session {
    fn target_description_xml(
        &self,
        _: &[u8],
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let xml = description::target(self.console.view().memory.width(), self.console.debugger.is_windows);
        piece(xml.as_bytes(), offset, length, buffer)
    }
}

impl Auxv for Session {
    fn get_auxv(&self, offset: u64, length: usize, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        piece(&self.auxiliary_vector, offset, length, buffer)
    }
}

impl Libraries for Session {
    fn get_libraries(&self, offset: u64, length: usize, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        piece(description::libraries(&self.console.debugger).as_bytes(), offset, length, buffer)
    }
}

impl ExecFile for Session {
    fn get_exec_file(
        &self,
        _: Option<Pid>,
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let (program, files) = (self.console.view().modules.first().ok_or(())?, &self.console.debugger.world.files);
        piece(files.host_path(&program.path).ok_or(())?.as_os_str().as_encoded_bytes(), offset, length, buffer)
    }
}

impl SectionOffsets for Session {
    fn get_section_offsets(&mut self) -> Result<Offsets<u64>, Error> {
        let delta = self.console.view().modules.first().map_or(0, |program| program.delta());
        Ok(Offsets::Sections { text: delta, data: delta, bss: Some(delta) })
    }
}
