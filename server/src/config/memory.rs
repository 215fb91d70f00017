//! Sizes of memory: those that operators write, and the machine's.

use std::fs::read_to_string;
use std::path::Path;

/// The rest is for caches, results on their way, and what the limit cannot count.
const DEFAULT_PERCENT: usize = 60;
const SMALLEST_LIMIT: u64 = 1_000_000;

pub fn parse_size(text: &str) -> Result<usize, String> {
    match parse_bytes(text) {
        Ok(bytes) if bytes >= SMALLEST_LIMIT => Ok(bytes as usize),
        _ => Err("expected a size of 1MB or more, such as 4GB or 512MiB".to_owned()),
    }
}

pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit: u64 = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1000,
        "mb" => 1000_u64.pow(2),
        "gb" => 1000_u64.pow(3),
        "tb" => 1000_u64.pow(4),
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "t" | "tib" => 1 << 40,
        _ => 0,
    };
    match number.trim().parse::<f64>() {
        Ok(number) if number >= 0.0 && unit > 0 => Ok((number * unit as f64) as u64),
        _ => Err("expected a size, such as 0, 4GB or 512MiB".to_owned()),
    }
}

/// `None` where the system does not tell its memory as Linux does.
pub fn default_limit() -> Option<usize> {
    let summary = read_to_string("/proc/meminfo").ok()?;
    let total = summary.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    let machine = total.split_whitespace().next()?.parse::<usize>().ok()?.checked_mul(1024)?;
    Some(control_group_limit().map_or(machine, |limit| limit.min(machine)) / 100 * DEFAULT_PERCENT)
}

/// The tightest limit of a container or a service around this process.
fn control_group_limit() -> Option<usize> {
    let groups = read_to_string("/proc/self/cgroup").ok()?;
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let root = Path::new("/sys/fs/cgroup");
    let limits = Path::new(own).ancestors().map(|group| root.join(group).join("memory.max"));
    let limits = limits.chain([root.join("memory/memory.limit_in_bytes")]);
    limits.filter_map(|file| read_to_string(file).ok()?.trim().parse().ok()).min()
}
