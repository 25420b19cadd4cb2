//! Branches, calls and returns.

use super::super::arena::Table;
use super::super::assembler::{Address, CALL, JMP, Operand, RCX, RSP, Reg, SCRATCH, frame, prefix};
use super::super::cache::{Arrival, Branch};
use super::super::form::{Class, Field};
use super::super::frame::slot;
use super::super::gate::reason;
use super::super::instruction::Instruction;
use super::super::pad;
use super::{Flow, Loan, Trace};

/// Extensions of opcode 0xFF.
const CALL_THROUGH: Reg = 2;
const PUSH_FROM: Reg = 6;
const RET: u8 = 0xc3;

impl Trace<'_> {
    fn link<const N: usize>(&mut self, opcode: [u8; N], target: u64, arrival: Arrival) {
        let site = self.out.branch(opcode, 0);
        self.translation.branches.push(Branch { target, site, arrival });
        if arrival == Arrival::Jump {
            self.note_forward(target, site);
        }
    }

    /// Ends the trace before the current instruction.
    pub(super) fn go_to(&mut self, target: u64) {
        // After a call that ends the trace, the entry has no instruction of its own and would lead to itself.
        self.translation.entries.pop_if(|entry| (entry.guest, entry.arrival) == (target, Arrival::Jump));
        self.settle_stack();
        self.settle_count(0);
        self.link([JMP], target, Arrival::Jump);
    }

    pub(super) fn direct_branch(&mut self, instruction: &Instruction) -> Flow {
        let (class, target) = (instruction.class, instruction.target());
        self.settle_stack();
        self.settle_count(1);
        let conditional = |condition: u8| [prefix::ESCAPE, 0x80 | condition & 15];
        let loops = target == self.source.start && !self.has_called && !self.source.volatile;
        if loops && self.worth_repeating && self.loop_head.is_none() && class != Class::CountBranch {
            if class == Class::Branch {
                self.link(conditional(instruction.opcode ^ 1), instruction.next_ip(), Arrival::Jump);
            }
            self.start_second_pass();
            return Flow::Repeat;
        }
        if class == Class::Branch {
            self.jump(conditional(instruction.opcode), target, loops);
            return Flow::Next;
        }
        let skip = (class == Class::CountBranch).then(|| self.skip_jump_unless_taken(instruction));
        self.jump([JMP], target, loops);
        let Some(skip) = skip else { return Flow::End };
        let bytes = self.out.bytes();
        bytes[skip - 1] = (bytes.len() - skip) as u8;
        Flow::Next
    }

    fn jump<const N: usize>(&mut self, opcode: [u8; N], target: u64, loops: bool) {
        match &self.loop_head {
            Some((head, assumed)) if loops && self.bounds.implies(assumed) => drop(self.out.branch(opcode, *head)),
            _ => self.link(opcode, target, Arrival::Jump),
        }
    }

    fn start_second_pass(&mut self) {
        const LOOP_ALIGNMENT: u32 = 32;
        self.out.align(LOOP_ALIGNMENT, 0);
        self.loop_head = Some((self.out.here(), self.bounds.clone()));
        (self.at, self.scratch) = (self.source.start, super::Scratch::Nothing);
        self.find_next_join();
        self.mark();
        self.check_budget();
    }

    /// Emits `loop` or `jrcxz` so that it reaches the long jump that follows, and a short jump over that.
    /// Returns where the short jump ends, since its length is not known yet.
    fn skip_jump_unless_taken(&mut self, instruction: &Instruction) -> usize {
        const JMP_SHORT: u8 = 0xeb;
        if !self.width.is_64() {
            self.out.raw(&[prefix::ADDRESS_SIZE]);
        }
        self.out.raw(&[instruction.opcode, 2, JMP_SHORT, 0]);
        self.bounds.forget(RCX);
        self.out.bytes().len()
    }

    pub(super) fn call(&mut self, instruction: &Instruction) -> Option<Flow> {
        let (after, direct) = (instruction.next_ip(), instruction.class == Class::Call);
        if direct && let Some(flow) = self.inline_address_getter(instruction) {
            return Some(flow);
        }
        // Nothing is known after a call, so a second copy of what follows would only take room.
        if self.cache.find(self.at, Arrival::Jump).is_some() {
            return Some(self.end_at(self.at));
        }
        if self.translation.entries.last().is_none_or(|entry| entry.guest != self.at) {
            self.settle_stack();
            self.settle_count(0);
            self.open_jump_entry();
        }
        self.mark();
        let slot = self.next_stack_slot();
        if direct {
            self.store_value(slot, after, SCRATCH);
            self.finish_transfer(SCRATCH, 0);
            self.link([CALL], instruction.target(), Arrival::Call);
        } else {
            self.load_target(instruction)?;
            self.store_value(slot, after, RCX);
            let pad = self.select_pad(Table::Calls);
            self.out.op(false, 0xff, CALL_THROUGH, pad);
        }
        (self.at, self.has_called) = (after, true);
        self.translation.return_pads.push(self.out.here());
        self.unexpected_return = Some(pad::emit(self.out, self.width, after, Table::Jumps, self.unexpected_return));
        self.arrive(Arrival::Jump);
        Some(Flow::Next)
    }

    /// Position-independent 32-bit code finds its own address with a call to the next instruction, or to a function
    /// that only loads its return address.
    fn inline_address_getter(&mut self, instruction: &Instruction) -> Option<Flow> {
        let (target, after) = (instruction.target(), instruction.next_ip());
        let register = if target == after { None } else { Some(self.return_address_loader(target)?) };
        self.mark();
        let slot = self.stack_slot(-self.word());
        self.store_value(slot, after, SCRATCH);
        match register {
            Some(register) => self.out.load_constant(register, after),
            None => self.move_stack(-self.word()),
        }
        self.settle_count(1);
        Some(if self.source.volatile { self.end_at(after) } else { Flow::Next })
    }

    fn end_at(&mut self, address: u64) -> Flow {
        self.at = address;
        self.go_to(address);
        Flow::End
    }

    /// The register of `mov reg, [esp]; ret` at `target`.
    fn return_address_loader(&mut self, target: u64) -> Option<Reg> {
        let memory = &self.code.memory;
        let range = target..target + 4;
        if self.width.is_64() || self.count.is_some() || self.code.first_stop_point(range.clone()).is_some() {
            return None;
        }
        // Fetching starts to watch the page, so look first; a guard page must not be touched at all.
        memory.region_at(target).filter(|region| region.protection == crate::memory::Protection::READ_EXECUTE)?;
        let mut bytes = [0; 4];
        memory.fetch_code(target, &mut bytes).ok().filter(|fetched| fetched.len == 4 && !fetched.volatile)?;
        let [0x8b, modrm, 0x24, RET] = bytes else { return None };
        let register = Some(modrm >> 3).filter(|&register| modrm & 0xc7 == 4 && register != RSP)?;
        self.translation.sources.push(range);
        Some(register)
    }

    pub(super) fn indirect_jump(&mut self, instruction: &Instruction) -> Option<Flow> {
        self.settle_stack();
        self.mark();
        self.load_target(instruction)?;
        let pad = self.select_pad(Table::Jumps);
        self.out.jump_through(pad);
        Some(Flow::End)
    }

    pub(super) fn return_to_caller(&mut self, instruction: &Instruction) -> Flow {
        let popped =
            self.word() + if instruction.form.immediate == 0 { 0 } else { i32::from(instruction.immediate() as u16) };
        self.mark();
        let slot = self.stack_slot(0);
        self.out.load(self.width.is_64(), SCRATCH, slot);
        self.check_target(false);
        self.finish_transfer(RCX, popped);
        let pad = pad::return_entry(self.out, RCX, popped);
        self.out.op(false, 0xff, PUSH_FROM, pad);
        self.out.raw(&[RET]);
        Flow::End
    }

    /// Leaves the branch's target in the scratch register, and RCX saved.
    fn load_target(&mut self, instruction: &Instruction) -> Option<()> {
        let register = self.only_operand(instruction)?;
        if register != SCRATCH {
            self.out.load(self.width.is_64(), SCRATCH, Operand::Reg(register));
        }
        let named = (!instruction.has_memory()).then(|| Address::at(instruction.field(Field::Rm), 0));
        self.check_target(named.is_some_and(|target| self.bounds.is_confined(target)));
        Some(())
    }

    /// A target that is not canonical faults at the branch. Reading a byte there, which goes nowhere, leaves that
    /// case to the interpreter.
    fn check_target(&mut self, is_near: bool) {
        self.out.store(true, frame(slot!(saved)), RCX);
        self.mark_with(Loan::of(RCX));
        if self.width.is_64() && !is_near {
            self.out.load_unsigned(1, RCX, self.guest(Address::at(SCRATCH, 0)));
        }
    }

    fn select_pad(&mut self, table: Table) -> Operand {
        self.finish_transfer(RCX, 0);
        pad::select(self.out, self.arena, table)
    }

    /// Commits a transfer, once nothing in it can fault any more.
    fn finish_transfer(&mut self, spare: Reg, stack_change: i32) {
        self.stack_delta += stack_change;
        self.apply_stack_delta();
        self.settle_count_with(spare, 1);
    }

    pub(super) fn call_host(&mut self, instruction: &Instruction) -> Flow {
        let class = instruction.class;
        self.settle_count(1);
        if class == Class::HostCall {
            self.out.store_constant(false, frame(slot!(argument)), instruction.host_call_number() as i32);
        }
        let reason = if class == Class::HostCall { reason::HOST_CALL } else { reason::SYSTEM_CALL };
        self.leave(reason, instruction.next_ip());
        Flow::End
    }
}
