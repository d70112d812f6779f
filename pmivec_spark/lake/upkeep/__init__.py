"""Expiring, erasing, checking, compacting and vacuuming."""
