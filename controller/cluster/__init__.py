"""Several controllers of one hive. They reach each other only through their PostgreSQL."""
