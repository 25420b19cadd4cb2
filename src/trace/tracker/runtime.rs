//! Which C runtime a program has, and the stages of its work, from what it is seen to do.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use memchr::memmem;

use super::tables::Kind;
use super::{Here, Watch};
use crate::cpu::{Cpu, reg};
use crate::image::{Elf, Image, Pe};
use crate::symbols::code::fixed_address;
use crate::symbols::go::is_go;
use crate::trace::Phase;
use crate::trace::record::Record;

pub(super) const FLUSH: &str = "final flush";
const COOKIE: &str = "security cookie";
const HEAP: &str = "heap";

/// The stage that a call of each function or system call shows.
const STAGES: [(&str, &[&str]); 10] = [
    (HEAP, &["HeapCreate", "GetProcessHeap", "brk"]),
    ("per-thread data", &["FlsAlloc", "TlsAlloc", "arch_prctl", "set_thread_area"]),
    ("I/O", &["GetStdHandle"]),
    ("command line", &["GetCommandLineA", "GetCommandLineW", "_configure_narrow_argv", "_configure_wide_argv"]),
    ("command line and environment", &["__getmainargs", "__wgetmainargs"]),
    (
        "environment",
        &[
            "GetEnvironmentStringsW",
            "GetEnvironmentStrings",
            "_initialize_narrow_environment",
            "_initialize_wide_environment",
        ],
    ),
    ("code page", &["GetACP"]),
    ("application type", &["__set_app_type", "_set_app_type"]),
    ("last-chance exception filter", &["SetUnhandledExceptionFilter"]),
    ("relocated data made read-only", &["mprotect"]),
];

/// What the start-up code has given away.
#[derive(Default)]
pub(super) struct Evidence {
    /// It ran tables as `_initterm` does.
    pub tables: bool,
    /// It ran GNU ld's list of constructors.
    pub gnu_lists: bool,
    /// The address of the program's security cookie, once that has been looked up.
    cookie: Option<Option<u64>>,
    stages: Vec<&'static str>,
}

/// The name of the Linux system call that `instruction` is about to make.
pub(super) fn system_call(instruction: &Instruction, cpu: &Cpu) -> Option<&'static str> {
    const VECTOR_32: u8 = 0x80;
    let number = cpu.gpr[reg::RAX] as usize;
    match instruction.mnemonic() {
        Mnemonic::Syscall => syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
        Mnemonic::Int if instruction.immediate8() == VECTOR_32 => {
            syscalls::x86::Sysno::new(number).map(|call| call.name())
        }
        _ => None,
    }
}

impl Watch<'_> {
    /// Each stage is reported once.
    pub(super) fn stage(&mut self, name: &'static str, evidence: &str) {
        if !self.process.evidence.stages.contains(&name) {
            self.process.evidence.stages.push(name);
            self.records.push(Record::Stage { name, evidence: evidence.into() });
        }
    }

    /// A system function has been called by the runtime, or from within a function that a table lists.
    pub(super) fn note_function(&mut self, function: &str, within: Option<Kind>) {
        if self.phase() >= Phase::Main {
            if within == Some(Kind::Terminator) && function.starts_with("Write") {
                self.stage(FLUSH, function);
            }
            return;
        }
        // A constructor is the program's own, unless it calls the runtime's internal functions.
        let by_runtime = within != Some(Kind::Constructor) || function.starts_with('_');
        let stage = STAGES.iter().find(|(_, functions)| functions.contains(&function));
        if let Some((stage, _)) = stage.filter(|_| by_runtime && self.phase() >= Phase::CrtInit) {
            self.stage(stage, function);
        }
    }

    /// The runtime is about to execute `instruction` on its way to `main`.
    pub(super) fn note_stage(&mut self, instruction: &Instruction, here: Here) {
        if let Some(name) = system_call(instruction, here.cpu) {
            self.note_function(name, None);
        } else if let Some(address) = fixed_address(instruction)
            && Some(address) == self.security_cookie()
        {
            self.enter(Phase::CrtInit, here.cpu.rip);
            self.stage(COOKIE, &format!("at {address:#x}"));
        } else if !self.is_windows() && stores_stack_guard(instruction) && self.phase() >= Phase::CrtInit {
            self.stage(COOKIE, "in the thread control block");
        }
    }

    fn security_cookie(&mut self) -> Option<u64> {
        let program = self.process.program.as_ref()?;
        *self.process.evidence.cookie.get_or_insert_with(|| {
            let Image::Pe(pe) = &program.image else { return None };
            let address = program.base.wrapping_add(pe.directory(crate::image::pe::Directory::LoadConfig)?.start);
            let config: crate::image::pe::LoadConfig = crate::memory::Ptr::new(address).read(self.peek.0).ok()?;
            Some(config.security_cookie.address())
        })
    }

    /// `main` is the name of the function that the runtime calls, if that is known.
    pub(super) fn runtime(&self, main: Option<&str>) -> Record {
        let Some(program) = &self.process.program else { return Record::Runtime { name: None, entry: None } };
        let symbol = program.entry.and_then(|entry| self.symbols.name_at(program, entry));
        let (name, usual_entry) = match &program.image {
            _ if is_go(program) => (Some("Go".into()), None),
            Image::Elf(elf) => (elf_runtime(elf), Some("_start".into())),
            // MinGW's entry point does not follow from `main`'s signature.
            Image::Pe(pe) => {
                let entry = main.filter(|_| !self.process.evidence.gnu_lists).map(|main| format!("{main}CRTStartup"));
                (self.pe_runtime(pe), entry)
            }
        };
        Record::Runtime { entry: symbol.or(usual_entry.filter(|_| name.is_some())), name }
    }

    fn pe_runtime(&self, pe: &Pe) -> Option<String> {
        let evidence = &self.process.evidence;
        let has_initterm = |library: &crate::image::pe::ImportedLibrary| {
            library.imports.iter().any(|import| import.symbol.to_string().starts_with("_initterm"))
        };
        let library =
            pe.imports().ok()?.into_iter().find(has_initterm).map(|library| library.name.to_ascii_lowercase());
        let library = library.map(|name| if name.starts_with("api-ms-") { "ucrtbase.dll".into() } else { name });
        match library {
            Some(library) if evidence.gnu_lists => Some(format!("MinGW on {library}")),
            _ if !evidence.tables => None,
            Some(library) => Some(format!("Microsoft C, dynamic on {library}")),
            None => Some(format!("Microsoft C{}, static", visual_studio_of(pe))),
        }
    }
}

/// From the major version of the linker, which is the third byte of the optional header.
fn visual_studio_of(pe: &Pe) -> &'static str {
    let optional_header = pe.header_offset as usize + size_of::<u32>() + size_of::<object::pe::ImageFileHeader>();
    match pe.data().get(optional_header + std::mem::offset_of!(object::pe::ImageOptionalHeader32, major_linker_version))
    {
        Some(9) => " 2008",
        Some(10) => " 2010",
        Some(11) => " 2012",
        Some(12) => " 2013",
        Some(14) => " 2015 or later",
        _ => "",
    }
}

/// By how `_start` takes the arguments from the stack: glibc pops `argc`, and musl passes the stack pointer on.
fn elf_runtime(elf: &Elf) -> Option<String> {
    const REACH: usize = 12;
    let signatures: [(&str, &[u8]); 2] = elf.width.pick(
        [("glibc", b"\x31\xed\x5e\x89\xe1"), ("musl", b"\x31\xed\x89\xe0")],
        [("glibc", b"\x31\xed\x49\x89\xd1\x5e"), ("musl", b"\x31\xed\x48\x89\xe7")],
    );
    let start = elf.data().get(elf.file_offset(elf.entry)? as usize..)?.get(..REACH)?;
    let (name, _) = signatures.into_iter().find(|(_, signature)| memmem::find(start, signature).is_some())?;
    Some(format!("{name}, {}", if elf.interpreter.is_some() { "dynamic" } else { "static" }))
}

/// The ABI fixes where in the thread control block compilers look for the value that guards return addresses.
fn stores_stack_guard(instruction: &Instruction) -> bool {
    let place = (instruction.segment_prefix(), instruction.memory_displacement64());
    instruction.op0_kind() == OpKind::Memory && matches!(place, (Register::FS, 0x28) | (Register::GS, 0x14))
}
