-- What a job needs in order to resume where it was.
ALTER TABLE jobs ADD COLUMN spent_s REAL NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN device_name TEXT NOT NULL DEFAULT '';

-- Set for a config that was rolled back, so that a second rollback goes further and not forth.
ALTER TABLE former_winners ADD COLUMN undone INTEGER NOT NULL DEFAULT 0;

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
