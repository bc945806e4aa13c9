-- Whose quota a job counts against, and who may cancel it.
ALTER TABLE jobs ADD COLUMN owner INTEGER; -- a uid; NULL for a job that the daemon made itself
ALTER TABLE jobs ADD COLUMN shape_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN joined INTEGER NOT NULL DEFAULT 0; -- somebody else asked for it too
