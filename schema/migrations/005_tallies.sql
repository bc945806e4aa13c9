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
