//! The names that programmers wrote, from those that compilers emit.

use cpp_demangle::DemangleOptions;
use msvc_demangler::DemangleFlags;

/// The demanglers recurse, and can produce far more than they read.
const LONGEST_MANGLED: usize = 1024;

/// Undoes Rust's, the Itanium ABI's and Microsoft's mangling. Parameters and return types are left out.
pub fn demangle(name: &str) -> String {
    let rust = || rustc_demangle::try_demangle(name).ok().map(|name| format!("{name:#}"));
    let itanium = || {
        let options = DemangleOptions::new().no_params().no_return_type();
        cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(&options).ok()
    };
    let demangled = match name.as_bytes() {
        _ if name.len() > LONGEST_MANGLED => None,
        [b'?', ..] => msvc_demangler::demangle(name, DemangleFlags::NAME_ONLY).ok(),
        [b'_', b'Z' | b'R', ..] => rust().or_else(itanium),
        _ => None,
    };
    demangled.unwrap_or_else(|| name.to_owned())
}

/// Removes the leading underscore and the `@12` with which 32-bit Windows spells a C name's calling convention.
pub(super) fn undecorate(name: &[u8]) -> &[u8] {
    let [b'_' | b'@', name @ ..] = name else { return name };
    match name.iter().rposition(|&byte| byte == b'@') {
        Some(at) if name[at + 1..].iter().all(u8::is_ascii_digit) => &name[..at],
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_gives_the_qualified_name() {
        assert_eq!(demangle("_ZN5space3FooC2Ei"), "space::Foo::Foo");
        assert_eq!(demangle("_ZN5hello4main17h0123456789abcdefE"), "hello::main");
        assert_eq!(demangle("?run@Foo@space@@QEAAXH@Z"), "space::Foo::run");
        assert_eq!(demangle("f"), "f");
    }

    #[test]
    fn calling_conventions_are_removed() {
        assert_eq!(undecorate(b"_WinMain@16"), b"WinMain");
        assert_eq!(undecorate(b"@fast@8"), b"fast");
        assert_eq!(undecorate(b"___main"), b"__main");
        assert_eq!(undecorate(b"?f@@YAXXZ"), b"?f@@YAXXZ");
    }
}
