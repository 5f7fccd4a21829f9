-- The full-text index: segments.py writes it, and blocks.py describes the blobs.

-- `size` counts all of a segment's passages, and `live` those not marked in the bitmap `deleted`.
-- An id is never used again, so that readers may cache by it.
CREATE TABLE segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    first_key INTEGER NOT NULL,
    size INTEGER NOT NULL,
    live INTEGER NOT NULL,
    deleted BLOB NOT NULL
);

-- Apart from `segments`, so that a deletion does not write these again.
CREATE TABLE segment_passages (
    segment INTEGER PRIMARY KEY,
    keys BLOB NOT NULL,
    lengths BLOB NOT NULL
);

CREATE TABLE blocks (
    segment INTEGER NOT NULL,
    last_term TEXT NOT NULL,
    terms TEXT NOT NULL,
    offsets BLOB NOT NULL,
    postings BLOB NOT NULL
);
CREATE UNIQUE INDEX blocks_by_term ON blocks (segment, last_term);
