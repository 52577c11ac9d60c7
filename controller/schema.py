"""The controller's database. A released migration never changes: append another."""

from pathlib import Path

from cardhive.host.database import Database

_APPLICATION_ID = int.from_bytes(b"chCo")

MIGRATIONS = [
    """
    CREATE TABLE hive (fingerprint BLOB NOT NULL);
    CREATE TABLE tenants (
        id BLOB PRIMARY KEY,
        name TEXT NOT NULL,
        record BLOB NOT NULL,
        -- Contexts of earlier generations are refused.
        generation INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE contexts (
        access BLOB PRIMARY KEY,
        tenant BLOB NOT NULL REFERENCES tenants ON DELETE CASCADE,
        generation INTEGER NOT NULL,
        admin_order BLOB NOT NULL,
        answer BLOB NOT NULL
    );
    CREATE INDEX contexts_by_tenant ON contexts (tenant, generation);
    CREATE TABLE objects (
        tenant BLOB NOT NULL REFERENCES tenants ON DELETE CASCADE,
        id BLOB NOT NULL,
        instance BLOB NOT NULL,
        version INTEGER NOT NULL,
        blob BLOB NOT NULL,
        label BLOB NOT NULL,
        -- The request that last changed the object, and its reply, for a client that retries.
        request_tag BLOB NOT NULL,
        reply BLOB NOT NULL,
        PRIMARY KEY (tenant, id)
    );
    -- So that nobody restores what a card has deleted.
    CREATE TABLE tombstones (
        tenant BLOB NOT NULL REFERENCES tenants ON DELETE CASCADE,
        id BLOB NOT NULL,
        instance BLOB NOT NULL,
        PRIMARY KEY (tenant, id, instance)
    ) WITHOUT ROWID;
    """
]


async def open_database(path: Path) -> Database:
    return await Database.open(path, MIGRATIONS, application_id=_APPLICATION_ID)
