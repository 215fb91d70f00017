//! The `deltawire` command.

mod activity;
mod cli;
mod config;
mod console;
mod errors;
mod huge_pages;
mod identity;
mod listener;
mod operation;
mod scheduler;
mod server;
mod service;
mod session;
mod streams;
mod watched;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    huge_pages::postpone();
    cli::Command::parse().run()
}
