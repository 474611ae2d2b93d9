//! Paths as contracts write them. Everything here is lexical; nothing looks at a disk.

/// One entry of a write or read scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry<'a> {
    /// A file, or a folder if it turns out to exist as one.
    Path(&'a str),
    /// Written with a trailing `/` or `/**`.
    Folder(&'a str),
    /// `pattern` is relative to `folder`, the part before the first segment with a wildcard.
    Glob { folder: &'a str, pattern: &'a str },
}

impl<'a> Entry<'a> {
    pub fn parse(text: &'a str) -> Self {
        let Some(wildcard) = first_wildcard(text) else {
            return match text.strip_suffix('/') {
                Some("") => Self::Folder("/"),
                Some(folder) => Self::Folder(folder),
                None => Self::Path(text),
            };
        };
        let (folder, pattern) = match text[..wildcard].rfind('/') {
            Some(0) => ("/", &text[1..]),
            Some(slash) => (&text[..slash], &text[slash + 1..]),
            None => ("", text),
        };
        match pattern {
            "**" | "**/" | "**/*" => Self::Folder(folder),
            _ => Self::Glob { folder, pattern },
        }
    }

    /// The file or folder that has to be granted for the entry to be usable.
    pub fn base(self) -> &'a str {
        match self {
            Self::Path(base) | Self::Folder(base) | Self::Glob { folder: base, .. } => base,
        }
    }
}

/// Only `*` and `?` make a glob: brackets and braces are common in real file names, such as
/// `app/[id]/page.tsx`, and in tokens.
fn first_wildcard(text: &str) -> Option<usize> {
    text.find(['*', '?'])
}

/// One spelling for each path: without a leading `{{RUN}}/`, `.` segments, repeated or trailing
/// slashes, and with `..` applied where it can be. The run folder itself is the empty string.
pub fn normalize(path: &str) -> String {
    let in_run = crate::token::placeholders(path)
        .next()
        .filter(|(range, name)| range.start == 0 && *name == "RUN")
        .map(|(range, _)| &path[range.end..])
        .filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let absolute = path.starts_with('/');
    let mut segments = Vec::new();
    for segment in in_run.unwrap_or(path).split('/') {
        match (segment, segments.last()) {
            ("" | ".", _) => {}
            ("..", None) if absolute => {}
            ("..", Some(&last)) if last != ".." && !str::contains(last, "{{") => {
                segments.pop();
            }
            _ => segments.push(segment),
        }
    }
    let joined = segments.join("/");
    if absolute { format!("/{joined}") } else { joined }
}

/// `path` under the absolute folder `base`, unless it is absolute itself, normalized.
pub fn absolute(base: &str, path: &str) -> String {
    if path.starts_with('/') { normalize(path) } else { normalize(&format!("{base}/{path}")) }
}

/// The rest of the normalized `path` below `folder`, which is empty when the two are equal.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    if folder.is_empty() {
        let elsewhere = path.starts_with('/') || path.starts_with("{{WORKSPACE}}");
        return (!elsewhere).then_some(path);
    }
    match path.strip_prefix(folder.trim_end_matches('/'))? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}

/// Whether the normalized `path` is `folder` or lies below it.
pub fn contains(folder: &str, path: &str) -> bool {
    below(folder, path).is_some()
}

/// The normalized `path` and then each folder above it, ending with the run folder or `/`.
pub fn with_parents(path: &str) -> impl Iterator<Item = &str> {
    let parents = path.rmatch_indices('/').map(|(slash, _)| &path[..slash.max(1)]);
    let run_folder = (!path.is_empty() && contains("", path)).then_some("");
    [path].into_iter().chain(parents).chain(run_folder)
}

pub fn overlap(a: &str, b: &str) -> bool {
    contains(a, b) || contains(b, a)
}

/// Whether an editor or a file browser made the file by itself, so that it is nobody's input.
pub fn is_litter(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_swap = name.starts_with('.') && [".swp", ".swo"].iter().any(|it| name.ends_with(it));
    let is_autosave = name.starts_with(".#") || (name.starts_with('#') && name.ends_with('#'));
    is_swap || is_autosave || name.ends_with('~') || name == ".DS_Store"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_told_apart() {
        assert_eq!(Entry::parse("app/[id]/a.tsx"), Entry::Path("app/[id]/a.tsx"));
        assert_eq!(Entry::parse("out/"), Entry::Folder("out"));
        assert_eq!(Entry::parse("out/**"), Entry::Folder("out"));
        assert_eq!(Entry::parse("**"), Entry::Folder(""));
        assert_eq!(Entry::parse("a/b*/*.md"), Entry::Glob { folder: "a", pattern: "b*/*.md" });
    }

    #[test]
    fn spellings_of_one_path_agree() {
        for spelling in ["{{RUN}}/a/b", "{{ RUN }}//a/./b/", "./a/c/../b"] {
            assert_eq!(normalize(spelling), "a/b");
        }
        assert_eq!(normalize("{{RUN}}"), "");
        assert_eq!(normalize("{{WORKSPACE}}/../x"), "{{WORKSPACE}}/../x");
        assert_eq!(absolute("/run/one", "../../../etc"), "/etc");
    }

    #[test]
    fn containment_goes_by_whole_segments() {
        assert!(contains("a", "a/b.md") && contains("a", "a") && contains("/", "/a"));
        assert!(!contains("a", "ab/c"));
        assert!(contains("", "a") && !contains("", "{{WORKSPACE}}/a") && !contains("", "/a"));
    }
}
