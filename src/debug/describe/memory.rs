//! The memory map, import slots, the stack and the page tables.

use super::Lines;
use crate::debug::Console;
use crate::memory::{PAGE_SIZE, Region};
use crate::trace::Record;

fn region_name(region: &Region) -> String {
    let origin = &region.origin;
    let name = if origin.name.is_empty() { format!("{:?}", origin.kind).to_lowercase() } else { origin.name.clone() };
    if region.committed { name } else { format!("{name} (reserved)") }
}

impl Console {
    pub(in crate::debug) fn describe_mappings(&self) -> Vec<String> {
        let digits = self.view().memory.width().pick(10, 12);
        let line = |region: &Region| {
            let Region { start, end, protection, .. } = region;
            format!("{start:#0digits$x}-{end:#0digits$x} {protection} {}", region_name(region))
        };
        self.view().memory.regions().iter().map(line).collect()
    }

    /// The slots that have been bound so far, with what each holds now.
    pub(in crate::debug) fn describe_imports(&self) -> Vec<String> {
        let line = |record: &Record| {
            let Record::ImportBound(binding) = record else { return None };
            let value = self.view().word(binding.slot.0).ok()?;
            Some(format!("[{}] = {value:#x}  {}!{}", binding.slot, binding.provider, binding.symbol))
        };
        self.debugger.story().iter().filter_map(|record| line(record)).collect()
    }

    pub(in crate::debug) fn describe_stack(&self, count: u64) -> Lines {
        let (view, top) = (self.view(), self.cpu()?.stack_pointer());
        let addresses = (0..count).map(|index| top.wrapping_add(index * view.word_size() as u64));
        let words = addresses.map_while(|address| Some((address, view.word(address).ok()?)));
        Ok(words.map(|(address, value)| format!("{address:#x}: {value:#x}{}", self.label(value))).collect())
    }

    pub(in crate::debug) fn describe_translation(&self, address: u64) -> Vec<String> {
        let memory = &self.view().memory;
        let Some(region) = memory.region_at(address) else {
            let is_system = address >= memory.user_range().end;
            return vec![format!(
                "{address:#x} is not mapped{}",
                if is_system { ": it is above user space" } else { "" }
            )];
        };
        let Region { start, end, protection, .. } = region;
        let mut lines =
            vec![format!("{address:#x} is in {} ({start:#x}-{end:#x}, {protection})", region_name(&region))];
        let steps = memory.walk(address);
        for step in &steps {
            let next = step.frame().map_or("not present".into(), |frame| format!("frame {frame:#x}"));
            let (level, table, index, entry) = (step.level, step.table, step.index, step.entry);
            lines.push(format!("  {level:<23} {table:#07x}[{index:>4}] = {entry:#018x}: {next}"));
        }
        if let Some(frame) = steps.last().and_then(|step| step.frame()) {
            let offset = address % PAGE_SIZE;
            lines.push(format!("  simulated physical address {:#x} (frame {frame:#x} + {offset:#x})", frame + offset));
        }
        lines.push(match region.origin.file.as_ref().zip(region.file_offset(address)) {
            Some((file, offset)) => format!("  file offset {offset:#x} of {}", file.path.display()),
            None => "  no file is behind it".into(),
        });
        lines
    }
}
