//! Paths as shlwapi and the `PathCch` functions take them apart: as text, with `\` the only separator.

const SEPARATOR: char = '\\';
const LITERAL_PREFIX: &str = r"\\?\";
const LITERAL_NETWORK_PREFIX: &str = r"\\?\UNC\";

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

fn strip_network_prefix(path: &str) -> Option<&str> {
    let (prefix, rest) = path.split_at_checked(LITERAL_NETWORK_PREFIX.len())?;
    prefix.eq_ignore_ascii_case(LITERAL_NETWORK_PREFIX).then_some(rest)
}

pub fn is_network(path: &str) -> bool {
    strip_network_prefix(path).is_some() || (path.starts_with(r"\\") && !path.starts_with(LITERAL_PREFIX))
}

pub fn is_relative(path: &str) -> bool {
    !path.starts_with(SEPARATOR) && path.chars().nth(1) != Some(':')
}

/// The drive or the server and share, with the separator after them; empty for a relative path.
pub fn root(path: &str) -> &str {
    let after_names = |rest: &str, count| rest.splitn(count + 1, SEPARATOR).nth(count).map_or(0, str::len);
    let rest = if is_network(path) {
        after_names(strip_network_prefix(path).unwrap_or(&path[2..]), 2)
    } else if let Some(rest) = path.strip_prefix(LITERAL_PREFIX) {
        after_names(rest, 1)
    } else {
        let rest = if has_drive(path) { &path[2..] } else { path };
        rest.strip_prefix(SEPARATOR).unwrap_or(rest).len()
    };
    &path[..path.len() - rest]
}

/// A share's root has no separator at its end.
pub fn bare_root(path: &str) -> &str {
    remove_separator(root(path))
}

pub fn is_root(path: &str) -> bool {
    !path.is_empty() && bare_root(path) == path && !path.ends_with(':')
}

/// Without `\\?\`, where the path means the same without it.
pub fn strip_prefix(path: &str) -> String {
    match (strip_network_prefix(path), path.strip_prefix(LITERAL_PREFIX)) {
        (Some(rest), _) => format!(r"\\{rest}"),
        (_, Some(rest)) if has_drive(rest) => rest.into(),
        _ => path.into(),
    }
}

/// With `\\?\`, which lifts the limit on length.
pub fn add_prefix(path: &str) -> String {
    if has_drive(path) { format!("{LITERAL_PREFIX}{path}") } else { path.into() }
}

/// Resolves `.` and `..`.
pub fn canonical(path: &str) -> String {
    let path = strip_prefix(path);
    let root = root(&path);
    let mut names = Vec::new();
    for name in path[root.len()..].split(SEPARATOR) {
        match name {
            "." => {}
            ".." => _ = names.pop(),
            name => names.push(name),
        }
    }
    let result = format!("{root}{}", names.join("\\"));
    let is_bare = result.is_empty() || (result.len() == 2 && has_drive(&result));
    if is_bare { result + "\\" } else { result }
}

pub fn add_separator(path: &str) -> String {
    if path.is_empty() || path.ends_with(SEPARATOR) { path.into() } else { format!("{path}\\") }
}

pub fn remove_separator(path: &str) -> &str {
    path.strip_suffix(SEPARATOR).filter(|_| root(path) != path || is_network(path)).unwrap_or(path)
}

/// `more` as seen from `folder`.
pub fn combine(folder: &str, more: &str) -> String {
    canonical(&match more.strip_prefix(SEPARATOR) {
        _ if more.is_empty() => folder.into(),
        Some(rest) if !rest.starts_with(SEPARATOR) => format!("{}\\{rest}", root(folder).trim_end_matches(SEPARATOR)),
        _ if is_relative(more) => add_separator(folder) + more,
        _ => more.into(),
    })
}

/// As [`combine`], but a single leading separator does not go back to the root.
pub fn append(folder: &str, more: &str) -> String {
    combine(folder, if more.starts_with(r"\\") { more } else { more.trim_start_matches(SEPARATOR) })
}

/// The last name, with the separator after it if the path ends in one.
pub fn file_name(path: &str) -> &str {
    let ends_name = |character| matches!(character, '\\' | '/' | ':');
    path.trim_end_matches(ends_name).rfind(ends_name).map_or(path, |at| &path[at + 1..])
}

/// From the last dot of the last name; empty if there is none, or a space follows it.
pub fn extension(path: &str) -> &str {
    path.rfind(['.', ' ', SEPARATOR]).map(|at| &path[at..]).filter(|tail| tail.starts_with('.')).unwrap_or("")
}

pub fn without_extension(path: &str) -> &str {
    &path[..path.len() - extension(path).len()]
}

/// Without the last name and the separator before it, but with all of the root.
pub fn parent(path: &str) -> &str {
    let root = root(path);
    let parent = &path[..path.rfind(SEPARATOR).unwrap_or(0).max(root.len())];
    if parent == root { remove_separator(parent) } else { parent }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn parts_are_parts_of_the_path(path in r"(\\\\\?\\|\\\\|C:)?(UNC|[\\/.: aé?]){0,12}", more in r"[\\.a:]{0,6}") {
            prop_assert!(path.starts_with(root(&path)) && path.starts_with(parent(&path)));
            prop_assert!(path.ends_with(file_name(&path)) && path.ends_with(extension(&path)));
            prop_assert!(!append(&path, &more).is_empty() && !combine(&path, &more).is_empty());
        }
    }
}
