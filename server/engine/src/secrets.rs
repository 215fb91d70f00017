//! Keeps the secrets that users write into statements and settings out of what others may see.

use std::sync::LazyLock;

use regex::Regex;

/// As Spark shows one.
pub const REDACTED: &str = "*********(redacted)";

/// Any text that a pattern matches holds one of these, and most text holds none.
const HINTS: [&str; 8] =
    ["secret", "passw", "token", "credential", "access", "account", "://", "aes_"];
const SECRET_NAME: &str =
    r"(?:secret|passw(?:or)?d|token|credentials?|(?:access|account)[._-]?key)[\w.-]*";
/// The closing quote may have been cut off.
const QUOTED: &str = r#"(?:'(?:[^'\\]|\\.|'')*'?|"(?:[^"\\]|\\.|"")*"?)"#;

/// In each, the first group stays and the rest is a secret.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        format!(r"(\bSET\s+`?[\w.-]*{SECRET_NAME}`?\s*=\s*).*"),
        format!(r#"({SECRET_NAME}['"`]?\s*[=,]?\s*){QUOTED}"#),
        r"(://[^\s/:@]*:)[^\s/@]+@".to_owned(),
        r#"([?&;](?:sig|token|x-amz-signature|x-amz-security-token|x-goog-signature)=)[^\s&;'"`]*"#
            .to_owned(),
        r"(aes_(?:en|de)crypt`?\s*\().*".to_owned(),
    ];
    patterns.iter().filter_map(|pattern| Regex::new(&format!("(?is){pattern}")).ok()).collect()
});

pub fn without_secrets(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let mut text = text.to_owned();
    if HINTS.iter().any(|hint| lower.contains(hint)) {
        for pattern in PATTERNS.iter() {
            text = pattern.replace_all(&text, format!("${{1}}{REDACTED}")).into_owned();
        }
    }
    text
}

/// Spark's `spark.redaction.regex`, and Azure's account keys.
pub(crate) fn is_secret_setting(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace(['.', '_', '-'], "");
    ["secret", "password", "token", "accesskey", "accountkey"].iter().any(|it| key.contains(it))
}
