CREATE TABLE conversations (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    chat TEXT NOT NULL,
    version TEXT NOT NULL,
    status TEXT NOT NULL,
    position INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    agent TEXT,
    interrupt INTEGER NOT NULL DEFAULT 0,
    updated_at REAL NOT NULL,
    lease_until REAL NOT NULL,
    expires_at REAL,
    UNIQUE (tenant, chat)
);
CREATE INDEX conversations_open ON conversations (tenant, chat)
    WHERE status IN ('running', 'paused');
CREATE INDEX conversations_interrupted ON conversations (id) WHERE interrupt;
CREATE INDEX conversations_expiry ON conversations (expires_at) WHERE expires_at IS NOT NULL;

-- With a rowid, so that the rows of one commit share pages, whichever conversations they are of.
CREATE TABLE journal (
    conversation INTEGER NOT NULL,
    position INTEGER NOT NULL,
    level INTEGER NOT NULL,
    ref TEXT,
    data BLOB NOT NULL
);
CREATE UNIQUE INDEX journal_order ON journal (conversation, position, level);
CREATE UNIQUE INDEX journal_ref ON journal (conversation, ref) WHERE ref IS NOT NULL;

CREATE TRIGGER conversation_deleted AFTER DELETE ON conversations BEGIN
    DELETE FROM journal WHERE conversation = old.id;
END;
