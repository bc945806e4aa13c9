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
