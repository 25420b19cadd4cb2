//! Serving gdb's remote protocol.

mod description;
mod requests;
mod target;

use std::io;
use std::net::TcpStream;

use gdbstub::common::Signal;
use gdbstub::stub::state_machine::GdbStubStateMachine as State;
use gdbstub::stub::{DisconnectReason, GdbStub, MultiThreadStopReason};
use gdbstub::target::ext::base::reverse_exec::ReplayLogPosition;
use gdbstub::target::ext::breakpoints::WatchKind;

use super::registers::Register;
use super::{Console, Debugger, Error, Goal, Reason, Trigger};
use crate::machine::Stop;
use requests::{Requests, wants_to_stop};

type StopReason = MultiThreadStopReason<u64>;

/// The move that gdb has asked for.
#[derive(Clone, Copy)]
enum Action {
    Forwards(Goal),
    Backwards,
    StepBack(u32),
}

struct Session {
    console: Console,
    registers: Vec<Register>,
    auxiliary_vector: Vec<u8>,
    /// What gdb was last told.
    libraries: String,
    /// The breakpoint with which gdb hears of new DLLs.
    on_load: Option<u32>,
    action: Action,
}

/// Serves one connection, from the program's first instruction. Returns how the program ended, if it did.
pub fn serve(mut debugger: Debugger, connection: TcpStream) -> io::Result<Option<Stop>> {
    // gdb needs a thread, so it misses the loader's steps.
    debugger.run(debugger.steps_ahead(1)).map_err(io::Error::other)?;
    if let Some(stop) = debugger.outcome() {
        return Ok(Some(stop));
    }
    let incoming = connection.try_clone()?;
    debugger.wants_to_stop = Box::new(move || wants_to_stop(&incoming));
    let features = description::features(debugger.view().memory.width(), debugger.is_windows);
    let mut session = Session {
        registers: features.into_iter().flat_map(|(_, registers)| registers).collect(),
        auxiliary_vector: if debugger.is_windows { Vec::new() } else { description::auxiliary_vector(debugger.view()) },
        libraries: description::libraries(&debugger),
        on_load: debugger.is_windows.then(|| debugger.add_breakpoint(Trigger::Load(None))),
        action: Action::Forwards(Goal::End),
        console: Console::new(debugger),
    };
    let ending = session.converse(connection).map_err(|error| io::Error::other(error.to_string()))?;
    let debugger = session.console.debugger;
    Ok(if ending == DisconnectReason::Disconnect { Some(debugger.detach()) } else { debugger.outcome() })
}

/// gdb numbers signals in its own way, which agrees with Linux's on the first fifteen but for these.
fn signal(number: u8) -> Signal {
    match i32::from(number) {
        libc::SIGBUS => Signal::SIGBUS,
        libc::SIGUSR1 => Signal::SIGUSR1,
        libc::SIGUSR2 => Signal::SIGUSR2,
        ..=libc::SIGTERM => Signal(number),
        _ => Signal::UNKNOWN,
    }
}

impl Session {
    fn act(&mut self) -> Result<StopReason, Error> {
        loop {
            let debugger = &mut self.console.debugger;
            let was_at_end = debugger.view().end().is_some();
            let reason = match self.action {
                Action::Forwards(goal) => debugger.run(goal)?,
                Action::Backwards => debugger.run_back()?,
                Action::StepBack(thread) => debugger.step_thread_back(thread)?,
            };
            if reason == Reason::Beginning && debugger.view().cpu().is_none() {
                debugger.run(debugger.steps_ahead(1))?;
            }
            if let Some(stop) = self.explain(&reason, was_at_end) {
                return Ok(stop);
            }
        }
    }

    /// `None` if gdb need not hear of this stop.
    fn explain(&mut self, reason: &Reason, was_at_end: bool) -> Option<StopReason> {
        let debugger = &self.console.debugger;
        let view = debugger.view();
        // On the way back there may be no thread yet.
        let tid = target::tid(view.thread?);
        let with_signal = |signal| StopReason::SignalWithThread { tid, signal };
        Some(match (reason, view.end()) {
            (Reason::End, Some(Stop::Crashed(crash))) if !was_at_end => with_signal(signal(crash.signal)),
            (Reason::End, Some(Stop::Crashed(crash))) => StopReason::Terminated(signal(crash.signal)),
            (Reason::End, Some(&Stop::Signaled(number))) => StopReason::Terminated(signal(number)),
            (Reason::End, stop) => StopReason::Exited(stop.map_or(0, Stop::exit_status)),
            (&Reason::Breakpoint(number), _) if Some(number) == self.on_load => {
                let libraries = description::libraries(debugger);
                if libraries == std::mem::replace(&mut self.libraries, libraries.clone()) {
                    return None;
                }
                StopReason::Library(tid)
            }
            (&Reason::Breakpoint(number), _) if self.was_set_by_gdb(number) => StopReason::SwBreak(tid),
            (&Reason::Watchpoint { address, .. }, _) => {
                StopReason::Watch { tid, kind: WatchKind::Write, addr: address }
            }
            (Reason::Beginning, _) => StopReason::ReplayLog { tid: Some(tid), pos: ReplayLogPosition::Begin },
            (Reason::Interrupted, _) => with_signal(Signal::SIGINT),
            (Reason::Arrived | Reason::Breakpoint(_), _) => with_signal(Signal::SIGTRAP),
        })
    }

    fn was_set_by_gdb(&self, number: u32) -> bool {
        let mut breakpoints = self.console.debugger.breakpoints().iter();
        breakpoints.any(|breakpoint| breakpoint.number == number && matches!(breakpoint.trigger, Trigger::Address(_)))
    }

    fn converse(&mut self, connection: TcpStream) -> Result<DisconnectReason, Box<dyn std::error::Error>> {
        let mut requests = Requests::new(connection.try_clone()?);
        let mut state = GdbStub::new(connection).run_state_machine(self)?;
        loop {
            state = match state {
                State::Idle(gdb) => match requests.next_byte(self.console.view()) {
                    Some(byte) => gdb.incoming_data(self, byte)?,
                    None => return Ok(DisconnectReason::Kill),
                },
                State::Running(gdb) => {
                    let stop = self.act()?;
                    gdb.report_stop(self, stop)?
                }
                // The move has stopped already, having peeked at the request.
                State::CtrlCInterrupt(gdb) => gdb.interrupt_handled(self, None::<StopReason>)?,
                State::Disconnected(gdb) => return Ok(gdb.get_reason()),
            };
        }
    }
}
