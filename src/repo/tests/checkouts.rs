//! The directories in which agents work.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn text(checkout: &Checkout, path: &str) -> String {
    fs::read_to_string(checkout.dir.join(path)).unwrap()
}

#[test]
fn git_in_a_checkout_shows_the_change() {
    let f = Fixture::with(&[("a", "1\n"), ("gone", "g\n")]);
    f.write("a", "2\n");
    f.write("new", "n\n");
    fs::remove_file(f.path("gone")).unwrap();
    let checkout = f.snapshot().checkout("x").unwrap();
    assert_eq!(git_in(&checkout.dir, &["diff", "HEAD", "--name-status"]), "M\ta\nD\tgone\nA\tnew");
    assert_eq!(git_in(&checkout.dir, &["diff"]), "");
}

#[test]
fn no_link_leads_out_of_a_checkout() {
    let f = Fixture::with(&[("a", "inside\n")]);
    let secret = f.top.path().join("secret");
    write(&secret, "secret\n");
    f.link("absolute", &secret);
    f.link("relative", "../../../../secret");
    f.link("here", ".");
    f.link("chained", "here/../index");
    f.link("dangling", "../later");
    f.link("fine", "a");
    let checkout = f.snapshot().checkout("x").unwrap();
    for _ in 0..2 {
        for name in ["absolute", "relative", "chained", "dangling"] {
            assert_eq!(Path::new(&text(&checkout, name)), fs::read_link(f.path(name)).unwrap());
        }
        assert_eq!(text(&checkout, "fine"), "inside\n");
        assert_eq!(checkout.patch().unwrap(), "");
        checkout.reset().unwrap();
    }
}

#[test]
fn an_owner_gets_its_checkout_back_untouched_and_the_next_one_gets_it_clean() {
    let f = Fixture::with(&[("src/a", "1\n"), ("lib/b", "1\n"), (".gitignore", "target\n")]);
    let snapshot = f.snapshot();
    let first = snapshot.checkout("run1/a").unwrap();
    let litter =
        ["src/a", "src/.git/config", "target/x", "locked/x", ".git/hooks/pre-commit", ".git/index.lock"];
    for path in litter {
        write(&first.dir.join(path), "2\n");
    }
    fs::set_permissions(first.dir.join("locked"), fs::Permissions::from_mode(0o500)).unwrap();
    fs::remove_dir_all(first.dir.join("lib")).unwrap();
    std::os::unix::fs::symlink(f.path("lib"), first.dir.join("lib")).unwrap();
    assert_eq!(text(&snapshot.checkout("run1/a").unwrap(), "src/a"), "2\n");
    assert_ne!(snapshot.checkout("run2/a").unwrap().dir, first.dir);

    release_checkouts(&f.store, "run1/").unwrap();
    f.write("new", "1\n");
    let second = f.snapshot().checkout("run3/a").unwrap();
    assert_eq!(second.dir, first.dir);
    assert_eq!([text(&second, "src/a"), text(&second, "new"), text(&second, "lib/b")], ["1\n"; 3]);
    assert!(
        litter[1..].iter().all(|path| !second.dir.join(path).exists())
            && !second.dir.join("lib").is_symlink()
    );
    assert_eq!(f.read("lib/b"), "1\n");

    first.release().unwrap();
    assert_ne!(snapshot.checkout("run4/a").unwrap().dir, second.dir);
}

#[test]
fn ignored_files_that_are_named_are_there_but_in_no_change_and_no_patch() {
    let f = Fixture::with(&[("a", "1\n"), (".gitignore", "deps/\n.env\n")]);
    f.write("web/deps/x", "1\n");
    f.write("web/deps/y", "1\n");
    f.write(".env", "secret\n");
    let take = || f.repo.snapshot(&f.store, &Range::Branch, &strings(&["**/deps/", "a"]), &[]).unwrap();
    take();
    f.write("web/deps/x", "2\n");
    fs::remove_file(f.path("web/deps/y")).unwrap();
    let snapshot = take();
    assert!(summary(&snapshot).is_empty());
    assert_eq!(snapshot.files(&[]).unwrap(), [".gitignore", "a", "web/deps/x"]);
    let checkout = snapshot.checkout("x").unwrap();
    assert_eq!(text(&checkout, "web/deps/x"), "2\n");
    for path in ["web/deps/x", "web/deps/new", "a"] {
        write(&checkout.dir.join(path), "3\n");
    }
    let patch = checkout.patch().unwrap();
    assert_eq!(
        Vec::from_iter(patch.lines().filter(|line| line.starts_with("diff "))),
        ["diff --git a/a b/a"]
    );
}

#[test]
fn a_patch_does_not_depend_on_what_the_agent_did_to_git() {
    let f = Fixture::with(&[("a", "1\n")]);
    let checkout = f.snapshot().checkout("x").unwrap();
    write(&checkout.dir.join("a"), "2\n");
    write(&checkout.dir.join(".gitattributes"), "* filter=x -diff\n");
    let expected = checkout.patch().unwrap();
    assert!(expected.contains("-1\n+2\n"), "{expected}");
    git_in(&checkout.dir, &["commit", "-am", "mine"]);
    git_in(&checkout.dir, &["config", "filter.x.clean", "echo filtered"]);
    git_in(&checkout.dir, &["config", "diff.noprefix", "true"]);
    assert_eq!(checkout.patch().unwrap(), expected);
}

#[test]
fn an_edit_in_the_second_of_the_index_is_seen_beside_a_deletion() {
    let f = Fixture::with(&[("a", "1\n"), ("b", "1\n")]);
    let then = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
    let age = |path: &str| fs::File::open(f.path(path)).unwrap().set_modified(then).unwrap();
    git_in(&f.repo.root, &["config", "core.trustctime", "false"]);
    age("a");
    git_in(&f.repo.root, &["add", "a"]);
    f.write("a", "2\n");
    ["a", ".git/index"].into_iter().for_each(age);
    fs::remove_file(f.path("b")).unwrap();
    assert_eq!(f.snapshot().read("a").unwrap().unwrap(), b"2\n");
}
