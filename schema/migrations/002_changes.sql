-- Each change of a shape's winner, and why. daemon/store/changes.c writes it.
CREATE TABLE winner_changes (
    id INTEGER PRIMARY KEY,
    shape INTEGER NOT NULL REFERENCES shapes,
    old_config INTEGER REFERENCES configs, -- NULL if the shape had no winner
    new_config INTEGER REFERENCES configs, -- this and `origin`: NULL if it has none now
    origin TEXT,
    cause TEXT NOT NULL,
    reason TEXT NOT NULL,
    job INTEGER,
    last_duel INTEGER NOT NULL,            -- the shape's newest at the time, or 0
    generation INTEGER NOT NULL,
    at REAL NOT NULL
) STRICT;
CREATE INDEX winner_changes_by_shape ON winner_changes (shape);
CREATE INDEX removed_winners ON winner_changes (generation) WHERE new_config IS NULL;

CREATE TRIGGER change_needs_a_reason BEFORE UPDATE OF config, origin ON winners
WHEN (old.config, old.origin) != (new.config, new.origin)
 AND (old.config, new.config, new.origin) IS NOT (SELECT old_config, new_config, origin
     FROM winner_changes WHERE shape = old.shape ORDER BY id DESC LIMIT 1) BEGIN
    SELECT RAISE(ABORT, 'a winner changes only with a row in winner_changes');
END;

CREATE TRIGGER keep_removed_winner BEFORE DELETE ON winners BEGIN
    SELECT RAISE(ABORT, 'a winner leaves only with a row in winner_changes')
    WHERE (old.config, NULL) IS NOT (SELECT old_config, new_config
        FROM winner_changes WHERE shape = old.shape ORDER BY id DESC LIMIT 1);
    INSERT INTO former_winners
        (shape, config, origin, time_us, environment, checked_kernel, provenance, until)
    VALUES (old.shape, old.config, old.origin, old.time_us, old.environment, old.checked_kernel,
            old.provenance, (SELECT max(at) FROM winner_changes WHERE shape = old.shape));
END;

-- What `tunectl compare` measured.
CREATE TABLE comparisons (
    id INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL,
    target TEXT NOT NULL,
    result TEXT NOT NULL, -- JSON
    at REAL NOT NULL
) STRICT;
CREATE INDEX comparisons_by_owner ON comparisons (owner);
