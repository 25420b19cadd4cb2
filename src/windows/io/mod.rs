//! To come.

pub mod path;

pub const FAMILIES: &[super::api::Family] = &[];

pub struct Inheritance;

impl Inheritance {
    pub fn from_launch(_: &crate::machine::Launch) -> Self {
        Self
    }
}

pub fn set_up(_: &super::Process, _: Inheritance) -> super::api::Result<()> {
    Ok(())
}

pub fn current_directory(_: &super::Process) -> String {
    path::VIEW_ROOT.into()
}

pub fn read_name<C: super::api::Char>(thread: &super::Thread, name: super::api::Str<C>) -> super::api::Result<String> {
    Ok(path::from_units(&name.wide(thread)?))
}
