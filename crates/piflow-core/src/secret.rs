//! Telling a secret by its name.

const SECRET_ENDINGS: [&str; 8] =
    ["APIKEY", "CREDENTIAL", "CREDENTIALS", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET", "TOKEN"];
const SECRET_WORDS: [&str; 6] = ["AUTH", "AUTHORIZATION", "COOKIE", "KEY", "PASS", "PAT"];

/// For a variable or a header.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_secret_word = |word: &str| {
        SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    !name.starts_with("GIT_CONFIG_KEY_") && name.split(['_', '-', '.', ':']).any(is_secret_word)
}
