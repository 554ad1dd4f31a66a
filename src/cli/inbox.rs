//! `inbox`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::app::{App, Exit};
use super::args::{Output, lower_case};
use super::dialogue::user;
use super::output::{print_either, print_lines};
use crate::report::{self, editor};
use crate::review::{self, BatchFinder};
use crate::upkeep::mirrored_from;

#[derive(Clone, Copy, ValueEnum)]
enum InboxFormat {
    /// A line for each issue, which an editor can jump to
    Editor,
    /// The object that --json prints
    Json,
}

#[derive(Args)]
pub struct InboxArgs {
    /// Only this role's reviews
    #[arg(long, value_parser = lower_case)]
    role: Option<String>,
    /// What to print
    #[arg(long, ignore_case = true, conflicts_with = "json")]
    format: Option<InboxFormat>,
    /// First take this review out, which failed or is incomplete. It can be repeated
    #[arg(long, value_name = "RUN")]
    dismiss: Vec<String>,
    #[command(flatten)]
    output: Output,
}

pub fn inbox(app: &App, InboxArgs { role, format, dismiss, output }: InboxArgs) -> Result<Exit> {
    let ((repo, dispatcher), role) = (app.open()?, role.as_deref());
    for name in &dismiss {
        let run = BatchFinder { dispatcher: &dispatcher, repo: &repo, role }.named(name)?;
        review::dismiss(&dispatcher, &run, &user())?;
    }
    let inbox = review::inbox(&dispatcher, &repo, role)?;
    match format {
        Some(InboxFormat::Editor) => print_lines(&editor::of_inbox(&inbox, &repo.root, &app.dir))?,
        json => {
            // Nobody is inside a mirror, so a command has to name it.
            let assize = match mirrored_from(&dispatcher, &repo)? {
                Some(source) => format!("assize -C {}", shlex::try_quote(&source.url)?),
                None => "assize".into(),
            };
            let render = |inbox: &_| report::inbox::render(inbox, &assize, !repo.is_bare);
            print_either(output.json || json.is_some(), &inbox, render)?
        }
    }
    Ok(Exit::Fine)
}
