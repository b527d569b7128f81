-- Each case that a check has judged in one column of the matrix. latest.py says how a case is recognised.
CREATE TABLE tracked_cases (
    id INTEGER PRIMARY KEY,
    heading TEXT NOT NULL,
    op TEXT NOT NULL,
    -- Its name and file.
    place TEXT NOT NULL,
    -- Its digest, with its name if it has one. Null where the result had no digest.
    content TEXT
);
CREATE INDEX tracked_cases_by_place ON tracked_cases (heading, op, place);
CREATE INDEX tracked_cases_by_content ON tracked_cases (heading, op, content);

-- Every result of such a case, so that deleting a run brings back the result before it.
CREATE TABLE tracked_results (
    tracked_case INTEGER NOT NULL,
    -- When the run began.
    created REAL NOT NULL,
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    status TEXT NOT NULL,
    device TEXT NOT NULL,
    PRIMARY KEY (tracked_case, created, run, position)
) WITHOUT ROWID;
CREATE INDEX tracked_results_by_run ON tracked_results (run);

-- 0 for a run from an older store, until its results are in these tables.
ALTER TABLE runs ADD COLUMN is_tracked INTEGER NOT NULL DEFAULT 0;
