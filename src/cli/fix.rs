//! `fix`, with `--preview` and `--undo`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::app::{App, Exit};
use super::args::BatchArgs;
use super::dialogue::{Consent, fix_in_view, inert, is_terminal, warn_of_troubles};
use super::output::{print_either, say};
use crate::base::text;
use crate::report::{progress, terminal};
use crate::review::{Batch, BatchFinder, IssuePatch, Preview};

#[derive(Args)]
pub struct FixArgs {
    /// Only these issues, such as A1 or B7/A1 [default: the approved ones, and those with one evident fix]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Print the patches and keep them, so that applying them calls no model
    #[arg(long)]
    preview: bool,
    /// Take the last fix back
    #[arg(long, conflicts_with_all = ["ids", "preview", "yes", "config"])]
    undo: bool,
    /// On a terminal, show each patch and apply it without asking
    #[arg(long, short, conflicts_with = "preview")]
    yes: bool,
    /// Settings in place of those that the review was given
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    batch: BatchArgs,
}

pub async fn fix(app: &App, mut args: FixArgs) -> Result<Exit> {
    if args.undo {
        return undo(app, &args.batch).await;
    }
    let (dispatcher, mut batch) = args.batch.open(app, &mut args.ids)?;
    let (config, caller, json) = (app.path(args.config), app.caller()?, args.batch.output.json);
    let (ids, config) = (&args.ids, config.as_deref());
    let is_whole = if args.preview {
        let preview = progress::during(dispatcher.subscribe(), batch.preview(ids, config, &caller)).await?;
        print_either(json, &preview, patches)?;
        if !json && !preview.patches.is_empty() {
            let ids = Vec::from_iter(preview.patches.iter().map(|patch| patch.id.as_str())).join(" ");
            say(&format!(
                "\nTo apply, at no further cost: assize fix {ids} --batch {}",
                batch.report().label()
            ));
        }
        preview.unfixed.is_empty() && !caller.cancel.is_cancelled()
    } else {
        let fixes = if json || !is_terminal() {
            progress::during(dispatcher.subscribe(), batch.fix(ids, config, &caller)).await?
        } else {
            let consent = if args.yes { Consent::Given } else { Consent::ToBeAsked };
            fix_in_view(&dispatcher, &mut batch, ids, consent, config, &caller).await?
        };
        print_either(json, &fixes, inert)?;
        fixes.fixed.len() == fixes.total
    };
    warn_of_troubles(&batch);
    Ok(match is_whole {
        true => Exit::Fine,
        false if caller.cancel.is_cancelled() => Exit::Interrupted,
        false => Exit::Incomplete,
    })
}

fn patches(Preview { patches, unfixed }: &Preview) -> String {
    let shown =
        patches.iter().map(|IssuePatch { id, summary, patch, .. }| terminal::patch(id, summary, patch));
    let blocks: Vec<_> =
        shown.chain(unfixed.iter().map(|it| text::escape_controls(&format!("{it}\n")))).collect();
    if blocks.is_empty() {
        "No issue is due for a fix; name one, as in `assize fix --preview A1`.".into()
    } else {
        blocks.join("\n")
    }
}

async fn undo(app: &App, which: &BatchArgs) -> Result<Exit> {
    let (repo, dispatcher) = app.open()?;
    let batches = BatchFinder { dispatcher: &dispatcher, repo: &repo, role: which.role.as_deref() };
    let undone = Batch::open(&dispatcher, &batches.last_fixed(which.batch.as_deref())?)?.undo(None).await?;
    print_either(which.output.json, &undone, inert).map(|()| Exit::Fine)
}
