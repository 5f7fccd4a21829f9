CREATE TABLE memory (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    version TEXT NOT NULL,
    written_at REAL NOT NULL,
    expires_at REAL,
    length INTEGER NOT NULL,  -- in terms
    value BLOB NOT NULL,      -- last, so that reading the other columns skips its pages
    UNIQUE (tenant, key)
);
CREATE INDEX memory_expiry ON memory (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX memory_searchable ON memory (tenant, length, expires_at) WHERE length > 0;

-- Not FTS5: its statistics span the whole table, so scores would tell of other tenants' words.
CREATE TABLE memory_terms (
    tenant TEXT NOT NULL,
    term TEXT NOT NULL,
    record INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (tenant, term, record)
) WITHOUT ROWID;
CREATE INDEX memory_terms_record ON memory_terms (record);

CREATE TRIGGER memory_deleted AFTER DELETE ON memory BEGIN
    DELETE FROM memory_terms WHERE record = old.id;
END;
