//! Taking a path apart and putting it together, for `_splitpath` and `_makepath`.

use super::unit::{Unit, is_separator};

/// The drive with its colon, the folder with its last separator, the name, and the extension with its dot.
pub fn split<U: Unit>(path: &[U]) -> [&[U]; 4] {
    let (drive, rest) = path.split_at(if path.get(1).is_some_and(|unit| unit.is(b':')) { 2 } else { 0 });
    let (folder, file) = rest.split_at(rest.iter().rposition(|&unit| is_separator(unit)).map_or(0, |last| last + 1));
    let (name, extension) = file.split_at(file.iter().rposition(|unit| unit.is(b'.')).unwrap_or(file.len()));
    [drive, folder, name, extension]
}

/// The reverse of [`split`]. It supplies a missing colon, separator or dot.
pub fn join<U: Unit>([drive, folder, name, extension]: [&[U]; 4]) -> Vec<U> {
    let mut path = drive.first().map_or(Vec::new(), |&letter| vec![letter, b':'.into()]);
    path.extend(folder);
    path.extend(folder.last().filter(|&&last| !is_separator(last)).map(|_| U::from(b'\\')));
    path.extend(name);
    path.extend(extension.first().filter(|first| !first.is(b'.')).map(|_| U::from(b'.')));
    path.extend(extension);
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn joining_undoes_splitting(path in r"[a:./\\]{0,12}") {
            proptest::prop_assert_eq!(join(split(path.as_bytes())), path.as_bytes());
        }
    }
}
