"""The audit's tables. A released one never changes."""

# Archive files hold this same table.
AUDIT_TABLE = """
    CREATE TABLE audit (
        card BLOB NOT NULL,
        start INTEGER NOT NULL,
        closed_at INTEGER NOT NULL,
        checkpoint BLOB NOT NULL,
        entries BLOB NOT NULL,
        PRIMARY KEY (card, start)
    );
    CREATE INDEX audit_by_age ON audit (closed_at);
"""

COVERAGE_TABLE = """
    -- How far each card's segments have been searched for gaps.
    CREATE TABLE audit_coverage (
        card BLOB PRIMARY KEY,
        covered INTEGER NOT NULL,
        closed_gaps INTEGER NOT NULL,
        reached INTEGER NOT NULL
    );
"""

GAP_DATES = "ALTER TABLE audit_coverage ADD COLUMN gap_found_at INTEGER;"

HISTORY_TABLES = """
    -- So that a backup of the database names the files that it needs.
    CREATE TABLE archives (name TEXT PRIMARY KEY);
    CREATE TABLE summaries (
        tenant BLOB NOT NULL REFERENCES tenants ON DELETE CASCADE,
        serial INTEGER NOT NULL,
        generation INTEGER NOT NULL,
        -- It is -1 for the admin.
        context INTEGER NOT NULL,
        -- How many of its parts are yet to come.
        missing INTEGER NOT NULL,
        head BLOB NOT NULL,
        PRIMARY KEY (tenant, serial)
    );
    CREATE TABLE summary_parts (
        tenant BLOB NOT NULL,
        serial INTEGER NOT NULL,
        number INTEGER NOT NULL,
        data BLOB NOT NULL,
        PRIMARY KEY (tenant, serial, number),
        FOREIGN KEY (tenant, serial) REFERENCES summaries ON DELETE CASCADE
    );
"""
