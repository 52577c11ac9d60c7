"""The witness's tables. A released migration never changes: append another."""

from cardhive.host.pulse import PULSE_TABLE

APPLICATION_ID = int.from_bytes(b"chWi")
MIGRATIONS = [
    """
    CREATE TABLE objects (
        object_id BLOB PRIMARY KEY,
        kind TEXT NOT NULL,
        id TEXT NOT NULL,
        instance BLOB NOT NULL,
        type INTEGER NOT NULL,
        flags INTEGER NOT NULL,
        generation INTEGER NOT NULL,
        expiry INTEGER NOT NULL,
        terms BLOB NOT NULL,
        label BLOB NOT NULL,
        blob BLOB NOT NULL,
        "user" TEXT,
        period INTEGER,
        prefix TEXT,
        mask TEXT,
        secret_check TEXT,
        public_key TEXT,
        missed INTEGER NOT NULL,
        version INTEGER NOT NULL,
        tail BLOB NOT NULL,
        used_code BLOB NOT NULL,
        failures INTEGER NOT NULL,
        unsettled INTEGER NOT NULL,
        not_before INTEGER NOT NULL,
        strays INTEGER NOT NULL,
        strayed_at INTEGER NOT NULL,
        used_at INTEGER NOT NULL,
        disabled INTEGER NOT NULL,
        deleting INTEGER NOT NULL,
        next_counter TEXT NOT NULL,
        searchable TEXT NOT NULL,
        UNIQUE (kind, id)
    );
    CREATE INDEX objects_by_expiry ON objects (expiry) WHERE expiry > 0;
    CREATE INDEX objects_by_user ON objects ("user", kind, id) WHERE "user" IS NOT NULL;
    CREATE TABLE tombstones (
        object_id BLOB NOT NULL,
        label BLOB NOT NULL,
        instance BLOB,
        -- The label itself may be too long for a key in PostgreSQL.
        label_hash BLOB NOT NULL,
        PRIMARY KEY (object_id, label_hash)
    );
    """
    + PULSE_TABLE
]
