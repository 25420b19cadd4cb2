//! The translator's table of instruction forms, as Rust source.

use std::collections::HashMap;
use std::hash::Hash;

use crate::describe;
use crate::form::{Form, GROUP_SIZE, Shape, Space, place_in_group};
use crate::sample::{self, Sample};

/// Numbers distinct values in order of appearance.
#[derive(Default)]
struct Distinct<T> {
    values: Vec<T>,
    numbers: HashMap<T, u16>,
}

impl<T: Copy + Eq + Hash> Distinct<T> {
    fn number(&mut self, value: T) -> u16 {
        *self.numbers.entry(value).or_insert_with(|| {
            self.values.push(value);
            (self.values.len() - 1).try_into().expect("there are few distinct forms")
        })
    }
}

fn spaces() -> impl Iterator<Item = Space> {
    let all = (0..Space::COUNT as u8).map(Space::at);
    all.filter(|space| if space.vex { space.map != 0 } else { space.prefixes < Space::REP | Space::REPNE })
}

pub fn source() -> String {
    let (mut forms, mut groups) = (Distinct::default(), Distinct::default());
    let mut shape = |form: Form| {
        Shape(forms.number(form) * Shape::FORM + u16::from(form.modrm) * Shape::MODRM + u16::from(form.immediate))
    };
    let interpreted = [shape(Form::default()); GROUP_SIZE];
    let mut opcodes = vec![[groups.number(interpreted); 256]; Space::COUNT];
    for space in spaces() {
        for opcode in (0..=u8::MAX).filter(|&opcode| sample::is_opcode(space, opcode)) {
            let mut group = interpreted;
            for modrm in (0..8).flat_map(|reg| [reg << 3, 0xc0 | reg << 3]) {
                group[place_in_group(modrm)] = shape(describe::form(Sample { space, opcode, modrm }));
            }
            // Where ModRM decides that an instruction is interpreted, it has to count as a part of it.
            let modrm = group.iter().fold(0, |all, shape| all | shape.0 & Shape::MODRM);
            let group = group.map(|shape| Shape(shape.0 | modrm));
            opcodes[space.index()][usize::from(opcode)] = groups.number(group);
        }
    }
    let (forms, groups) = (forms.values, groups.values);
    format!(
        "static FORMS: [Form; {}] = {forms:?};\n\
         static GROUPS: [[Shape; GROUP_SIZE]; {}] = {groups:?};\n\
         static OPCODES: [[u16; 256]; Space::COUNT] = {opcodes:?};\n",
        forms.len(),
        groups.len()
    )
}
