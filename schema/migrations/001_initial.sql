-- Shapes, axes and configs are JSON objects with sorted keys. Times of day are Unix seconds.
-- A released migration never changes: add the next number instead.

CREATE TABLE counters (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    generation INTEGER NOT NULL, -- rises with every change that lookups can see
    catalog INTEGER NOT NULL     -- the generation in which ops, devices or hellos last changed
) STRICT;
INSERT INTO counters VALUES (1, 1, 1);

-- What lookups need from a manifest. Rows outlive their manifests.
CREATE TABLE ops (
    name TEXT PRIMARY KEY,
    device TEXT NOT NULL,
    regime TEXT NOT NULL,
    bucket_axis TEXT NOT NULL, -- '' if none
    rule TEXT NOT NULL,        -- exact, ceil or nearest
    clamp INTEGER NOT NULL,
    axes TEXT NOT NULL         -- [{name, min, max, values, default}]
) STRICT;

CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    target TEXT NOT NULL
) STRICT;

-- What each op's runner last called each device.
CREATE TABLE hellos (
    op TEXT NOT NULL REFERENCES ops,
    device TEXT NOT NULL,
    target TEXT NOT NULL,
    PRIMARY KEY (op, device)
) STRICT;

CREATE TABLE environments (
    id INTEGER PRIMARY KEY,
    device TEXT NOT NULL,
    kernel TEXT NOT NULL,
    toolchain TEXT NOT NULL,
    regime TEXT NOT NULL,
    UNIQUE (device, kernel, toolchain, regime)
) STRICT;

-- Shapes that differ only in the bucket axis.
CREATE TABLE families (
    id INTEGER PRIMARY KEY,
    op TEXT NOT NULL REFERENCES ops,
    target TEXT NOT NULL,
    axes TEXT NOT NULL,
    UNIQUE (op, target, axes)
) STRICT;

CREATE TABLE shapes (
    id INTEGER PRIMARY KEY,
    family INTEGER NOT NULL REFERENCES families,
    bucket INTEGER, -- 0 if the op has no bucket axis; NULL if the shape predates that axis
    shape TEXT NOT NULL,
    UNIQUE (family, bucket)
) STRICT;

CREATE TABLE configs (
    id INTEGER PRIMARY KEY,
    config TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    op TEXT NOT NULL,
    request TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued'
        CHECK (state IN ('queued', 'running', 'done', 'failed', 'cancelled')),
    message TEXT NOT NULL DEFAULT '',
    created_at REAL NOT NULL,
    started_at REAL,
    finished_at REAL,
    spent_s REAL NOT NULL DEFAULT 0,      -- this and the next let a job resume where it was
    device_name TEXT NOT NULL DEFAULT '',
    owner INTEGER,                        -- a uid; NULL for a job that the daemon made itself
    shape_count INTEGER NOT NULL DEFAULT 0,
    joined INTEGER NOT NULL DEFAULT 0     -- somebody else asked for it too
) STRICT;
CREATE INDEX pending_jobs ON jobs (id) WHERE finished_at IS NULL;

CREATE TABLE job_results (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    shape_index INTEGER NOT NULL,
    result TEXT NOT NULL,
    PRIMARY KEY (job, shape_index)
) STRICT;

-- Here and in duels, `job` is no foreign key: old jobs may be removed while their results stay.
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    job INTEGER,
    shape INTEGER NOT NULL REFERENCES shapes,
    config INTEGER NOT NULL REFERENCES configs,
    environment INTEGER NOT NULL REFERENCES environments,
    failure TEXT, -- NULL if it ran
    message TEXT NOT NULL,
    samples_us TEXT NOT NULL, -- a JSON array
    sample_count INTEGER NOT NULL,
    median_us REAL,
    spread REAL,
    clock_mhz REAL,
    temperature_c REAL,
    at REAL NOT NULL
) STRICT;
CREATE INDEX trials_by_job ON trials (job);
CREATE INDEX trials_by_shape ON trials (shape);

CREATE TABLE duels (
    id INTEGER PRIMARY KEY,
    job INTEGER,
    shape INTEGER NOT NULL REFERENCES shapes,
    environment INTEGER NOT NULL REFERENCES environments,
    incumbent INTEGER NOT NULL REFERENCES configs,
    challenger INTEGER REFERENCES configs,
    incumbent_us REAL,
    challenger_us REAL,
    replaced INTEGER NOT NULL,
    detail TEXT,
    at REAL NOT NULL
) STRICT;
CREATE INDEX duels_by_shape ON duels (shape);

CREATE TABLE winners (
    shape INTEGER PRIMARY KEY REFERENCES shapes,
    config INTEGER NOT NULL REFERENCES configs,
    origin TEXT NOT NULL CHECK (origin IN ('tuned', 'default', 'imported', 'pinned')),
    time_us REAL,
    environment INTEGER REFERENCES environments, -- of its last duel
    checked_kernel TEXT,                         -- under which it last passed `check`
    stale INTEGER NOT NULL DEFAULT 0,
    withheld INTEGER NOT NULL DEFAULT 0,
    provenance TEXT,
    revision INTEGER NOT NULL DEFAULT 1,
    generation INTEGER NOT NULL,                 -- in which the row last changed
    at REAL NOT NULL
) STRICT;
CREATE INDEX winners_by_generation ON winners (generation);

-- Each config or origin that a shape's winner had before: what a rollback returns to.
CREATE TABLE former_winners (
    id INTEGER PRIMARY KEY,
    shape INTEGER NOT NULL REFERENCES shapes,
    config INTEGER NOT NULL REFERENCES configs,
    origin TEXT NOT NULL,
    time_us REAL,
    environment INTEGER REFERENCES environments,
    checked_kernel TEXT,
    provenance TEXT,
    until REAL NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0 -- rolled back, so that a second rollback goes further back
) STRICT;
CREATE INDEX former_winners_by_shape ON former_winners (shape);

CREATE TRIGGER keep_former_winner AFTER UPDATE ON winners
WHEN old.config != new.config OR old.origin != new.origin BEGIN
    INSERT INTO former_winners
        (shape, config, origin, time_us, environment, checked_kernel, provenance, until)
    VALUES (old.shape, old.config, old.origin, old.time_us, old.environment, old.checked_kernel,
            old.provenance, new.at);
END;

CREATE VIEW winner_rows AS
SELECT w.revision, f.op, f.target, s.shape, c.config, w.origin, w.time_us, w.stale, w.withheld,
       e.device, e.kernel, e.toolchain, e.regime, w.at, w.provenance, w.checked_kernel,
       f.axes, s.family, s.bucket, s.id AS shape_id, w.config AS config_id
FROM families f
JOIN shapes s ON s.family = f.id
JOIN winners w ON w.shape = s.id
JOIN configs c ON c.id = w.config
LEFT JOIN environments e ON e.id = w.environment;

-- The target of each local device for each op. A runner's word beats the driver's.
CREATE VIEW local_targets AS
SELECT o.name AS op, d.id AS device, coalesce(h.target, d.target) AS target
FROM ops o
JOIN devices d ON d.kind = o.device
LEFT JOIN hellos h ON h.op = o.name AND h.device = d.id
WHERE coalesce(h.target, d.target) != '';

-- Configs that came from files. A shape without a measured winner serves its highest-ranked one;
-- all of them challenge when the shape is tuned.
CREATE TABLE imports (
    shape INTEGER NOT NULL REFERENCES shapes,
    source TEXT NOT NULL,     -- the table that the row belongs to, as the importer names it
    config INTEGER NOT NULL REFERENCES configs,
    rank REAL NOT NULL,
    partial INTEGER NOT NULL, -- the shape lacks axes of its op, or has foreign ones
    provenance TEXT NOT NULL, -- a JSON object
    batch INTEGER NOT NULL,   -- the import that last wrote the row
    PRIMARY KEY (shape, source)
) STRICT;
CREATE INDEX imports_by_source ON imports (source);
CREATE INDEX partial_imports ON imports (shape) WHERE partial;

-- Rows of imports that take several requests, until the last one arrives.
CREATE TABLE upload_parts (
    id INTEGER PRIMARY KEY,
    upload TEXT NOT NULL,
    at REAL NOT NULL,
    bytes INTEGER NOT NULL,
    rows TEXT NOT NULL -- a JSON array
) STRICT;

-- What the last hello said.
CREATE TABLE identities (
    op TEXT NOT NULL REFERENCES ops,
    target TEXT NOT NULL,
    kernel TEXT NOT NULL,
    toolchain TEXT NOT NULL,
    regime TEXT NOT NULL,
    PRIMARY KEY (op, target)
) STRICT;

CREATE TABLE op_settings (
    op TEXT PRIMARY KEY,
    regime TEXT,      -- the user's choice; NULL leaves it to the manifest
    installation TEXT -- a stamp of the runner's files and the driver, as last seen
) STRICT;

-- One shape in one run of `bench`.
CREATE TABLE timings (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    shape_index INTEGER NOT NULL,
    shape INTEGER NOT NULL REFERENCES shapes,
    config INTEGER NOT NULL REFERENCES configs,
    environment INTEGER NOT NULL REFERENCES environments,
    dtype TEXT NOT NULL,
    tag TEXT NOT NULL,
    sample_count INTEGER NOT NULL,
    median_us REAL NOT NULL,
    spread REAL, -- NULL from too few samples
    clock_mhz REAL,
    temperature_c REAL,
    at REAL NOT NULL
) STRICT;
CREATE INDEX timings_by_job ON timings (job);
CREATE INDEX timings_by_shape ON timings (shape, job);

CREATE VIEW timing_rows AS
SELECT t.*, e.regime FROM timings t JOIN environments e ON e.id = t.environment;

-- Running totals for reports and metrics. They cost the same however many rows there are, and do
-- not fall when rows are pruned.
CREATE TABLE tallies (
    kind TEXT NOT NULL,    -- trial, duel or job
    op TEXT NOT NULL,
    target TEXT NOT NULL,  -- '' for jobs
    outcome TEXT NOT NULL, -- 'ok' or a trial's failure; 'replaced' or 'kept'; a job's last state
    count INTEGER NOT NULL,
    latest INTEGER NOT NULL, -- the id of the row last counted, which may be gone
    at REAL NOT NULL,
    PRIMARY KEY (kind, op, target, outcome)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER tally_trial AFTER INSERT ON trials BEGIN
    INSERT INTO tallies
    SELECT 'trial', f.op, f.target, coalesce(new.failure, 'ok'), 1, new.id, new.at
    FROM shapes s JOIN families f ON f.id = s.family WHERE s.id = new.shape
    ON CONFLICT DO UPDATE SET count = count + 1, latest = new.id, at = new.at;
END;

CREATE TRIGGER tally_duel AFTER INSERT ON duels BEGIN
    INSERT INTO tallies
    SELECT 'duel', f.op, f.target, iif(new.replaced, 'replaced', 'kept'), 1, new.id, new.at
    FROM shapes s JOIN families f ON f.id = s.family WHERE s.id = new.shape
    ON CONFLICT DO UPDATE SET count = count + 1, latest = new.id, at = new.at;
END;

CREATE TRIGGER tally_job AFTER UPDATE OF finished_at ON jobs
WHEN old.finished_at IS NULL AND new.finished_at IS NOT NULL BEGIN
    INSERT INTO tallies VALUES ('job', new.op, '', new.state, 1, new.id, new.finished_at)
    ON CONFLICT DO UPDATE SET count = count + 1, latest = new.id, at = new.finished_at;
END;
