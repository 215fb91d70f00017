//! `deltawire token`: makes, lists and revokes bearer tokens. Running servers notice at once.

use std::io::{self, Write};
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use deltawire_engine::Identity;

use crate::identity::is_name;
use crate::identity::tokens::{Token, Tokens};
use crate::server::Result;

#[derive(clap::Args)]
pub struct Options {
    /// The token file, as given to `deltawire serve`
    #[arg(long, value_name = "FILE", env = "DELTAWIRE_TOKENS", global = true)]
    tokens: Option<PathBuf>,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new token, which cannot be shown again
    Create {
        #[arg(value_parser = name)]
        user: String,
        /// A group that the token's bearer is in; may be repeated
        #[arg(long = "group", value_name = "GROUP", value_parser = name)]
        groups: Vec<String>,
        /// The bearer has every privilege, and sees everyone's work
        #[arg(long)]
        administrator: bool,
        /// Let it expire after this many days
        #[arg(long, value_name = "N")]
        days: Option<u16>,
    },
    /// Show each token's id, user, groups and expiry
    List,
    /// Revoke one token, or all of a user's
    Revoke {
        #[arg(required_unless_present = "user", conflicts_with = "user")]
        id: Option<String>,
        #[arg(long)]
        user: Option<String>,
    },
}

pub fn run(options: &Options) -> Result<()> {
    let file = options.tokens.as_ref().ok_or("name the token file with --tokens FILE")?;
    let text = match &options.action {
        Action::Create { user, groups, administrator, days } => {
            let identity = Identity {
                user: user.clone(),
                groups: groups.iter().cloned().collect(),
                is_administrator: *administrator,
            };
            let expires = days.map(|days| Utc::now().timestamp() + i64::from(days) * 86_400);
            Tokens::change(file, |tokens| Ok(tokens.add(identity, expires)))?
        }
        Action::List => {
            let heading = "id\tuser\tgroups\tadministrator\tcreated\texpires".to_owned();
            let tokens = Tokens::read(file)?.tokens;
            Vec::from_iter([heading].into_iter().chain(tokens.iter().map(line))).join("\n")
        }
        Action::Revoke { id, user } => Tokens::change(file, |Tokens { tokens, .. }| {
            let is_meant = |token: &mut Token| {
                id.as_ref() == Some(&token.id) || user.as_ref() == Some(&token.user)
            };
            let revoked = tokens.extract_if(.., is_meant);
            let lines =
                Vec::from_iter(revoked.map(|it| format!("revoked {} of {}", it.id, it.user)));
            if lines.is_empty() {
                return Err("there is no such token; `deltawire token list` shows the ids".into());
            }
            Ok(lines.join("\n"))
        })?,
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn line(token: &Token) -> String {
    let day =
        |seconds| DateTime::from_timestamp_secs(seconds).map(|it| it.date_naive().to_string());
    [
        token.id.clone(),
        token.user.clone(),
        Vec::from_iter(token.groups.iter().map(String::as_str)).join(","),
        token.administrator.to_string(),
        day(token.created).unwrap_or_default(),
        token.expires.and_then(day).unwrap_or_else(|| "never".to_owned()),
    ]
    .join("\t")
}

fn name(text: &str) -> Result<String, &'static str> {
    let rule = "a name has 1 to 256 bytes, no control character, and no space at either end";
    is_name(text).then(|| text.to_owned()).ok_or(rule)
}
