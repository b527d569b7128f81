CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    title TEXT NOT NULL,
    kind TEXT NOT NULL,
    -- running, done, cancelled or interrupted
    state TEXT NOT NULL,
    message TEXT NOT NULL DEFAULT '',
    -- 1: a process here works on the run and holds its lock file. 0: a client submits over HTTP.
    owned INTEGER NOT NULL,
    created REAL NOT NULL,
    updated REAL NOT NULL,
    version TEXT NOT NULL,
    total INTEGER NOT NULL,
    -- The device of a client that runs the Programs itself, as JSON.
    external TEXT
);
CREATE INDEX runs_by_age ON runs (created);

-- Cases, Programs and outputs by their SHA-256, so that repeated runs share them.
CREATE TABLE blobs (hash BLOB PRIMARY KEY, content BLOB NOT NULL);

CREATE TABLE results (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    -- The order of completion within the run; null while the case waits.
    sequence INTEGER,
    status TEXT,
    device TEXT,
    op TEXT NOT NULL,
    case_hash BLOB,
    program_hash BLOB,
    outputs_hash BLOB,
    -- A Result, and the further fields of a ResultDetail, as JSON.
    summary TEXT NOT NULL,
    detail TEXT,
    PRIMARY KEY (run, position)
);
CREATE INDEX results_by_sequence ON results (run, sequence);
CREATE INDEX results_by_status ON results (run, status, device, op);
