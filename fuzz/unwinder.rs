//! A backtrace ends, whatever an image's unwind tables, symbols and stack hold.
#![no_main]

use std::sync::{Arc, OnceLock};

use premain::image::unwind_x64::{FunctionTable, Registers};
use premain::machine::{Machine, Observer};
use premain::memory::Protection;
use premain::symbols::{Symbols, backtrace};
use premain::{Cpu, EngineKind};

/// How many places in the image's code a backtrace is started from.
const PLACES: u64 = 3;

/// How many entries of a Windows exception directory are unwound on their own.
const FUNCTIONS: u32 = 50;

#[derive(Default)]
struct Keeper(OnceLock<Arc<Machine>>);

/// Holds the keeper weakly, since the machine holds its observer.
struct Watch(std::sync::Weak<Keeper>);

impl Observer for Watch {
    fn machine_created(&self, machine: &Arc<Machine>) {
        self.0.upgrade().unwrap().0.get_or_init(|| machine.clone());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut program, keeper) = (premain_fuzz::sample(bytes), Arc::new(Keeper::default()));
    program.observer = Some(Arc::new(Watch(Arc::downgrade(&keeper))));
    (program.settings.max_instructions, program.settings.engine) = (Some(0), EngineKind::Interpret);
    program.run();
    let Some(machine) = keeper.0.get() else { return };
    let (modules, symbols) = (machine.modules.read().clone(), Symbols::new(machine.world.files.clone()));
    let Some(image) = modules.first() else { return };
    // The image is its own stack, so the fuzzer chooses the return addresses too.
    let regions = machine.memory.regions_in(image.base..image.base + image.size);
    let Some(code) = regions.iter().find(|region| region.protection.contains(Protection::EXECUTE)) else { return };
    if let Some(table) = FunctionTable::of_image(&*machine.memory, image.base) {
        for function in (0..table.count.min(FUNCTIONS)).filter_map(|index| table.entry(&*machine.memory, index)) {
            for pc in [function.begin, function.begin.midpoint(function.end), function.end.wrapping_sub(2)] {
                function.unwind(&*machine.memory, pc, &mut Registers { gpr: [image.base; 16], ..Registers::default() });
            }
        }
    }
    for (place, stack) in (0..PLACES).zip(regions.iter().cycle()) {
        let mut cpu = Cpu::new(machine.width());
        (cpu.gpr, cpu.rip) = ([stack.start; 16], code.start + (place + bytes.len() as u64) * 0x13d % code.size());
        backtrace(&symbols, &machine.memory, &modules, &cpu).iter().for_each(|frame| drop(frame.to_string()));
    }
});
