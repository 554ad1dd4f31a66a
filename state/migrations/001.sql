-- Times are milliseconds since the Unix epoch. `repo` is the canonical path of a work tree.

CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    repo TEXT NOT NULL,
    role TEXT NOT NULL,
    review_type TEXT NOT NULL,
    status TEXT NOT NULL,
    batch INTEGER,
    -- JSON: the options it was started with, what it pinned, and its result so far.
    request TEXT NOT NULL,
    pin TEXT NOT NULL,
    report TEXT NOT NULL
);
CREATE INDEX runs_by_repo ON runs (repo, number);
CREATE INDEX runs_by_status ON runs (status, number);

CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL,
    at INTEGER NOT NULL,
    event TEXT NOT NULL
);
CREATE INDEX events_by_run ON events (run, seq);
CREATE TRIGGER events_keep_their_text BEFORE UPDATE ON events
    BEGIN SELECT raise(ABORT, 'the journal is append-only'); END;
CREATE TRIGGER events_stay BEFORE DELETE ON events
    BEGIN SELECT raise(ABORT, 'the journal is append-only'); END;
-- INSERT OR REPLACE removes a row without firing the trigger above.
CREATE TRIGGER events_keep_their_place BEFORE INSERT ON events
    WHEN EXISTS (SELECT 1 FROM events WHERE seq = new.seq)
    BEGIN SELECT raise(ABORT, 'the journal is append-only'); END;

-- What became of runs and what people did, without the steps of agents.
CREATE VIEW audit AS
    SELECT seq, run, at, event, repo, batch FROM events JOIN runs ON runs.id = events.run
    WHERE event ->> 'type' NOT LIKE 'agent.%' AND event ->> 'type' NOT LIKE 'attempt.%';

-- The hashes of a finalized run's artifacts, and where they are stored.
CREATE TABLE seals (
    run TEXT PRIMARY KEY,
    pending INTEGER NOT NULL,
    seal TEXT NOT NULL
);
CREATE INDEX seals_pending ON seals (run) WHERE pending;

-- The Idempotency-Key of each request that queued a run, with a hash of that request.
CREATE TABLE request_keys (
    key TEXT PRIMARY KEY,
    sha256 TEXT NOT NULL,
    run TEXT NOT NULL
);

-- JSON: how far each schedule has come.
CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    state TEXT NOT NULL
);

-- Valid answers, by a hash of the snapshot, the prompt and the level.
CREATE TABLE answers (
    key TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    answer TEXT NOT NULL
);

-- By a hash of what makes an engine this engine: its command, its URL, its key.
CREATE TABLE health (
    engine TEXT PRIMARY KEY,
    health TEXT NOT NULL
);

-- Since when a sticky level has stood in a repository's state.yaml.
CREATE TABLE sticky (
    repo TEXT NOT NULL,
    stage TEXT NOT NULL,
    level TEXT NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (repo, stage)
);

-- Each gate ledger as this machine last left it. `written` is 0 until its file has it too.
CREATE TABLE ledgers (
    repo TEXT NOT NULL,
    pipeline TEXT NOT NULL,
    ledger TEXT NOT NULL,
    written INTEGER NOT NULL,
    PRIMARY KEY (repo, pipeline)
);

CREATE TABLE trust (
    repo TEXT NOT NULL,
    path TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (repo, path)
);
