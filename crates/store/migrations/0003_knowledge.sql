CREATE TABLE knowledge_bases (
    id           TEXT PRIMARY KEY,
    name         TEXT NOT NULL UNIQUE,
    prompt       TEXT,
    sensitive    BOOLEAN NOT NULL,
    documents    BIGINT NOT NULL DEFAULT 0,
    -- An index in memory is current if it agrees with these two.
    passages     BIGINT NOT NULL DEFAULT 0,
    last_passage BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE knowledge_grants (
    base_id  TEXT NOT NULL REFERENCES knowledge_bases ON DELETE CASCADE,
    group_id TEXT NOT NULL REFERENCES groups ON DELETE CASCADE,
    manages  BOOLEAN NOT NULL,
    PRIMARY KEY (base_id, group_id)
);
CREATE INDEX knowledge_grants_by_group ON knowledge_grants (group_id);

CREATE TABLE knowledge_documents (
    position          BIGSERIAL PRIMARY KEY,
    id                TEXT NOT NULL UNIQUE,
    base_id           TEXT NOT NULL REFERENCES knowledge_bases ON DELETE CASCADE,
    title             TEXT NOT NULL,
    source_uri        TEXT,
    content_type      TEXT NOT NULL,
    digest            BYTEA NOT NULL,
    fingerprint       TEXT,
    size_bytes        BIGINT NOT NULL,
    passages          BIGINT NOT NULL,
    retrievals        BIGINT NOT NULL DEFAULT 0,
    last_retrieved_at BIGINT,
    created_at        BIGINT NOT NULL,
    updated_at        BIGINT NOT NULL,
    UNIQUE (id, base_id)
);
CREATE INDEX knowledge_documents_by_source ON knowledge_documents (base_id, source_uri);
CREATE INDEX knowledge_documents_by_digest ON knowledge_documents (base_id, digest);

-- Apart from its document's row, which every retrieval rewrites.
CREATE TABLE knowledge_contents (
    document_id TEXT PRIMARY KEY REFERENCES knowledge_documents (id) ON DELETE CASCADE,
    content     TEXT NOT NULL
);

-- Only the vector of a passage ever changes. A changed document gets new ones, with higher ids.
CREATE TABLE knowledge_passages (
    id          BIGSERIAL PRIMARY KEY,
    base_id     TEXT NOT NULL,
    document_id TEXT NOT NULL,
    -- The identity of the model that gave the vector.
    model       BYTEA,
    vector      BYTEA,
    heading     TEXT,
    text        TEXT NOT NULL,
    FOREIGN KEY (document_id, base_id) REFERENCES knowledge_documents (id, base_id) ON DELETE CASCADE
);
CREATE INDEX knowledge_passages_by_base ON knowledge_passages (base_id, id);
CREATE INDEX knowledge_passages_by_document ON knowledge_passages (document_id, base_id);
