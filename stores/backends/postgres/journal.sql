CREATE TABLE conversations (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant bytea NOT NULL,
    chat bytea NOT NULL,
    version text NOT NULL,
    status text NOT NULL,
    position bigint NOT NULL,
    turn bigint NOT NULL,
    agent bytea,
    interrupt boolean NOT NULL DEFAULT false,
    updated_at float8 NOT NULL,
    lease_until float8 NOT NULL,
    expires_at float8,
    UNIQUE (tenant, chat)
) WITH (fillfactor = 70);  -- Room to update a row in its page, and leave the indexes alone.
CREATE INDEX conversations_open ON conversations (tenant, chat)
    WHERE status IN ('running', 'paused');
CREATE INDEX conversations_interrupted ON conversations (id) WHERE interrupt;
CREATE INDEX conversations_expiry ON conversations (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE journal (
    conversation bigint NOT NULL REFERENCES conversations ON DELETE CASCADE,
    position bigint NOT NULL,
    level smallint NOT NULL,
    ref bytea,
    data bytea NOT NULL,
    PRIMARY KEY (conversation, position)
);
CREATE UNIQUE INDEX journal_ref ON journal (conversation, ref) WHERE ref IS NOT NULL;
