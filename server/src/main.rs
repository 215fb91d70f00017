//! The `deltawire` command.

mod activity;
mod cli;
mod config;
mod console;
mod errors;
mod identity;
mod listener;
mod operation;
mod scheduler;
mod server;
mod service;
mod session;
mod watched;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::Command::parse().run()
}
