//! Moves snapshots between machines as git packs.
//!
//! A parcel is a commit without a parent whose tree holds a snapshot's trees, so no history hangs on it.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::objects::{DIRECTORY, Objects};
use super::{Snapshot, store};
use crate::base::disk;

/// Every finding of `git fsck` is an error, but for two that old versions of git caused and that harm nobody.
const STRICT: &str = "--strict=zeroPaddedFilemode=ignore,badFilemode=ignore";

impl Snapshot {
    /// The id of its parcel. The same files always give the same id.
    pub fn parcel(&self) -> Result<String> {
        let trees =
            [("base", Some(&self.base_tree)), ("carried", self.carried.as_ref()), ("work", Some(&self.tree))];
        let entries = trees.iter().filter_map(|(name, id)| Some(format!("040000 tree {}\t{name}\n", (*id)?)));
        self.commit(&store::git(&self.store).args(["mktree"]).input(String::from_iter(entries)).text()?, None)
    }

    /// Writes a pack of what `parcel` holds and the parcels in `known` do not.
    pub fn pack(&self, parcel: &str, known: &[String], into: &mut File) -> Result<()> {
        let revisions = known.iter().fold(format!("{parcel}\n"), |all, known| format!("{all}^{known}\n"));
        // Parcels are not each other's parents, and only `--shallow` has git look into those of `known`.
        store::git(&self.store)
            .args(["pack-objects", "-q", "--stdout", "--revs", "--thin", "--shallow", "--no-sparse"])
            .args(["--no-use-bitmap-index", "--delta-base-offset"])
            .input(revisions)
            .writing(into.try_clone()?)
            .run()
            .map(drop)
    }

    /// The directories that are in neither tree.
    pub fn omitted(&self) -> &[String] {
        &self.omit
    }

    /// The snapshot in a parcel that `store` has received.
    pub fn received(store: &Path, parcel: &str, omit: Vec<String>) -> Result<Self> {
        object_format(parcel)?;
        let top = Objects::open(store::git(store))?.directory(&format!("{parcel}^{{tree}}"))?;
        let tree = |name: &str| {
            top.get(name.as_bytes()).filter(|entry| entry.mode == DIRECTORY).map(|entry| entry.id.clone())
        };
        let (tree, base_tree, carried) = (tree("work"), tree("base"), tree("carried"));
        let (tree, base_tree) = tree.zip(base_tree).context("the parcel holds no snapshot")?;
        Ok(Self { store: store.to_owned(), tree, base_tree, carried, omit, ..Self::default() })
    }
}

fn object_format(id: &str) -> Result<&'static str> {
    match hex::decode(id).map(|bytes| bytes.len()) {
        Ok(20) => Ok("sha1"),
        Ok(32) => Ok("sha256"),
        _ => bail!("{id:?} is not the id of a git object"),
    }
}

/// Adds a pack on the way to `parcel` to a store that belongs to no repository.
///
/// Git refuses the whole pack if an object is malformed, if a name is `..` or `.git`, or if a tree
/// names an object that is neither in the pack nor in the store.
pub fn receive(store: &Path, parcel: &str, pack: File) -> Result<()> {
    let borrowed = store.join("no-objects");
    disk::private_dir(&borrowed)?;
    store::prepare(store, object_format(parcel)?, &borrowed, Vec::new())?;
    store::git(store).args(["index-pack", "--stdin", "--fix-thin", STRICT]).holding(pack).run().map(drop)
}
