//! The report of a crash. It is made from what the process left behind, so a run pays nothing for it.

use std::fmt::Write;

use iced_x86::{Formatter, IntelFormatter, Register};

use super::Phase;
use super::tracker::elf_routines;
use crate::cpu::{Cpu, Fault};
use crate::image::Image;
use crate::machine::Crash;
use crate::memory::{LOWEST_ADDRESS, RegionKind};
use crate::symbols::{Frame, Symbols, backtrace, disassemble, printable};

/// Of a long backtrace, these many frames at each end are shown.
const FRAMES_AT_EACH_END: usize = 24;
/// A fault this close below a stack is taken for its overflow.
const STACK_REACH: u64 = 64 << 10;

/// Functions that are only on the stack during one phase.
const LANDMARKS: [(Phase, &[&str]); 5] = [
    (
        Phase::Constructors,
        &["__do_global_ctors", "__main", "_initterm", "__libc_csu_init", "libc_start_init", "__libc_start_init"],
    ),
    (Phase::CrtInit, &["_initterm_e"]),
    (Phase::Main, &["main", "wmain", "WinMain", "wWinMain", "main.main"]),
    (Phase::ExitHandlers, &["exit", "_cexit", "__run_exit_handlers", "__funcs_on_exit", "__libc_exit_fini"]),
    (Phase::Exit, &["ExitProcess"]),
];

/// Several lines, without a last line break. Without a `phase`, the backtrace is searched for one.
pub fn crash_report(crash: &Crash, symbols: &Symbols, phase: Option<Phase>) -> String {
    crash.modules.iter().for_each(|module| symbols.note_mapping(module, &crash.memory));
    let frames = backtrace(symbols, &crash.memory, &crash.modules, &crash.cpu);
    let mut report = format!("{} in thread {}", crash.description, crash.thread);
    let mut row = |label: &str, text: &str| {
        let _ = write!(report, "\n  {label:<12} {}", printable(text));
    };
    if let Some(fault) = crash.fault {
        row("fault", &fault.to_string());
    }
    if let Some(Fault::Page(fault)) = crash.fault {
        row("address", &describe_address(crash, fault.address));
    }
    if let Some(frame) = frames.first() {
        row("in", &frame.to_string());
    }
    if let Some(instruction) = describe_instruction(crash) {
        row("instruction", &instruction);
    }
    let phase = phase.or_else(|| phase_from_stack(crash, &frames));
    row("phase", phase.map_or("not identified (`premain trace` follows the phases)", Phase::name));
    for (index, line) in registers(&crash.cpu).iter().enumerate() {
        row(if index == 0 { "registers" } else { "" }, line);
    }
    let hidden = FRAMES_AT_EACH_END..frames.len().saturating_sub(FRAMES_AT_EACH_END);
    for (index, frame) in frames.iter().enumerate() {
        if !hidden.contains(&index) {
            row(if index == 0 { "backtrace" } else { "" }, &format!("#{index} {frame}"));
        } else if index == hidden.start {
            row("", &format!("… {} more", hidden.len()));
        }
    }
    report
}

fn describe_address(crash: &Crash, address: u64) -> String {
    let memory = &crash.memory;
    let is_stack = |address| memory.region_at(address).is_some_and(|region| region.origin.kind == RegionKind::Stack);
    let near_top = address.abs_diff(crash.cpu.stack_pointer()) < STACK_REACH;
    let place = match memory.region_at(address) {
        Some(region) => {
            let name = if region.origin.name.is_empty() { "private memory" } else { &region.origin.name };
            let state = if region.committed { region.protection.to_string() } else { "reserved".into() };
            format!("in {name} ({:#x} to {:#x}, {state})", region.start, region.end)
        }
        None if address < LOWEST_ADDRESS => "in the pages that stay unmapped to catch null pointers".into(),
        None if address >= memory.user_range().end => "in the system's part of the address space".into(),
        None if near_top && memory.gap_at(address).is_some_and(|gap| is_stack(gap.end)) => {
            "just below the stack, which has overflowed".into()
        }
        None => "in no region".into(),
    };
    format!("{address:#x} is {place}")
}

fn describe_instruction(crash: &Crash) -> Option<String> {
    let rip = crash.cpu.rip;
    if crash.modules.iter().any(|module| module.built_in && module.contains(rip)) {
        return Some("within a built-in function".into());
    }
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    let mut text = String::new();
    formatter.format(&disassemble(&crash.memory, rip)?, &mut text);
    Some(text)
}

fn registers(cpu: &Cpu) -> Vec<String> {
    let (first, count, digits) = cpu.width.pick((Register::EAX, 8, 8), (Register::RAX, 16, 16));
    let general = (0..count).map(|index: usize| (format!("{:?}", first + index as u32).to_lowercase(), cpu.gpr[index]));
    let special = [(cpu.width.pick("eip", "rip").into(), cpu.rip), ("flags".into(), cpu.rflags)];
    let all: Vec<_> = general.chain(special).map(|(name, value)| format!("{name:<3} {value:0digits$x}")).collect();
    all.chunks(4).map(|line| line.join("  ")).collect()
}

/// The outermost frame that belongs to one phase decides, unless `exit` has been called.
fn phase_from_stack(crash: &Crash, frames: &[Frame]) -> Option<Phase> {
    let program = crash.modules.iter().find(|module| !module.built_in)?;
    let phase_of = |frame: &Frame| {
        let (symbol, module) = (frame.location.symbol.as_ref()?, frame.location.module.as_ref()?);
        let landmark = LANDMARKS.iter().find(|(_, names)| names.contains(&symbol.name.as_str()));
        landmark.map(|&(phase, _)| phase).or_else(|| {
            let Image::Elf(elf) = &module.image else {
                let is_entry = module.entry == Some(symbol.address) && module.base != program.base;
                return (is_entry || symbol.name.contains("DllMain")).then_some(Phase::ModuleInit);
            };
            let (kind, _) = elf_routines(module, elf).into_iter().find(|&(_, address)| address == symbol.address)?;
            Some(match kind.is_final() {
                true => Phase::ExitHandlers,
                false if module.base == program.base => Phase::Constructors,
                false => Phase::ModuleInit,
            })
        })
    };
    let phases: Vec<_> = frames.iter().filter_map(phase_of).collect();
    phases.iter().copied().filter(|&phase| phase > Phase::Main).max().or(phases.last().copied())
}
