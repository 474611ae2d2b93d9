//! Rewrites a JavaScript pattern for `fancy-regex`, which reads much of the same text differently.
//!
//! Every literal is written as a code point and every class is spelt out, so nothing in the result
//! has a meaning that only the library knows.

const DIGIT: &str = "0-9";
const WORD: &str = "0-9A-Za-z_";
const SPACE: &str =
    r"\t-\r\x{20}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}";
const LINE_END: &str = r"\n\r\x{2028}\x{2029}";
const EVERYTHING: &str = r"\x{0}-\x{10ffff}";

pub struct Translated {
    pub source: String,
    pub seeks_carriage_return: bool,
}

pub fn translate(js: &str) -> Result<Translated, String> {
    // `\2` is a back-reference only if there are two groups, and they may come after it.
    let groups = Translator::new(js, None).run()?.captures;
    let done = Translator::new(js, Some(groups)).run()?;
    Ok(Translated { source: done.out, seeks_carriage_return: done.seeks_carriage_return })
}

/// A translation that has a `\b`, written for the `regex` crate. That refuses one with any other
/// look-around, or with a reference.
pub fn with_plain_boundaries(source: &str) -> Option<String> {
    let spelt_out = boundary('!', '=');
    source.contains(&spelt_out).then(|| source.replace(&spelt_out, r"(?-u:\b)"))
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    /// The name, if any, of each capturing group so far.
    captures: Vec<Option<&'a str>>,
    /// The same for the whole pattern, on the second pass.
    all_captures: Option<Vec<Option<&'a str>>>,
    open: Vec<Group>,
    flags: Flags,
    seeks_carriage_return: bool,
}

struct Group {
    outer_flags: Flags,
    /// Where its content starts in the translation.
    content: usize,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    multiline: bool,
    dot_all: bool,
}

enum Member {
    Char(char),
    /// A bracketed class.
    Set(String),
}

impl<'a> Translator<'a> {
    fn new(rest: &'a str, all_captures: Option<Vec<Option<&'a str>>>) -> Self {
        Self {
            rest,
            out: String::new(),
            captures: Vec::new(),
            all_captures,
            open: Vec::new(),
            flags: Flags::default(),
            seeks_carriage_return: false,
        }
    }

    fn run(mut self) -> Result<Self, String> {
        let mut repeatable = false;
        loop {
            if let Some(quantifier) = self.quantifier()? {
                if !std::mem::take(&mut repeatable) {
                    return Err(format!(
                        "`{quantifier}` has nothing to repeat; escape it with `\\`"
                    ));
                }
                self.out += quantifier;
            } else if let Some(c) = self.next() {
                repeatable = self.term(c)?;
            } else if self.open.is_empty() {
                return Ok(self);
            } else {
                return Err("a `(` is never closed".into());
            }
        }
    }

    /// Translates what starts with `c`, and says whether a quantifier may follow it.
    fn term(&mut self, c: char) -> Result<bool, String> {
        let (text, repeatable) = match c {
            '^' | '$' if self.flags.multiline => (format!("(?m:{c})"), false),
            '^' | '$' | '|' => (c.into(), false),
            '.' if self.flags.dot_all => (format!("[{EVERYTHING}]"), true),
            '.' => (format!("[^{LINE_END}]"), true),
            '[' => (self.class()?, true),
            '(' => (self.open_group()?, false),
            ')' => (self.close_group()?, true),
            '\\' if self.eat("b") => (boundary('!', '='), false),
            '\\' if self.eat("B") => (boundary('=', '!'), false),
            '\\' if let Some(group) = self.back_reference()? => {
                // A reference to a group that took no part matches the empty text.
                (format!("(?:(?({group})\\k<{group}>))"), true)
            }
            _ => {
                let member = self.member(c)?;
                self.seeks_carriage_return |= matches!(member, Member::Char('\r'));
                (member.written(), true)
            }
        };
        self.out += &text;
        Ok(repeatable)
    }

    /// A brace that does not start `{n}`, `{n,}` or `{n,m}` is an ordinary character.
    fn quantifier(&mut self) -> Result<Option<&'a str>, String> {
        let start = self.rest;
        if self.eat("{") {
            let least = self.take_while(|c| c.is_ascii_digit());
            let most = if self.eat(",") { self.take_while(|c| c.is_ascii_digit()) } else { least };
            if least.is_empty() || !self.eat("}") {
                self.rest = start;
                return Ok(None);
            }
            let count = |digits: &str| digits.parse().unwrap_or(u64::MAX);
            if count(least) > count(most) {
                return Err(format!("the numbers in `{{{least},{most}}}` are out of order"));
            }
        } else if !(self.eat("*") || self.eat("+") || self.eat("?")) {
            return Ok(None);
        }
        self.eat("?");
        Ok(Some(&start[..start.len() - self.rest.len()]))
    }

    fn open_group(&mut self) -> Result<String, String> {
        let outer_flags = self.flags;
        let looks = ["?=", "?!", "?<=", "?<!"];
        let opening = if let Some(kind) = looks.into_iter().find(|kind| self.eat(kind)) {
            format!("({kind}")
        } else if self.eat("?<") {
            let name = self.group_name()?;
            self.captures.push(Some(name));
            "(".into()
        } else if self.eat("?") {
            self.modifiers()?
        } else {
            self.captures.push(None);
            "(".into()
        };
        self.open.push(Group { outer_flags, content: self.out.len() + opening.len() });
        Ok(opening)
    }

    fn close_group(&mut self) -> Result<String, String> {
        let group = self.open.pop().ok_or("a `)` closes nothing; escape it with `\\`")?;
        self.flags = group.outer_flags;
        // The library refuses to repeat an empty group.
        Ok(if self.out.len() == group.content { "a{0})" } else { ")" }.into())
    }

    /// `(?:`, or the same with flags to turn on and off, such as `(?i-s:`.
    fn modifiers(&mut self) -> Result<String, String> {
        let modifiers = self.take_while(|c| "ims-".contains(c));
        if !self.eat(":") {
            return Err("JavaScript has no such `(?` group; flags are written `(?i:…)`".into());
        }
        let (on, off) = modifiers.split_once('-').unwrap_or((modifiers, ""));
        let setting = |flag| (modifiers.contains(flag)).then_some(!off.contains(flag));
        self.flags.multiline = setting('m').unwrap_or(self.flags.multiline);
        self.flags.dot_all = setting('s').unwrap_or(self.flags.dot_all);
        let case = [(on, "i"), (off, "-i")].into_iter().find(|(flags, _)| flags.contains('i'));
        Ok(format!("(?{}:", case.map_or("", |(_, written)| written)))
    }

    fn group_name(&mut self) -> Result<&'a str, String> {
        let name = self.take_while(|c| c.is_alphanumeric() || c == '_' || c == '$');
        if name.is_empty() || !self.eat(">") {
            return Err("a group's name is written `<name>`".into());
        }
        Ok(name)
    }

    /// The number of the group that the escape refers to, if it is a reference.
    fn back_reference(&mut self) -> Result<Option<usize>, String> {
        let start = self.rest;
        let groups = self.all_captures.as_deref().unwrap_or_default();
        let (count, any_named) = (groups.len(), groups.iter().any(Option::is_some));
        if any_named && self.eat("k<") {
            let name = self.group_name()?;
            let index = self.all_captures.iter().flatten().position(|it| *it == Some(name));
            return Ok(Some(1 + index.ok_or_else(|| format!("no group is named `{name}`"))?));
        }
        let digits = self.take_while(|c| c.is_ascii_digit());
        let number = digits.parse().ok().filter(|n| *n <= count && !digits.starts_with('0'));
        if number.is_none() {
            self.rest = start;
        }
        Ok(number)
    }

    fn class(&mut self) -> Result<String, String> {
        let negated = self.eat("^");
        let mut members = String::new();
        while !self.eat("]") {
            let first = self.class_member()?;
            self.seeks_carriage_return |= !negated && matches!(first, Member::Char('\r'));
            members += &first.written();
            if !self.rest.starts_with("-]") && self.eat("-") {
                let last = self.class_member()?;
                members += match (&first, &last) {
                    (Member::Char(from), Member::Char(to)) if from > to => {
                        return Err(format!("the range `{from}-{to}` is out of order"));
                    }
                    (Member::Char(_), Member::Char(_)) => "-",
                    (Member::Set(_), _) | (_, Member::Set(_)) => r"\x{2d}",
                };
                members += &last.written();
            }
        }
        Ok(match (members.is_empty(), negated) {
            (true, true) => format!("[{EVERYTHING}]"),
            (true, false) => format!("[^{EVERYTHING}]"),
            (false, true) => format!("[^{members}]"),
            (false, false) => format!("[{members}]"),
        })
    }

    fn class_member(&mut self) -> Result<Member, String> {
        let c = self.next().ok_or("a `[` is never closed")?;
        self.member(c)
    }

    /// The character or the shorthand class that starts with `c`.
    fn member(&mut self, c: char) -> Result<Member, String> {
        if c != '\\' {
            return Ok(Member::Char(c));
        }
        let escaped = self.next().ok_or("the pattern ends with a lone `\\`")?;
        let set = |members| {
            let negation = if escaped.is_ascii_uppercase() { "^" } else { "" };
            Ok(Member::Set(format!("[{negation}{members}]")))
        };
        Ok(Member::Char(match escaped {
            'd' | 'D' => return set(DIGIT),
            'w' | 'W' => return set(WORD),
            's' | 'S' => return set(SPACE),
            'b' => '\u{8}',
            't' => '\t',
            'n' => '\n',
            'v' => '\u{b}',
            'f' => '\u{c}',
            'r' => '\r',
            'c' if let Some(letter) = self.rest.bytes().next().filter(u8::is_ascii_alphabetic) => {
                self.next();
                char::from(letter % 32)
            }
            'x' if let Some(code) = self.hex(2) => char::from(code as u8),
            'u' if let Some(unit) = self.hex(4) => self.code_point(unit)?,
            '0'..='7' => self.octal(escaped as u8 - b'0'),
            other => other,
        }))
    }

    fn code_point(&mut self, unit: u16) -> Result<char, String> {
        let is_high = (0xd800..0xdc00).contains(&unit);
        let low = if is_high && self.eat("\\u") { self.hex(4) } else { None };
        let decoded = char::decode_utf16([unit].into_iter().chain(low)).next().and_then(Result::ok);
        decoded.ok_or_else(|| format!("`\\u{unit:X}` is half a character; write the whole of it"))
    }

    /// Up to three digits, as long as they fit in a byte.
    fn octal(&mut self, first: u8) -> char {
        let mut code = first;
        for _ in 0..2 {
            let Some(digit @ b'0'..=b'7') = self.rest.bytes().next() else { break };
            let Some(shifted) = code.checked_mul(8) else { break };
            code = shifted + (digit - b'0');
            self.next();
        }
        char::from(code)
    }

    fn hex(&mut self, length: usize) -> Option<u16> {
        let digits =
            self.rest.get(..length).filter(|it| it.chars().all(|c| c.is_ascii_hexdigit()))?;
        self.rest = &self.rest[length..];
        u16::from_str_radix(digits, 16).ok()
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }
}

impl Member {
    fn written(&self) -> String {
        match self {
            Self::Char(c) if c.is_ascii_alphabetic() => c.to_string(),
            Self::Char(c) => format!("\\x{{{:x}}}", u32::from(*c)),
            Self::Set(class) => class.clone(),
        }
    }
}

/// `\b` or `\B` over ASCII words: what must (`=`) or must not (`!`) follow a word character, and
/// what follows any other.
fn boundary(after_word: char, after_other: char) -> String {
    format!("(?:(?<=[{WORD}])(?{after_word}[{WORD}])|(?<![{WORD}])(?{after_other}[{WORD}]))")
}
