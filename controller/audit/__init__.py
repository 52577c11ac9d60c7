"""Keeping the audit trail: what the cards did, their checkpoints, and tenants' exports."""
