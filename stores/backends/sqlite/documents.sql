-- One row. `version` grows with every write that a search could notice.
CREATE TABLE state (version INTEGER NOT NULL, last_key INTEGER NOT NULL, space INTEGER);
INSERT INTO state VALUES (0, 0, NULL);

-- A document's key is that of its node. The keys of all its nodes run from `key` to `last_key`.
-- `aliases` and `keywords` are JSON arrays, kept so that an upgrade can make the terms again.
CREATE TABLE documents (
    key INTEGER PRIMARY KEY,
    last_key INTEGER NOT NULL,
    doc_id TEXT NOT NULL UNIQUE,
    depth INTEGER NOT NULL,
    origin TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    source TEXT NOT NULL,
    title TEXT NOT NULL,
    metadata TEXT NOT NULL,
    aliases TEXT NOT NULL DEFAULT '[]',
    keywords TEXT NOT NULL DEFAULT '[]'
);
CREATE INDEX documents_by_origin ON documents (origin, doc_id);

-- Every node but a passage. `path` holds the titles that lead to it and `trail` the keys, its own
-- included. Each is followed by a slash, so everything below a node is one range of an index.
CREATE TABLE branches (
    key INTEGER PRIMARY KEY,
    parent INTEGER,
    document INTEGER,
    tree_id TEXT NOT NULL,
    node_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    position INTEGER NOT NULL,
    length INTEGER NOT NULL,
    trail TEXT NOT NULL,
    path TEXT NOT NULL,
    title TEXT NOT NULL,
    summary TEXT NOT NULL
);
CREATE UNIQUE INDEX branches_by_id ON branches (node_id, tree_id);
CREATE INDEX branches_by_parent ON branches (parent);
CREATE INDEX branches_by_trail ON branches (trail);
CREATE INDEX branches_by_path ON branches (path, tree_id);

-- Narrow, since filters scan it. A passage's place in its document is `key - document`.
CREATE TABLE passages (
    key INTEGER PRIMARY KEY,
    document INTEGER NOT NULL,
    parent INTEGER NOT NULL,
    length INTEGER NOT NULL
);
CREATE INDEX passages_by_document ON passages (document);
CREATE INDEX passages_by_parent ON passages (parent);
-- The planner's sample: some of the passages, shuffled.
CREATE INDEX passages_sample ON passages (key * 40503 % 65521) WHERE key % 17 = 3;

CREATE TABLE texts (
    key INTEGER PRIMARY KEY,
    start_line INTEGER,
    end_line INTEGER,
    page INTEGER,
    text TEXT NOT NULL
);

-- `value` has no type, so numbers sort before text. An empty blob is a value that only exists.
CREATE TABLE fields (
    document INTEGER NOT NULL,
    name TEXT NOT NULL,
    value NOT NULL,
    PRIMARY KEY (document, name, value)
) WITHOUT ROWID;
CREATE INDEX fields_by_value ON fields (name, value);

-- Times are microseconds from 1970 in UTC, and an open end is the least or greatest integer.
CREATE TABLE facts (
    key INTEGER PRIMARY KEY,
    document INTEGER NOT NULL,
    relation TEXT NOT NULL,
    entity TEXT,
    starts INTEGER,
    ends INTEGER,
    min_x REAL,
    min_y REAL,
    max_x REAL,
    max_y REAL
);
CREATE INDEX facts_by_document ON facts (document, relation, starts, ends);
CREATE INDEX facts_by_relation ON facts (relation, starts, ends, document);
CREATE INDEX facts_by_entity ON facts (entity, relation, document) WHERE entity IS NOT NULL;
CREATE INDEX facts_by_time ON facts (starts, ends, document) WHERE starts IS NOT NULL;

-- Rounded outwards, and the whole width for a box that wraps: it finds candidates only.
CREATE VIRTUAL TABLE places USING rtree (fact, min_x, max_x, min_y, max_y);

-- There is a second space only while the store is being re-embedded.
CREATE TABLE spaces (
    key INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    dimensions INTEGER NOT NULL,
    UNIQUE (model, dimensions)
);
CREATE TABLE vectors (
    passage INTEGER NOT NULL,
    space INTEGER NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (passage, space)
);
