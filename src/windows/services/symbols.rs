//! dbghelp, without a symbol engine. Crash handlers and backtraces go on with bare addresses when it declines.

use msvc_demangler::DemangleFlags;
use zerocopy::IntoBytes;

use super::{allocate, declined};
use crate::memory::{Ptr, Word};
use crate::windows::Thread;
use crate::windows::api::{Char, Family, Result, Str, Success, exports};
use crate::windows::codes::Error;
use crate::windows::text::{Buffer, wide};

const DBGHELP: &[&str] = &["dbghelp"];
const NO_SYMBOLS: &str = "always fails: there is no symbol engine";

pub const FAMILY: Family = exports! { stdcall in DBGHELP:
    ImagehlpApiVersion = version;
    SymGetOptions = get_options;
    SymSetOptions = set_options;
    SymGetModuleBase64 = module_base;
    UnDecorateSymbolName / UnDecorateSymbolNameW = undecorate, partial("gives the whole declaration or only the name");
    SymCleanup | SymRefreshModuleList = with_1, partial(NO_SYMBOLS);
    SymSetSearchPath | SymSetSearchPathW = with_2, partial(NO_SYMBOLS);
    SymInitialize | SymInitializeW | SymGetSearchPath | SymGetSearchPathW = with_3, partial(NO_SYMBOLS);
    EnumerateLoadedModules64 | EnumerateLoadedModulesEx | EnumerateLoadedModulesW64 = with_3, partial(NO_SYMBOLS);
    MiniDumpWriteDump = write_dump, partial("always fails");
    StackWalk64 = walk, partial("finds no frames");
    StackWalkEx = walk_with_flags, partial("finds no frames");
    SymAddrIncludeInlineTrace | SymFunctionTableAccess64 = about_address, partial(NO_SYMBOLS);
    SymGetModuleInfo64 | SymGetModuleInfoW64 = module_at, partial(NO_SYMBOLS);
    SymFromAddr | SymFromAddrW | SymGetSymFromAddr64 | SymGetLineFromAddr64 | SymGetLineFromAddrW64 = symbol_at, partial(NO_SYMBOLS);
    SymFromInlineContextW = inline_symbol_at, partial(NO_SYMBOLS);
    SymGetLineFromInlineContextW = inline_line_at, partial(NO_SYMBOLS);
};

declined! {
    with_1(Word) -> Success = Error::NOT_SUPPORTED;
    with_2(Word, Word) -> Success = Error::NOT_SUPPORTED;
    with_3(Word, Word, Word) -> Success = Error::NOT_SUPPORTED;
    write_dump(Word, u32, Word, u32, Ptr, Ptr, Ptr) -> Success = Error::NOT_SUPPORTED;
    walk(u32, Word, Word, Ptr, Ptr, Ptr, Ptr, Ptr, Ptr) -> Success = Error::NOT_SUPPORTED;
    walk_with_flags(u32, Word, Word, Ptr, Ptr, Ptr, Ptr, Ptr, Ptr, u32) -> Success = Error::NOT_SUPPORTED;
    about_address(Word, u64) -> Word = Error::MOD_NOT_FOUND;
    module_at(Word, u64, Ptr) -> Success = Error::MOD_NOT_FOUND;
    symbol_at(Word, u64, Ptr, Ptr) -> Success = Error::MOD_NOT_FOUND;
    inline_symbol_at(Word, u64, u32, Ptr, Ptr) -> Success = Error::MOD_NOT_FOUND;
    inline_line_at(Word, u64, u32, u64, Ptr, Ptr) -> Success = Error::MOD_NOT_FOUND;
}

#[derive(Default)]
struct Options(parking_lot::Mutex<u32>);

fn version(thread: &mut Thread) -> Result<Ptr> {
    const VERSION: [u16; 4] = [4, 0, 5, 0];
    let block = thread.process.state_or(|| Version(allocate(thread, VERSION.as_bytes()).ok()));
    Ok(block.0.ok_or(Error::NOT_ENOUGH_MEMORY)?)
}

struct Version(Option<Ptr>);

fn get_options(thread: &mut Thread) -> Result<u32> {
    Ok(*thread.process.state::<Options>().0.lock())
}

fn set_options(thread: &mut Thread, options: u32) -> Result<u32> {
    *thread.process.state::<Options>().0.lock() = options;
    Ok(options)
}

fn module_base(thread: &mut Thread, _process: Word, address: u64) -> Result<u64> {
    Ok(thread.machine.module_at(address).ok_or(Error::MOD_NOT_FOUND)?.base)
}

/// A name that is not decorated comes back as it is.
fn undecorate<C: Char>(thread: &mut Thread, name: Str<C>, buffer: Ptr<C>, capacity: u32, flags: u32) -> Result<u32> {
    const NAME_ONLY: u32 = 0x1000;
    /// The parser recurses for each level of nesting.
    const LONGEST: usize = 512;
    let name = name.string(thread)?;
    let style = if flags & NAME_ONLY != 0 { DemangleFlags::NAME_ONLY } else { DemangleFlags::COMPLETE };
    let plain = (name.len() <= LONGEST).then(|| msvc_demangler::demangle(&name, style).ok()).flatten();
    Ok(Buffer(buffer, capacity).write_truncated(thread, &wide(&plain.unwrap_or(name)))?.0)
}
