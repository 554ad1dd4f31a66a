-- The steps between versions of a repository's policy that the user made or accepted on this machine.
-- `before` is NULL for what `assize trust` accepted.
CREATE TABLE own_edits (
    repo TEXT NOT NULL,
    name TEXT NOT NULL,
    before TEXT,
    after TEXT NOT NULL,
    UNIQUE (repo, name, before, after)
);
INSERT INTO own_edits
    SELECT repo, home || path, NULL, sha256 FROM trust, (SELECT '.sdd/' AS home UNION SELECT '.assize/')
    WHERE path IN ('settings/engines.yaml', 'settings/pipeline.yaml');

-- Whether the code would go to other engines without this trust. NULL where that is not known.
ALTER TABLE trust ADD COLUMN directs_code INTEGER;

-- JSON: copies of the decisions in a dismissed.yaml that git does not track, and so may overwrite.
CREATE TABLE kept_dismissals (
    repo TEXT NOT NULL,
    id TEXT NOT NULL,
    entry TEXT NOT NULL,
    lost INTEGER NOT NULL,
    PRIMARY KEY (repo, id)
);

-- What no receiver has taken yet. `receiver` is a hash of the URL, which stays in the settings.
CREATE TABLE notifications (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL,
    position INTEGER NOT NULL,
    receiver TEXT NOT NULL,
    body TEXT NOT NULL,
    at INTEGER NOT NULL
);

-- The last review of each role that ended before it was a run. The role is empty where it is not known,
-- and `seq` is the newest event when the review was asked for.
CREATE TABLE unstarted (
    repo TEXT NOT NULL,
    role TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (repo, role)
);

-- The archived runs whose entries a file of their repository could not take.
CREATE TABLE unwritten (
    run TEXT PRIMARY KEY
);
