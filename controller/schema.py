"""The controller's database. A released migration never changes: append another."""

import sqlite3
from pathlib import Path

from cardhive.controller.audit.schema import AUDIT_TABLE, COVERAGE_TABLE, GAP_DATES, HISTORY_TABLES
from cardhive.controller.cluster.schema import CLUSTER_TABLES
from cardhive.controller.deleted.schema import DELETED_KEY_TABLES
from cardhive.controller.operators.schema import LOGGED_NAMES, OPERATOR_TABLES
from cardhive.controller.tenants.names import FOLDED_NAMES
from cardhive.controller.wear.schema import WEAR_TABLES
from cardhive.host.db.database import Database
from cardhive.host.db.location import Location
from cardhive.host.db.opening import open_migrated
from cardhive.host.db.schema import open_checked
from cardhive.host.db.write_probe import WRITE_PROBE_TABLE

APPLICATION_ID = int.from_bytes(b"chCo")

MIGRATIONS = [
    """
    CREATE TABLE hive (id INTEGER PRIMARY KEY, transcript BLOB NOT NULL);
    CREATE TABLE tenants (
        id BLOB PRIMARY KEY,
        name TEXT NOT NULL,
        record BLOB NOT NULL,
        -- The admin's latest rotation order. Only contexts of its generation are served.
        rotation BLOB
    );
    -- Their purses may be reused. If one is enrolled again, its old contexts stay shut out.
    CREATE TABLE removed_tenants (id BLOB PRIMARY KEY, rotation BLOB);
    CREATE TABLE contexts (
        access BLOB PRIMARY KEY,
        tenant BLOB NOT NULL REFERENCES tenants ON DELETE CASCADE,
        generation INTEGER NOT NULL,
        admin_order BLOB NOT NULL,
        answer BLOB NOT NULL,
        -- As in the answer, until it is resealed under later hive keys.
        sealed BLOB NOT NULL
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
    CREATE TABLE offers (
        card BLOB NOT NULL,
        serial BLOB NOT NULL,
        tenant BLOB NOT NULL REFERENCES tenants ON DELETE CASCADE,
        until INTEGER NOT NULL,
        PRIMARY KEY (card, serial)
    );
    CREATE TABLE low_marks (
        tenant BLOB NOT NULL REFERENCES tenants ON DELETE CASCADE,
        object_id BLOB NOT NULL,
        mark INTEGER NOT NULL,
        PRIMARY KEY (tenant, object_id)
    );
    """
    + AUDIT_TABLE
    + WRITE_PROBE_TABLE
    + OPERATOR_TABLES
    + CLUSTER_TABLES,
    """
    -- What ties an object's label to its instance.
    ALTER TABLE objects ADD COLUMN binding BLOB;
    -- The request by which a client took the context to its step, for the tenant's other hosts.
    ALTER TABLE contexts ADD COLUMN step_request BLOB;
    """,
    WEAR_TABLES,
    HISTORY_TABLES,
    LOGGED_NAMES + FOLDED_NAMES,
    COVERAGE_TABLE
    + """
    -- The credits on each card when it was last seen.
    CREATE TABLE holdings (card BLOB PRIMARY KEY, credits INTEGER NOT NULL);
    -- The hold that this one took the place of, in words.
    ALTER TABLE holds ADD COLUMN replaced TEXT;
    """,
    DELETED_KEY_TABLES,
    GAP_DATES,
]


def open_for_reading(path: Path) -> sqlite3.Connection:
    return open_checked(path, len(MIGRATIONS), APPLICATION_ID)


async def open_database(location: Location, *, create: bool = True) -> Database:
    return await open_migrated(location, MIGRATIONS, application_id=APPLICATION_ID, create=create)
