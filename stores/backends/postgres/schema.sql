-- The layout is that of the SQLite file, where the shared tables are explained. Text is UTF-8 in
-- `bytea`. An index entry has a size limit, so text of any length is indexed by its first 600 bytes.

CREATE TABLE frameweave_format (version integer NOT NULL);

-- One row, which each writer of documents locks first. `passages` and `length` are the totals that
-- BM25 needs, and `unanalyzed` counts the rows written since the planner's statistics were taken.
CREATE TABLE state (
    version bigint NOT NULL,
    last_key bigint NOT NULL,
    space integer,
    passages bigint NOT NULL,
    length bigint NOT NULL,
    unanalyzed bigint NOT NULL
);
INSERT INTO state VALUES (0, 0, NULL, 0, 0, 0);

CREATE TABLE documents (
    key bigint PRIMARY KEY,
    last_key bigint NOT NULL,
    doc_id bytea NOT NULL,
    depth integer NOT NULL,
    origin bytea NOT NULL,
    fingerprint bytea NOT NULL,
    source bytea NOT NULL,
    title bytea NOT NULL,
    metadata bytea NOT NULL,
    aliases bytea NOT NULL DEFAULT '[]',
    keywords bytea NOT NULL DEFAULT '[]'
);
CREATE INDEX documents_by_id ON documents (substr(doc_id, 1, 600));
CREATE INDEX documents_by_origin ON documents (substr(origin, 1, 600), substr(doc_id, 1, 600));

CREATE TABLE branches (
    key bigint PRIMARY KEY,
    parent bigint,
    document bigint,
    tree_id bytea NOT NULL,
    node_id bytea NOT NULL,
    kind bytea NOT NULL,
    position integer NOT NULL,
    length integer NOT NULL,
    trail bytea NOT NULL,
    path bytea NOT NULL,
    title bytea NOT NULL,
    summary bytea NOT NULL
);
CREATE INDEX branches_by_id ON branches (substr(node_id, 1, 600));
CREATE INDEX branches_by_parent ON branches (parent);
CREATE INDEX branches_by_document ON branches (document);
CREATE INDEX branches_by_trail ON branches (trail);
CREATE INDEX branches_by_path ON branches (substr(path, 1, 600));

CREATE TABLE passages (
    key bigint PRIMARY KEY,
    document bigint NOT NULL,
    parent bigint NOT NULL,
    length integer NOT NULL
);
CREATE INDEX passages_by_document ON passages (document);
CREATE INDEX passages_by_parent ON passages (parent);
CREATE INDEX passages_sample ON passages ((key * 40503 % 65521)) WHERE key % 17 = 3;

CREATE TABLE texts (
    key bigint PRIMARY KEY,
    start_line integer,
    end_line integer,
    page integer,
    text bytea NOT NULL
);

-- Not `tsvector`: its ranking knows nothing of how rare a word is. `times` and `length` count the
-- titles more than once, and the index alone can answer a ranking.
CREATE TABLE postings (
    passage bigint NOT NULL,
    times integer NOT NULL,
    in_titles integer NOT NULL,
    length integer NOT NULL,
    term bytea NOT NULL,
    PRIMARY KEY (term, passage) INCLUDE (times, length)
);
CREATE INDEX postings_by_passage ON postings (passage);

-- A value that only exists has neither column. `numeric` compares whole numbers and floats exactly.
CREATE TABLE fields (document bigint NOT NULL, name bytea NOT NULL, text bytea, number numeric);
CREATE INDEX fields_by_document ON fields (document);
CREATE INDEX fields_by_text ON fields (substr(name, 1, 600), substr(text, 1, 600));
CREATE INDEX fields_by_number ON fields (substr(name, 1, 600), number) WHERE number IS NOT NULL;

CREATE TABLE facts (
    document bigint NOT NULL,
    relation bytea NOT NULL,
    entity bytea,
    starts bigint,
    ends bigint,
    min_x float8,
    min_y float8,
    max_x float8,
    max_y float8
);
CREATE INDEX facts_by_document ON facts (document);
CREATE INDEX facts_by_relation ON facts (substr(relation, 1, 600), starts, ends);
CREATE INDEX facts_by_entity ON facts (substr(entity, 1, 600));
CREATE INDEX facts_by_time ON facts (starts, ends) WHERE starts IS NOT NULL;
CREATE INDEX facts_by_place ON facts (min_y, max_y) WHERE min_y IS NOT NULL;

CREATE TABLE spaces (
    key integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    model bytea NOT NULL,
    dimensions integer NOT NULL
);
CREATE TABLE vectors (
    passage bigint NOT NULL,
    space integer NOT NULL,
    vector vector NOT NULL,
    PRIMARY KEY (passage, space)
);

CREATE TABLE memory (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant bytea NOT NULL,
    key bytea NOT NULL,
    value bytea NOT NULL,
    version bytea NOT NULL,
    written_at float8 NOT NULL,
    expires_at float8,
    length integer NOT NULL,
    UNIQUE (tenant, key)
);
CREATE INDEX memory_expiry ON memory (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX memory_searchable ON memory (tenant, length, expires_at) WHERE length > 0;

CREATE TABLE memory_terms (
    record bigint NOT NULL,
    count integer NOT NULL,
    tenant bytea NOT NULL,
    term bytea NOT NULL,
    PRIMARY KEY (tenant, term, record)
);
CREATE INDEX memory_terms_record ON memory_terms (record);
