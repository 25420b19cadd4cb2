//! What gdb is told about the processor and the process, in its own formats.

use std::fmt::Write;

use crate::debug::registers::{self, FLAGS, Register, Slot};
use crate::debug::{Debugger, View};
use crate::memory::{PAGE_SIZE, Width};

const VECTOR_TYPE: &str = concat!(
    r#"<vector id="v4f" type="ieee_single" count="4"/><vector id="v2d" type="ieee_double" count="2"/>"#,
    r#"<vector id="v16i8" type="int8" count="16"/><vector id="v8i16" type="int16" count="8"/>"#,
    r#"<vector id="v4i32" type="int32" count="4"/><vector id="v2i64" type="int64" count="2"/>"#,
    r#"<union id="vec128"><field name="v4_float" type="v4f"/><field name="v2_double" type="v2d"/>"#,
    r#"<field name="v16_int8" type="v16i8"/><field name="v8_int16" type="v8i16"/><field name="v4_int32" type="v4i32"/>"#,
    r#"<field name="v2_int64" type="v2i64"/><field name="uint128" type="uint128"/></union>"#,
);

/// The registers in the order of the `g` packet, under the names of gdb's features.
pub fn features(width: Width, is_windows: bool) -> Vec<(&'static str, Vec<Register>)> {
    let core = [registers::general(width), registers::selectors(), registers::x87()].concat();
    let mut features = vec![("core", core), ("sse", registers::sse(width))];
    if !is_windows {
        // gdb does not follow Linux's shared libraries without this one.
        let name = width.pick("orig_eax", "orig_rax").into();
        features.push(("linux", vec![Register { name, bytes: width.bytes() as usize, slot: Slot::Unmodelled }]));
    }
    // gdb 13 fails an assertion if a 32-bit Linux target has these.
    features.extend(width.is_64().then(|| ("segments", registers::bases(width))));
    features.push(("avx", registers::avx(width)));
    features
}

fn type_of(register: &Register) -> &'static str {
    use crate::cpu::reg::{RBP, RSP};
    match register.slot {
        Slot::General(RSP | RBP) => "data_ptr",
        Slot::InstructionPointer => "code_ptr",
        Slot::Flags => "i386_eflags",
        Slot::X87(_) => "i387_ext",
        Slot::Vector { high: false, .. } => "vec128",
        Slot::Vector { high: true, .. } => "uint128",
        _ => "int",
    }
}

pub fn target(width: Width, is_windows: bool) -> String {
    let (architecture, system) = (width.pick("i386", "i386:x86-64"), if is_windows { "Windows" } else { "GNU/Linux" });
    let mut xml = format!("<target><architecture>{architecture}</architecture><osabi>{system}</osabi>");
    let flag = |(name, bit): (&str, u64)| format!(r#"<field name="{name}" start="{0}" end="{0}"/>"#, bit.ilog2());
    let flags = format!(r#"<flags id="i386_eflags" size="4">{}</flags>"#, FLAGS.map(flag).concat());
    for (feature, registers) in features(width, is_windows) {
        let types = [("core", flags.as_str()), ("sse", VECTOR_TYPE)].into_iter().find(|&(owner, _)| owner == feature);
        let _ = write!(xml, r#"<feature name="org.gnu.gdb.i386.{feature}">{}"#, types.unwrap_or_default().1);
        for register in &registers {
            let (name, bits, kind) = (&register.name, 8 * register.bytes, type_of(register));
            let _ = write!(xml, r#"<reg name="{name}" bitsize="{bits}" type="{kind}"/>"#);
        }
        xml += "</feature>";
    }
    xml + "</target>"
}

/// The DLLs that have files. gdb wants the address of the page after each one's headers.
pub fn libraries(debugger: &Debugger) -> String {
    let mut xml = String::from("<library-list>");
    for module in debugger.view().modules.iter().skip(1).filter(|module| !module.built_in) {
        let path = debugger.world.files.host_path(&module.path).unwrap_or_else(|| module.path.clone());
        let name = path.to_string_lossy().replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
        let _ = write!(xml, r#"<library name="{name}"><segment address="{:#x}"/></library>"#, module.base + PAGE_SIZE);
    }
    xml + "</library-list>"
}

/// The bytes of the auxiliary vector, from the stack of a Linux process that is at its first instruction.
pub fn auxiliary_vector(view: &View) -> Vec<u8> {
    let (size, top) = (view.word_size(), view.cpu().map_or(0, |cpu| cpu.stack_pointer()));
    let mut words = (top..).step_by(size).skip(1).map_while(|address| view.word(address).ok());
    // The arguments and the environment come first.
    words.by_ref().filter(|&word| word == 0).nth(1);
    let pairs = std::iter::from_fn(|| Some([words.next()?, words.next()?])).take_while(|&[kind, _]| kind != 0);
    pairs.chain([[0, 0]]).flatten().flat_map(|word| word.to_le_bytes().into_iter().take(size)).collect()
}
