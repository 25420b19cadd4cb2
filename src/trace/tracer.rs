//! The observer that writes a trace.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::Serialize;

use super::record::{Call, FORMAT_VERSION, Hex, Record};
use super::text::Text;
use super::{CallFilter, Detail, Phase, Tracker, html};
use crate::machine::{Event, GuestThread, Machine, Observer, Stop};
use crate::memory::{Access, MemoryObserver, Region, page_floor};

/// Output is written when there is this much, or when the guest is about to go on.
const BATCH: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For reading
    #[default]
    Text,
    /// One JSON object a line
    Jsonl,
    /// One self-contained page
    Html,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub format: Format,
    pub verbose: bool,
    pub colour: bool,
    pub calls: Option<CallFilter>,
    /// Only the interpreter goes through the page tables.
    pub page_faults: bool,
}

/// Unless the trace is plain text, its world must count instructions.
pub struct Tracer {
    options: Options,
    tracker: Tracker,
    output: Mutex<Output>,
    /// A forked guest is another host process, which inherits this tracer.
    host_process: u32,
    is_windows: AtomicBool,
    this: Weak<Self>,
}

struct Output {
    sink: Box<dyn Write + Send>,
    text: Text,
    error: Option<io::Error>,
    /// The phase in which the first process ended.
    ended: Option<Phase>,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<u32>,
}

impl Tracer {
    pub fn new(program: String, options: Options, sink: Box<dyn Write + Send>) -> Arc<Self> {
        let detail = match options.format {
            _ if options.verbose => Detail::Full,
            Format::Text => Detail::Summary,
            Format::Jsonl | Format::Html => Detail::Bindings,
        };
        let output = Output { sink, text: Text::new(options.verbose, options.colour), error: None, ended: None };
        let (tracker, output, host_process) = (Tracker::new(detail), Mutex::new(output), std::process::id());
        let tracer = Arc::new_cyclic(|this| Self {
            options,
            tracker,
            output,
            host_process,
            is_windows: false.into(),
            this: this.clone(),
        });
        if tracer.options.format == Format::Html {
            let mut head = Vec::new();
            html::begin(&mut head);
            tracer.output.lock().send(&mut head);
        }
        tracer.write(None, &[Record::Trace { version: FORMAT_VERSION, program }]);
        tracer
    }

    /// Completes the trace. Returns the phase in which the program stopped.
    pub fn finish(&self, stop: &Stop) -> io::Result<Phase> {
        let ended = self.output.lock().ended;
        if ended.is_none() {
            self.write(None, &[Record::ended(stop, Phase::Load)]);
        }
        let mut output = self.output.lock();
        if self.options.format == Format::Html && std::process::id() == self.host_process {
            output.send(&mut html::END.into());
        }
        // Threads that have not noticed the end yet must add nothing.
        output.sink = Box::new(io::sink());
        output.error.take().map_or(Ok(ended.unwrap_or(Phase::Load)), Err)
    }

    /// What marks the records of a child process. On Linux a new machine is the same process after `execve`.
    fn process_of(&self, machine: u32) -> Option<u32> {
        let host_process = std::process::id();
        match host_process == self.host_process {
            true => (machine != 0 && self.is_windows.load(Relaxed)).then_some(machine),
            false => Some(host_process),
        }
    }

    fn report(&self, machine: &Machine, records: &[Record]) {
        if !records.is_empty() {
            self.write(self.process_of(machine.number), records);
        }
    }

    fn write(&self, process: Option<u32>, records: &[Record]) {
        let (mut output, mut bytes) = (self.output.lock(), Vec::new());
        for record in records {
            match self.options.format {
                Format::Text => output.text.write(record, process, &mut bytes),
                Format::Html => html::write(record, process, &mut bytes),
                Format::Jsonl => {
                    let _ = serde_json::to_writer(&mut bytes, &Line { record, process });
                    bytes.push(b'\n');
                }
            }
            if let Record::Exit { phase, .. } = record
                && (process.is_none() || process == Some(std::process::id()))
            {
                output.ended = Some(*phase);
            }
            if bytes.len() >= BATCH {
                output.send(&mut bytes);
            }
        }
        output.send(&mut bytes);
    }
}

impl Output {
    /// Whole lines go out at once, so that those of forked processes do not mix.
    fn send(&mut self, bytes: &mut Vec<u8>) {
        if self.error.is_none() && !bytes.is_empty() {
            self.error = self.sink.write_all(bytes).err();
        }
        bytes.clear();
    }
}

impl Observer for Tracer {
    fn machine_created(&self, machine: &Arc<Machine>) {
        if self.options.page_faults {
            machine.memory.set_observer(Arc::new(PageWatch { tracer: self.this.clone(), machine: machine.number }));
        }
    }

    fn event(&self, machine: &Machine, event: &Event) {
        if let Event::ProcessEnvironmentCreated { .. } = event {
            self.is_windows.store(true, Relaxed);
        }
        let mut records = self.tracker.event(machine, event);
        if let &Event::Call { thread, name, ref arguments, ref result } = event
            && self.options.calls.as_ref().is_some_and(|filter| filter.matches(name))
        {
            records
                .insert(0, Record::Call(Call { thread, name, arguments: arguments.clone(), result: result.clone() }));
        }
        self.report(machine, &records);
    }

    fn wants_call(&self, name: &str) -> bool {
        Tracker::wants_call(name) || self.options.calls.as_ref().is_some_and(|filter| filter.matches(name))
    }

    fn watches_every_call(&self) -> bool {
        self.options.calls.is_some()
    }

    fn paused(&self, thread: &mut GuestThread) {
        let records = self.tracker.paused(thread);
        self.report(&thread.machine, &records);
    }
}

struct PageWatch {
    tracer: Weak<Tracer>,
    machine: u32,
}

impl MemoryObserver for PageWatch {
    fn page_touched(&self, address: u64, access: Access, region: &Region) {
        let Some(tracer) = self.tracer.upgrade() else { return };
        let origin = &region.origin;
        let record = Record::PageFault {
            address: Hex(address),
            access: access.to_string(),
            region: if origin.name.is_empty() {
                format!("{:?} memory", origin.kind).to_lowercase()
            } else {
                origin.name.clone()
            },
            file: origin.file.as_ref().and_then(|file| file.path.file_name()).map(|name| name.display().to_string()),
            file_offset: region.file_offset(page_floor(address)).map(Hex),
        };
        tracer.write(tracer.process_of(self.machine), &[record]);
    }
}
