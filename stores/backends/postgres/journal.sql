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

-- Every turn runs these two, and planning one takes longer than running it. A function keeps its
-- plan, even behind a pooler. The plan may be made while the tables are small, so scans are off.

CREATE FUNCTION journal_write(batch json) RETURNS SETOF text LANGUAGE plpgsql
SET search_path = frameweave SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    clock float8 := date_part('epoch', statement_timestamp());
BEGIN
    RETURN QUERY WITH new AS (
        SELECT * FROM json_to_recordset(batch) AS change(
            tenant bytea, chat bytea, expected text, version text, status text, position bigint,
            turn bigint, agent bytea, lease float8, keep float8, rows json)
    ), current AS (
        SELECT new.*, held.id, held.version AS stored FROM new LEFT JOIN LATERAL (
            SELECT id, version FROM conversations
            WHERE (tenant, chat) = (new.tenant, new.chat) FOR NO KEY UPDATE
        ) held ON true
    ), updated AS (
        UPDATE conversations head
        SET version = new.version, status = new.status, position = new.position, turn = new.turn,
            agent = new.agent, updated_at = clock, lease_until = clock + lease,
            expires_at = clock + keep, interrupt = interrupt AND new.status = 'running'
        FROM current new
        WHERE head.id = new.id AND stored = expected
            AND head.id = ANY(ARRAY(SELECT id FROM current))
        RETURNING head.id, head.version, new.rows
    ), created AS (
        INSERT INTO conversations (tenant, chat, version, status, position, turn, agent,
            updated_at, lease_until, expires_at)
        SELECT tenant, chat, version, status, position, turn, agent,
            clock, clock + lease, clock + keep
        FROM current WHERE expected IS NULL AND id IS NULL
        ON CONFLICT DO NOTHING RETURNING id, version
    ), applied AS (
        SELECT * FROM updated
        UNION ALL SELECT id, version, rows FROM created JOIN new USING (version)
    ), appended AS (
        INSERT INTO journal
        SELECT id, position, level, ref, decode(data, 'base64') FROM applied,
            json_to_recordset(rows) AS entry(position bigint, level smallint, ref bytea, data text)
    )
    SELECT version FROM applied UNION ALL SELECT version FROM current WHERE stored = version;
END $$;

CREATE FUNCTION journal_read(batch json, page_bytes bigint) RETURNS TABLE (
    number integer, ref_position bigint,
    version text, status text, last_position bigint, turn bigint, agent bytea,
    lease_left float8, interrupt boolean, expired boolean,
    "position" bigint, level smallint, ref bytea, data bytea
) LANGUAGE plpgsql STABLE
SET search_path = frameweave SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_column
DECLARE
    clock float8 := date_part('epoch', statement_timestamp());
BEGIN
    RETURN QUERY SELECT q.number, head.ref_position,
        head.version, head.status, head.position, head.turn, head.agent,
        head.lease_until - clock, head.interrupt, coalesce(head.expires_at <= clock, false),
        entry.position, entry.level, entry.ref, entry.data
    FROM json_to_recordset(batch) AS q(number integer, tenant bytea, chat bytea, after bigint,
        before bigint, level smallint, "limit" integer, newest_first boolean, ref bytea)
    CROSS JOIN LATERAL (
        SELECT *,
            (SELECT position FROM journal WHERE conversation = id AND ref = q.ref) AS ref_position
        FROM conversations WHERE (tenant, chat) = (q.tenant, q.chat) LIMIT 1
    ) head
    LEFT JOIN LATERAL (
        SELECT *, sum(octet_length(data)) OVER (
            ORDER BY CASE WHEN q.newest_first THEN -position ELSE position END) AS size
        FROM (
            (SELECT * FROM journal WHERE q.newest_first AND conversation = head.id
                AND position > q.after AND position < q.before AND level >= q.level
            ORDER BY position DESC LIMIT q."limit")
            UNION ALL
            (SELECT * FROM journal WHERE NOT q.newest_first AND conversation = head.id
                AND position > q.after AND position < q.before AND level >= q.level
            ORDER BY position LIMIT q."limit")
        ) limited
    ) entry ON entry.size - octet_length(entry.data) < page_bytes;
END $$;
