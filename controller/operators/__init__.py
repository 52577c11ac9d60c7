"""What operators see and decide. Their decisions are in the database, for every controller."""
